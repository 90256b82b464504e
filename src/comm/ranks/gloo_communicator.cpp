// Sums gradients and gathers weights between CPU processes with Gloo.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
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

// Gloo's own timeout is off. The process group enforces -timeout, since it knows which rank is
// late.
constexpr auto kNever = 24h * 365;

// The store through which Gloo's ranks learn each other's addresses. Every rank calls `set` equally
// often, so `set` can be an all-gather.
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

// Gloo shares the store's ownership since April 2025, and borrowed it before.
void connect_all(auto& context, const std::shared_ptr<GatheringStore>& store, auto& device) {
  if constexpr (requires { context.connectFullMesh(store, device); }) {
    context.connectFullMesh(store, device);
  } else {
    context.connectFullMesh(*store, device);
  }
}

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
    context_->setTimeout(std::chrono::milliseconds(static_cast<long>(group.timeout() * 1000)));
    try {
      auto device = gloo::transport::tcp::CreateDevice(group.peers().address.c_str());
      connect_all(*context_, std::make_shared<GatheringStore>(*this), device);
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      explain(error);
    }
  }

  void start_sum(const Span& gradients) override {
    start(gradients, gradients, [](const Mesh& mesh, std::vector<float>& values) {
      gloo::AllreduceOptions options(mesh);
      options.setOutput(values.data(), values.size());
      options.setReduceFunction(add_floats);
      options.setTimeout(kNever);
      gloo::allreduce(options);
    });
  }

  // Gloo's own reduce-scatter takes no timeout. Swapping the pieces moves as many bytes.
  void start_scatter_sum(const Span& all, const Span& mine) override {
    start(all, mine, [](const Mesh& mesh, std::vector<float>& values) {
      std::vector<float> pieces(values.size());
      gloo::AlltoallOptions options(mesh);
      options.setInput(values.data(), values.size());
      options.setOutput(pieces.data(), pieces.size());
      options.setTimeout(kNever);
      gloo::alltoall(options);
      const std::size_t count = pieces.size() / mesh->size;
      for (std::size_t first = count; first < pieces.size(); first += count) {
        add_floats(pieces.data(), pieces.data(), &pieces[first], count);
      }
      values.assign(pieces.data(), pieces.data() + count);
    });
  }

  void start_gather(const Span& mine, const Span& all) override {
    start(mine, all, [](const Mesh& mesh, std::vector<float>& values) {
      std::vector<float> gathered(values.size() * mesh->size);
      gloo::AllgatherOptions options(mesh);
      options.setInput(values.data(), values.size());
      options.setOutput(gathered.data(), gathered.size());
      options.setTimeout(kNever);
      gloo::allgather(options);
      values.swap(gathered);
    });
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
  using Mesh = std::shared_ptr<gloo::Context>;
  // Replaces this rank's values by its result.
  using Collective = void (*)(const Mesh&, std::vector<float>&);
  using Done = std::shared_future<void>;
  using Values = std::shared_ptr<std::vector<float>>;
  struct PendingSum {
    float* target;
    Values values;
    Done done;
  };

  // A wait inside Gloo cannot be interrupted. So each collective has a detached thread and a copy
  // of its values, and can be abandoned when the job fails.
  void start(const Span& input, const Span& output, Collective collective) {
    group().check();
    backend_.synchronize();
    const auto* first = static_cast<const float*>(input.data);
    auto values =
        std::make_shared<std::vector<float>>(first, first + input.bytes() / sizeof(float));
    const Done previous = pending_.empty() ? Done() : pending_.back().done;
    std::promise<void> promise;
    pending_.push_back({static_cast<float*>(output.data), values, promise.get_future().share()});
    std::thread(run_after, previous, collective, context_, values, std::move(promise)).detach();
    ++started_;
  }

  static void run_after(const Done& previous, Collective collective, Mesh mesh,
                        const Values& values, std::promise<void> promise) {
    try {
      if (previous.valid()) previous.get();
      collective(mesh, *values);
      mesh.reset();  // so that the communicator, not this thread, closes the connections
      promise.set_value();
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
  }

  // Gloo sees a broken connection; the process group, a moment later, knows who broke it.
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
