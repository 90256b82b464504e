// The communicator of a rank in a process group.
#include "comm/ranks/group_communicator.h"

namespace onmt {
namespace {

// What NCCL's start may take on top of -timeout. Eight B200s have been reported to need 55 s.
constexpr double kNcclStartSeconds = 300;

class NcclCommunicator final : public GroupCommunicator {
 public:
  NcclCommunicator(ProcessGroup& group, int rank, GpuBackend& backend, bool fp32_exchange)
      : GroupCommunicator(group, rank), backend_(backend) {
    backend.join({.id = broadcast(rank == 0 ? backend.new_group_id() : ""),
                  .rank = rank,
                  .size = size(),
                  .fp32_exchange = fp32_exchange,
                  .monitor = [this](double waited) { watch(waited); },
                  .start_monitor = [this](double waited) { watch(waited - kNcclStartSeconds); }});
  }
  ~NcclCommunicator() override { backend_.leave(); }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  void start_sum(const Span& gradients) override {
    queue_together([&] { backend_.start_sum(gradients); });
  }
  void start_scatter_sum(const Span& all, const Span& mine) override {
    queue_together([&] { backend_.start_scatter_sum(all, mine); });
  }
  void start_gather(const Span& mine, const Span& all) override {
    queue_together([&] { backend_.start_gather(mine, all); });
  }
  void finish_sums() override { backend_.finish_sums(); }

 private:
  // Freeing memory, or loading a kernel on its first launch, can wait for the cards while it holds
  // up the process's other threads. Were a sum by then running on some cards and not yet queued on
  // the rest, it would never end. So between the barriers no thread does anything but queue it.
  void queue_together(const std::function<void()>& start) {
    const WaitMonitor monitor = [this](double waited) { watch(waited); };
    ++sums_asked_;
    group().local_barrier(monitor);
    ++sums_started_;
    start();
    group().local_barrier(monitor);
  }

  // A sum that waits at the barrier counts as reached, so that a timeout blames the rank that has
  // not come to the barrier.
  std::uint32_t sums_reached() override {
    const std::uint32_t on_card = backend_.sums_reached();
    return on_card == sums_started_ ? sums_asked_ : on_card;
  }

  GpuBackend& backend_;
  std::uint32_t sums_asked_ = 0;
  std::uint32_t sums_started_ = 0;
};

}  // namespace

std::vector<std::string> GroupCommunicator::all_gather(const std::string& mine) {
  return group_.all_gather(rank_, mine, [this](double waited) { watch(waited); });
}

void GroupCommunicator::while_busy(const std::function<void()>& work) {
  group_.begin_busy();
  const std::unique_ptr<ProcessGroup, void (*)(ProcessGroup*)> ending(
      &group_, [](ProcessGroup* group) { group->end_busy(); });
  work();
}

void GroupCommunicator::watch(double waited) {
  // Only a wait that may fail needs the count, and asking a card for it takes time.
  if (waited > group_.timeout() / 4) group_.report_sums(rank_, sums_reached());
  group_.check_deadline(waited);
}

std::unique_ptr<Communicator> make_nccl_communicator(ProcessGroup& group, int rank,
                                                     GpuBackend& backend, bool fp32_exchange) {
  return std::make_unique<NcclCommunicator>(group, rank, backend, fp32_exchange);
}

}  // namespace onmt
