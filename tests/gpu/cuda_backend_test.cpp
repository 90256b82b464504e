// The CUDA back end's host code on a virtual card.
#include <gmock/gmock.h>

#include "backend/cuda/attention/attention_comparison.h"
#include "backend/cuda/gemm/peak_rates.h"
#include "gpu/virtual_card.h"
#include "onmt/backend/buffer.h"
#include "onmt/backend/graph.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

using emulator::counters;
using emulator::Fault;
using testing::HasSubstr;

// Adds an 8 x 8 product of ones to a total, so that the total counts the runs by eights.
class Counter {
 public:
  explicit Counter(Backend& backend)
      : backend_(backend),
        ones_(Buffer::from_floats(backend, std::vector<float>(64, 1))),
        total_(Buffer::zeroed(backend, 64 * sizeof(float))) {}

  void add() {
    const Matrix ones{ones_.data(), backend_.info().dtype, 8, 8, 8};
    backend_.gemm(
        {.a = ones, .b = ones, .c = {total_.data(), DType::kF32, 8, 8, 8}, .accumulate = true});
  }
  float runs() {
    float total = 0;
    backend_.download(&total, total_.data(), sizeof total);
    return total / 8;
  }

 private:
  Backend& backend_;
  Buffer ones_, total_;
};

// Three replays of two products around an interlude. Returns how often the body was called.
int replay_thrice(Backend& backend) {
  Counter counter(backend);
  int bodies = 0;
  std::vector<float> seen;
  for (int i = 0; i < 3; ++i) {
    backend.replay("key", [&] {
      ++bodies;
      counter.add();
      backend.interlude([&] { seen.push_back(counter.runs()); });
      counter.add();
    });
  }
  EXPECT_THAT(seen, testing::ElementsAre(1, 3, 5));
  EXPECT_EQ(counter.runs(), 6);
  EXPECT_EQ(backend.gemm_work().flops, 6 * 2 * 8 * 8 * 8);
  return bodies;
}

TEST(Replay, RecordsOnceAndRunsInterludesInPlace) {
  const auto backend = open_virtual_card({});
  EXPECT_EQ(replay_thrice(*backend), 1);
  EXPECT_EQ(counters(1).graph_launches, 6);
  EXPECT_EQ(counters(1).kernel_launches, 0);
}

TEST(Replay, RunsEagerlyOnceACaptureHasFailed) {
  const auto backend = open_virtual_card({.faults = {Fault::kNoCapture}});
  EXPECT_EQ(replay_thrice(*backend), 4);
  EXPECT_NE(backend->graph_use().failure, "");
  EXPECT_EQ(counters(1).graph_launches, 0);
}

TEST(Replay, ABodyThatThrowsLeavesNoWorkBehind) {
  const auto backend = open_virtual_card({});
  Counter counter(*backend);
  const auto waits_inside = [&] {
    counter.add();
    backend->synchronize();
  };
  EXPECT_THROW(backend->replay("key", waits_inside), InternalError);
  backend->replay("key", [&] { counter.add(); });
  EXPECT_EQ(counter.runs(), 1);
}

TEST(Replay, TheKeyFollowsEveryInputButALayoutsSentences) {
  struct Shape {
    bool flag;  // padding follows
    double repeats;
  };
  const auto backend = open_virtual_card({});
  Counter counter(*backend);
  const auto run = [&](const Shape& shape, const SeqLayout& layout, const std::vector<int>& list) {
    const auto body = [](Counter* total, const Shape& shape, const auto&, const auto&) {
      for (int i = 0; i < shape.repeats; ++i) total->add();
    };
    replay_graph(*backend, body, &counter, shape, layout, list);
    return backend->graph_use().recorded;
  };
  EXPECT_EQ(run({true, 1}, {8, 2, 4}, {1}), 1);
  EXPECT_EQ(run({true, 1}, {8, 3, 2}, {1}), 1);
  EXPECT_EQ(run({true, 2}, {8, 3, 2}, {1}), 2);
  EXPECT_EQ(run({true, 2}, {16, 3, 2}, {1}), 3);
  EXPECT_EQ(run({true, 2}, {16, 3, 2}, {1, 0}), 4);
  EXPECT_EQ(counter.runs(), 8);
}

TEST(Memory, TheLimitCoversTheContextAndSaysWhatIsNeeded) {
  constexpr std::size_t kMiB = 1 << 20;
  const auto backend = open_virtual_card({}, {.memory_limit = context_allowance(80) + 64 * kMiB});
  const Buffer first = Buffer::on_device(*backend, 40 * kMiB);
  EXPECT_THAT([&] { backend->allocate(40 * kMiB); },
              testing::ThrowsMessage<OutOfMemory>(HasSubstr("at least 662 MiB are needed")));
  EXPECT_LE(counters(1).peak_bytes, 64 * kMiB);
}

TEST(TensorCores, TheShareFollowsTheAlgorithmsFlag) {
  for (const bool available : {true, false}) {
    emulator::Settings settings;
    if (!available) settings.faults = {Fault::kNoTensorCores};
    const auto backend = open_virtual_card(settings, {.precision = Precision::kFp16});
    Counter(*backend).add();
    const GemmWork work = backend->gemm_work();
    EXPECT_EQ(work.tensor_core_flops, available ? work.flops : 0);
    EXPECT_EQ(work.first_without_tensor_cores.starts_with("8 x 8 x 8 in fp16"), !available);
  }
}

TEST(TensorCores, PeakRatesGoByWholeWords) {
  EXPECT_EQ(cuda::peak_flops("NVIDIA A100-SXM4-80GB", DType::kF16), 312e12);
  EXPECT_EQ(cuda::peak_flops("NVIDIA A10", DType::kBF16), 125e12);
  EXPECT_EQ(cuda::peak_flops("NVIDIA RTX A1000", DType::kF16), 0);
  EXPECT_EQ(cuda::peak_flops("NVIDIA A100-SXM4-40GB MIG 1g.5gb", DType::kF16), 0);
}

// The comparison that admits cuDNN, tried on our own kernels with planted faults.
class AttentionComparison : public testing::Test {
 protected:
  std::string verdict(const std::function<void(AttentionBackwardArgs&)>& spoil) {
    const auto ours = [&](const AttentionBackwardArgs& args) {
      args.d_out ? backend_->attention_backward(args) : backend_->attention(args.forward);
    };
    float training = 0;
    return cuda::find_disagreement(
        *backend_, {.heads = {1, 1, 8, 0.35F}, .causal = true, .log_sum_exp = &training}, ours,
        [&](AttentionBackwardArgs args) {
          spoil(args);
          ours(args);
        });
  }

  std::unique_ptr<GpuBackend> backend_ = open_virtual_card({}, {.precision = Precision::kFp16});
};

TEST_F(AttentionComparison, AcceptsEqualKernels) {
  EXPECT_EQ(verdict([](AttentionBackwardArgs&) {}), "");
}

TEST_F(AttentionComparison, FindsAWrongMask) {
  EXPECT_THAT(verdict([](AttentionBackwardArgs& args) { args.forward.causal = false; }),
              HasSubstr("its output differs"));
}

TEST_F(AttentionComparison, FindsAWrongGradient) {
  EXPECT_THAT(verdict([](AttentionBackwardArgs& args) { std::swap(args.d_k, args.d_v); }),
              HasSubstr("its key gradient differs"));
}

TEST_F(AttentionComparison, FindsResultsThatDoNotRepeat) {
  float drift = 0;
  EXPECT_EQ(
      verdict([&](AttentionBackwardArgs& args) { args.forward.heads.scale += drift += 1e-4F; }),
      "its results change from run to run");
}

}  // namespace
}  // namespace onmt
