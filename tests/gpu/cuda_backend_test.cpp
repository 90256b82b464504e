// The CUDA back end's host code on a virtual card.
#include <gmock/gmock.h>

#include <future>

#include "backend/cuda/attention/attention_comparison.h"
#include "backend/cuda/gemm/peak_rates.h"
#include "backend/cuda/recorder.h"
#include "gpu/virtual_card.h"
#include "onmt/backend/buffer.h"
#include "onmt/backend/gemm_tuning.h"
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

TEST(Replay, AnotherBackEndOfTheCardMayFreeMemoryOrCloseDuringACapture) {
  const auto backend = open_virtual_card({});
  Counter counter(*backend);
  std::unique_ptr<Backend> other = make_cuda_backend({});
  const std::function<void()> disturbances[] = {[&] { other->release(other->allocate(64)); },
                                                [&] { other.reset(); }};
  for (const auto& disturb : disturbances) {
    std::future<void> done;
    backend->forget_recordings();
    backend->replay("key", [&] {
      done = std::async(std::launch::async, disturb);
      EXPECT_EQ(done.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
      counter.add();
    });
    done.get();
  }
  EXPECT_EQ(backend->graph_use().failure, "");
  EXPECT_EQ(backend->graph_use().recorded, 2);
  EXPECT_EQ(counter.runs(), 2);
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

TEST(Replay, AFullCacheRunsNewShapesUnrecordedUntilOldOnesGoStale) {
  // The graphs' share of this limit holds 1,024 nodes.
  const auto backend = open_virtual_card({}, {.memory_limit = context_allowance(80) + (64 << 20)});
  Counter counter(*backend);
  const auto run = [&](int shape) {
    backend->replay(std::to_string(shape), [&] {
      for (int i = 0; i < (shape < 4 ? 256 : 1); ++i) counter.add();
    });
  };
  for (int turn = 0; turn < 10; ++turn) run(turn % 5);
  const GraphUse use = backend->graph_use();
  EXPECT_EQ(std::tuple(use.recorded, use.replayed, use.unrecorded), std::tuple(4, 4, 2));
  for (int turn = 0; turn < 1100; ++turn) run(4);
  EXPECT_EQ(backend->graph_use().recorded, 5);
  EXPECT_EQ(counter.runs(), 8 * 256 + 1102);
  EXPECT_EQ(cuda::graph_node_bytes(12020), 32 * cuda::graph_node_bytes(12040));
}

// A layer's three GEMMs on 64 tokens of ones, so that each run adds 64 to every gradient.
class Layer {
 public:
  explicit Layer(Backend& backend)
      : backend_(backend),
        ones_(Buffer::from_floats(backend, std::vector<float>(4096, 1))),
        out_(Buffer::zeroed(backend, 4096 * sizeof(float))),
        sums_(Buffer::zeroed(backend, 1024 * sizeof(float))) {}

  void run() {
    const auto ones = [&](int rows, int cols) {
      return Matrix{ones_.data(), DType::kF16, rows, cols, cols};
    };
    const auto out = [&](int cols) { return Matrix{out_.data(), DType::kF16, 64, cols, cols}; };
    backend_.gemm({.a = ones(64, 16),
                   .b = ones(24, 16),
                   .c = out(24),
                   .transpose_b = true,
                   .bias = ones(1, 24)});
    backend_.gemm({.a = ones(64, 24), .b = ones(24, 16), .c = out(16)});
    backend_.gemm({.a = ones(64, 24),
                   .b = ones(64, 16),
                   .c = {sums_.as<float>() + 24, DType::kF32, 24, 16, 16},
                   .transpose_a = true,
                   .accumulate = true,
                   .a_column_sums = {sums_.data(), DType::kF32, 1, 24, 24}});
  }
  std::vector<float> sums() {
    std::vector<float> values(24 + 24 * 16);
    backend_.download(values.data(), sums_.data(), values.size() * sizeof(float));
    return values;
  }

 private:
  Backend& backend_;
  Buffer ones_, out_, sums_;
};

std::vector<std::string> tune_layer(const emulator::Settings& settings) {
  const auto backend = open_virtual_card(settings, {.precision = Precision::kFp16});
  Layer layer(*backend);
  const GemmTimings timings =
      dynamic_cast<GemmTuning&>(*backend).time_gemms([&] { layer.run(); }, 1e9);
  EXPECT_EQ(timings.kinds, 3);
  EXPECT_THAT(layer.sums(), testing::Each(64));
  return timings.choices;
}

// The stand-in's table of times gives the answers. Its forward GEMM gains 1%, which is too little.
TEST(GemmChoices, TuningPicksTheFastestAlgorithmsAndEpilogues) {
  EXPECT_THAT(tune_layer({}),
              testing::ElementsAre("sm80-fp16-NN-64x16x24:plain-21.18.0.1.0.0.0.0",
                                   "sm80-fp16to32-TN-24x16x64-biasgrad:fused-21.20.0.2.0.0.0.0"));
  EXPECT_THAT(tune_layer({.faults = {Fault::kSlowEpilogues}}),
              testing::ElementsAre("sm80-fp16-NT-64x24x16-bias:plain-21.20.0.2.0.0.0.0",
                                   "sm80-fp16-NN-64x16x24:plain-21.18.0.1.0.0.0.0",
                                   "sm80-fp16to32-TN-24x16x64-biasgrad:plain-21.20.0.2.0.0.0.0"));
}

TEST(GemmChoices, ABiasGradientIsFusedOnlyWhereThatWasChosen) {
  const auto launches = [](const std::vector<std::string>& choices) {
    const auto backend =
        open_virtual_card({}, {.precision = Precision::kFp16, .gemm_choices = choices});
    Layer layer(*backend);
    const std::uint64_t before = counters(1).kernel_launches;
    layer.run();
    EXPECT_THAT(layer.sums(), testing::Each(64));
    return counters(1).kernel_launches - before;
  };
  EXPECT_EQ(launches({}), 5);
  EXPECT_EQ(launches(tune_layer({})), 4);
  // Another card's choice, and an algorithm that is not offered.
  EXPECT_EQ(launches(tune_layer({.architecture = 90})), 5);
  EXPECT_EQ(launches({"sm80-fp16to32-TN-24x16x64-biasgrad:fused-99"}), 5);
  EXPECT_THROW(launches({"fast"}), UserError);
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
