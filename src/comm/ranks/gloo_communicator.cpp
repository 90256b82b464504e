// Sums gradients between CPU processes with Gloo.
#include <gloo/allreduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/transport/tcp/device.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <future>
#include <map>

#include "comm/ranks/group_communicator.h"

namespace onmt {
namespace {

using namespace std::chrono_literals;

// The team keeps the deadline, since it knows who is busy and whom to name.
constexpr auto kNever = 24h * 365;

// Gloo swaps addresses through this. Every rank calls `set` equally often, so it is a collective.
class GatheringStore final : public gloo::rendezvous::Store {
 public:
  explicit GatheringStore(Communicator& communicator) : communicator_(communicator) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    const Message entry = {key, std::string(data.begin(), data.end())};
    for (const std::string& bytes : communicator_.all_gather(encode(entry))) {
      const Message theirs = decode(bytes);
      entries_[theirs.at(0)].assign(theirs.at(1).begin(), theirs.at(1).end());
    }
  }
  std::vector<char> get(const std::string& key) override { return entries_.at(key); }
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  Communicator& communicator_;
  std::map<std::string, std::vector<char>> entries_;
};

void add_floats(void* sum, const void* left, const void* right, std::size_t count) {
  const auto* first = static_cast<const float*>(left);
  std::transform(first, first + count, static_cast<const float*>(right), static_cast<float*>(sum),
                 std::plus());
}

class GlooCommunicator final : public GroupCommunicator {
 public:
  GlooCommunicator(ProcessGroup& group, Backend& backend)
      : GroupCommunicator(group, group.peers().mine().first_rank),
        backend_(backend),
        context_(std::make_shared<gloo::rendezvous::Context>(rank(), size())) {
    std::signal(SIGPIPE, SIG_IGN);  // Gloo writes to peers that may have died
    GatheringStore store(*this);
    context_->setTimeout(std::chrono::milliseconds(static_cast<long>(group.timeout() * 1000)));
    try {
      auto device = gloo::transport::tcp::CreateDevice(group.peers().address.c_str());
      context_->connectFullMesh(store, device);
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      explain(error);
    }
  }

  // A wait inside Gloo cannot be interrupted. So each sum has a detached thread and a copy of its
  // values, and can be abandoned when the job fails.
  void start_sum(const Span& gradients) override {
    group().check();
    backend_.synchronize();
    auto* target = static_cast<float*>(gradients.data);
    auto values = std::make_shared<std::vector<float>>(target, target + gradients.size);
    const Done previous = pending_.empty() ? Done() : pending_.back().done;
    std::promise<void> promise;
    pending_.push_back({target, values, promise.get_future().share()});
    std::thread(run_sum, context_, values, previous, std::move(promise)).detach();
    ++started_;
  }

  void finish_sums() override {
    for (; !pending_.empty(); pending_.pop_front()) {
      const PendingSum& sum = pending_.front();
      const auto start = Clock::now();
      while (sum.done.wait_for(50ms) != std::future_status::ready) watch(seconds_since(start));
      try {
        sum.done.get();
      } catch (const std::exception& error) {
        explain(error);
      }
      std::ranges::copy(*sum.values, sum.target);
    }
  }

 private:
  using Done = std::shared_future<void>;
  using Values = std::shared_ptr<std::vector<float>>;
  struct PendingSum {
    float* target;
    Values values;
    Done done;
  };

  static void run_sum(std::shared_ptr<gloo::Context> context, const Values& values,
                      const Done& previous, std::promise<void> promise) {
    try {
      if (previous.valid()) previous.get();
      {
        gloo::AllreduceOptions options(context);
        options.setOutput(values->data(), values->size());
        options.setReduceFunction(add_floats);
        options.setTimeout(kNever);
        gloo::allreduce(options);
      }
      context.reset();  // so that the communicator, not this thread, closes the connections
      promise.set_value();
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
  }

  // Gloo sees a broken connection; the team, a moment later, knows who broke it.
  [[noreturn]] void explain(const std::exception& error) {
    for (const auto start = Clock::now(); seconds_since(start) < 2;) {
      group().check();
      std::this_thread::sleep_for(20ms);
    }
    throw RunError(std::string("the connection between the ranks failed: ") + error.what());
  }

  std::uint32_t sums_reached() override { return started_; }

  Backend& backend_;
  std::shared_ptr<gloo::rendezvous::Context> context_;
  std::deque<PendingSum> pending_;
  std::uint32_t started_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> make_gloo_communicator(ProcessGroup& group, Backend& backend) {
  return std::make_unique<GlooCommunicator>(group, backend);
}

}  // namespace onmt
