// The optimisers within a TrainStep, whole and sharded over ranks.
#include <gtest/gtest.h>

#include <barrier>
#include <cmath>
#include <cstring>
#include <thread>

#include "support/reference/dense.h"
#include "train/step_rig.h"

namespace onmt {
namespace {

using reference::Dense;

OptimizerOptions optimizer_named(const std::string& name) {
  return options_of<OptimizerOptions>({{"optim", {name}},
                                       {"weight_decay", {"0.1"}},
                                       {"adam_eps", {"1e-4"}},
                                       {"max_grad_norm", {"0"}}});
}

class EachOptimizer : public ::testing::TestWithParam<const char*> {};

TEST_P(EachOptimizer, LearnsAndResumesExactly) {
  const LearningOptions learning{.dropout = {0.1}, .average_decay = 0.1};
  StepRig rig(optimizer_named(GetParam()), learning);
  const double first_loss = rig.train(0.02);
  for (int update = 0; update < 20; ++update) rig.train(0.02);
  StepRig resumed(optimizer_named(GetParam()), learning);
  resumed.load(rig.checkpoint());
  for (int update = 0; update < 3; ++update) EXPECT_EQ(resumed.train(0.02), rig.train(0.02));
  expect_near(resumed.checkpoint(), rig.checkpoint(), 0);
  EXPECT_LT(rig.train(0.02), first_loss - 0.3);
}

TEST_P(EachOptimizer, ASkippedUpdateLeavesNoTrace) {
  StepRig rig(optimizer_named(GetParam()));
  rig.train(0.02);
  const Checkpoint before = rig.checkpoint();
  static_cast<float*>(rig.step.parameters().gradients().data)[0] = INFINITY;
  rig.train(0.02);
  EXPECT_EQ(rig.step.parameters().read_counters().optimizer.skipped_updates, 1);
  expect_near(rig.checkpoint(), before, 0);
  rig.train(0.02);
  EXPECT_EQ(rig.step.parameters().read_counters().optimizer.skipped_streak, 0);
}

INSTANTIATE_TEST_SUITE_P(All, EachOptimizer, ::testing::Values("sgd", "adam", "adafactor", "muon"),
                         [](const auto& info) { return std::string(info.param); });

Dense dense_of(const HostTensor& tensor) {
  Dense matrix(static_cast<int>(tensor.shape[0]), static_cast<int>(tensor.shape[1]));
  std::ranges::copy(tensor.floats(), matrix.values.begin());
  return matrix;
}

Dense weighted_sum(double a_weight, Dense a, double b_weight, const Dense& b) {
  for (std::size_t i = 0; i < a.values.size(); ++i) {
    a.values[i] = a_weight * a.values[i] + b_weight * b.values[i];
  }
  return a;
}

Dense newton_schulz(Dense x) {
  double squares = 0;
  for (const double value : x.values) squares += value * value;
  for (double& value : x.values) value /= std::sqrt(squares) + 1e-7;
  for (int step = 0; step < 5; ++step) {
    const Dense a = reference::row_products(x, x);
    const Dense b = weighted_sum(-4.7750, a, 2.0315, reference::row_products(a, a));
    x = weighted_sum(3.4445, x, 1, reference::row_products(b, reference::transposed(x)));
  }
  return x;
}

TEST(Muon, MovesProjectionsAsItsDefinitionSaysAndTheRestAsAdam) {
  constexpr double kRate = 0.05;
  StepRig rig(optimizer_named("muon"));
  rig.train(kRate);
  Checkpoint before = rig.checkpoint();
  StepRig adam(optimizer_named("adam"));
  before.training->first_moments = before.section("momentum");
  adam.load(before);
  const TensorMap gradients = adam.gradients();
  adam.load(before);
  adam.train(kRate);
  rig.train(kRate);

  TensorMap expected = adam.checkpoint().weights;
  int projections = 0;
  for (const TensorSpec& spec : rig.model.store().tensors()) {
    if (!spec.is_projection()) continue;
    const Dense gradient = dense_of(gradients.at(spec.name));
    const Dense momentum =
        weighted_sum(0.95, dense_of(before.section("momentum").at(spec.name)), 0.05, gradient);
    const Dense moved =
        weighted_sum(1 - kRate * 0.1, dense_of(before.weights.at(spec.name)),
                     -kRate * 0.2 * std::sqrt(std::max(gradient.rows, gradient.cols)),
                     newton_schulz(weighted_sum(0.95, momentum, 0.05, gradient)));
    expected[spec.name] =
        HostTensor::from_floats(spec.shape(), {moved.values.begin(), moved.values.end()});
    ++projections;
  }
  EXPECT_EQ(projections, 6 + 2 * 10);
  expect_near(rig.checkpoint().weights, expected, 2e-5);
}

// Ranks that are threads of this process, over host memory.
class ThreadRank final : public Communicator {
 public:
  struct Group {
    explicit Group(int ranks) : barrier(ranks), offered(ranks) {}
    std::barrier<> barrier;
    std::vector<std::string> offered;
  };

  ThreadRank(Group& group, int rank) : group_(group), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(group_.offered.size()); }
  void start_sum(const Span& gradients) override { add_up(gradients, 0, gradients); }
  void start_scatter_sum(const Span& all, const Span& mine) override {
    ASSERT_EQ(all.size, mine.size * size());
    add_up(all, rank_ * mine.size, mine);
  }
  void start_gather(const Span& mine, const Span& all) override {
    std::string joined;
    for (const std::string& part : all_gather(bytes_in(mine))) joined += part;
    ASSERT_EQ(joined.size(), all.bytes());
    std::memcpy(all.data, joined.data(), joined.size());
  }
  void finish_sums() override {}
  std::vector<std::string> all_gather(const std::string& mine) override {
    group_.offered[rank_] = mine;
    group_.barrier.arrive_and_wait();
    std::vector<std::string> all = group_.offered;
    group_.barrier.arrive_and_wait();
    return all;
  }
  void while_busy(const std::function<void()>& work) override { work(); }

 private:
  static std::string bytes_in(const Span& span) {
    return {static_cast<char*>(span.data), span.bytes()};
  }

  void add_up(const Span& all, std::size_t first, const Span& out) {
    const std::vector<std::string> parts = all_gather(bytes_in(all));
    auto* sums = static_cast<float*>(out.data);
    std::fill_n(sums, out.size, 0.0F);
    for (const std::string& part : parts) {
      const auto* values = reinterpret_cast<const float*>(part.data()) + first;
      std::transform(sums, sums + out.size, values, sums, std::plus());
    }
  }

  Group& group_;
  int rank_;
};

// Two updates from `start` on `ranks` ranks, with a look at the average between them.
Checkpoint train_on_ranks(int ranks, bool sharded, const std::optional<Checkpoint>& start) {
  OptimizerOptions optimizer = optimizer_named("adam");
  optimizer.max_grad_norm = 0.5;
  ThreadRank::Group group(ranks);
  Checkpoint result;
  const auto run = [&](int rank) {
    ThreadRank link(group, rank);
    StepRig rig(optimizer, {.average_decay = 0.1, .frozen = {.source_embedding = true}},
                {.communicator = &link, .adjust = [&](StepSpec& spec) {
                   spec.sharded = sharded;
                   spec.bucket_elements = 3000;
                   spec.overwrite_gradients = ranks % 2 == 1;
                 }});
    if (start) rig.load(*start);
    rig.train(0.01);
    const Checkpoint between = rig.checkpoint();
    rig.step.parameters().with_final_weights([&](const Weights& weights) {
      EXPECT_EQ(weights.params[rig.model.generator().bias].row<float>(0)[36],
                between.weights.at("generator.bias").floats()[36]);
    });
    rig.train(0.01);
    Checkpoint saved = rig.checkpoint();
    if (rank == 0) result = std::move(saved);
  };
  std::vector<std::thread> threads;
  for (int rank = 0; rank < ranks; ++rank) threads.emplace_back(run, rank);
  for (std::thread& thread : threads) thread.join();
  return result;
}

// With five ranks, one has no sentences.
TEST(Sharding, AgreesWithOneRankAndResumesOnAnyNumber) {
  const Checkpoint early = train_on_ranks(1, false, std::nullopt);
  const Checkpoint late = train_on_ranks(1, false, early);
  for (const int ranks : {2, 3, 5}) {
    SCOPED_TRACE(ranks);
    expect_near(train_on_ranks(ranks, true, std::nullopt), early, 1e-5);
    expect_near(train_on_ranks(ranks, true, early), late, 1e-5);
    expect_near(train_on_ranks(ranks, false, early), late, 1e-5);
  }
}

}  // namespace
}  // namespace onmt
