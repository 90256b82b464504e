#include "comm/team_communicator.h"

namespace onmt {
namespace {

class NcclCommunicator final : public TeamCommunicator {
 public:
  NcclCommunicator(Team& team, int rank, GpuBackend& backend, bool fp32_exchange)
      : TeamCommunicator(team, rank), backend_(backend) {
    backend.join({.id = broadcast(rank == 0 ? backend.new_group_id() : ""),
                  .rank = rank,
                  .size = size(),
                  .fp32_exchange = fp32_exchange,
                  .monitor = [this](double waited) { watch(waited); }});
  }
  ~NcclCommunicator() override { backend_.leave(); }
  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  void start_sum(const Span& gradients) override {
    team().check();
    backend_.start_sum(gradients);
  }
  void finish_sums() override { backend_.finish_sums(); }

 private:
  std::uint32_t sums_reached() override { return backend_.sums_reached(); }

  GpuBackend& backend_;
};

}  // namespace

std::vector<std::string> TeamCommunicator::all_gather(const std::string& mine) {
  return team_.all_gather(rank_, mine, [this](double waited) { watch(waited); });
}

void TeamCommunicator::while_busy(const std::function<void()>& work) {
  team_.begin_busy();
  const std::unique_ptr<Team, void (*)(Team*)> ending(&team_, [](Team* team) { team->end_busy(); });
  work();
}

void TeamCommunicator::watch(double waited) {
  // Only a wait that may fail needs the count, and asking a card for it takes time.
  if (waited > team_.timeout() / 4) team_.report_sums(rank_, sums_reached());
  team_.check_deadline(waited);
}

std::unique_ptr<Communicator> make_nccl_communicator(Team& team, int rank, GpuBackend& backend,
                                                     bool fp32_exchange) {
  return std::make_unique<NcclCommunicator>(team, rank, backend, fp32_exchange);
}

}  // namespace onmt
