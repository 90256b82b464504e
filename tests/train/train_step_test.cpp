// One TrainStep, built from a model and a recipe alone: its losses, and what it leaves frozen.
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <valarray>

#include "onmt/backend/meter.h"
#include "support/reference/reference.h"
#include "train/step_rig.h"

namespace onmt {
namespace {

TEST(TrainStep, LearnsAFewSentencesByHeart) {
  StepRig rig({.optim = Optimizer::kAdam}, without_dropout());
  EXPECT_GT(rig.train(0.01), 3);
  for (int update = 0; update < 60; ++update) rig.train(0.01);
  EXPECT_LT(rig.train(0.01), 0.2);
}

TEST(TrainStep, FollowsTheReferenceBackEnd) {
  StepRig cpu({});
  StepRig reference({}, {}, {make_reference_backend(DType::kF32)});
  for (int update = 0; update < 3; ++update) {
    EXPECT_NEAR(cpu.train(0.1), reference.train(0.1), 1e-4);
  }
}

TEST(TrainStep, OverwritingTheGradientsChangesNothing) {
  const LearningOptions two_views{.rdrop_alpha = 1};
  StepRig zeroing({}, two_views);
  StepRig overwriting({}, two_views,
                      {.adjust = [](StepSpec& spec) { spec.overwrite_gradients = true; }});
  for (int update = 0; update < 3; ++update) EXPECT_EQ(overwriting.train(0.1), zeroing.train(0.1));
  expect_near(overwriting.checkpoint(), zeroing.checkpoint(), 0);
}

// KL(p | q), summed over the rows that count.
double divergence(const TwinLossArgs& args, const Matrix& p_logits, const Matrix& q_logits) {
  double sum = 0;
  for (int r = 0; r < args.first.rows; ++r) {
    if (args.targets[r] < 0) continue;
    const auto distribution = [&](const Matrix& logits) {
      std::valarray<double> values(args.classes);
      std::copy_n(logits.row<float>(r), args.classes, std::begin(values));
      values = std::exp(values);
      return std::valarray<double>(values / values.sum());
    };
    const std::valarray<double> p = distribution(p_logits);
    sum += (p * std::log(p / distribution(q_logits))).sum();
  }
  return sum;
}

// Holds each tensor's gradient to the slope of the loss along a random direction. The loss is the
// smoothed cross-entropy plus `kl_weight` times the two KL divergences between the views.
void check_by_finite_differences(const LearningOptions& learning, double kl_weight) {
  const std::unique_ptr<Backend> cpu = make_cpu_backend(1);
  double penalty = 0;
  StepRig rig({}, learning,
              {std::make_unique<MeteredBackend>(*cpu, [&](const Operation& operation) {
                if (const auto* twins = std::get_if<TwinLossArgs>(&operation.args)) {
                  penalty += kl_weight * (divergence(*twins, twins->first, twins->second) +
                                          divergence(*twins, twins->second, twins->first));
                }
                operation.run();
              })});
  const TensorMap centre = random_tensors(rig.model.store());
  const TensorMap directions = random_tensors(rig.model.store(), 1, 11);
  const TensorMap gradients = rig.gradients();
  ASSERT_FALSE(gradients.empty());
  EXPECT_EQ(penalty > 0.01, kl_weight > 0);
  for (const auto& entry : gradients) {
    const std::string& name = entry.first;
    const std::vector<float> direction = directions.at(name).floats();
    const auto loss_at = [&](float distance) {
      Checkpoint moved{.weights = centre};
      std::vector<float> values = centre.at(name).floats();
      for (std::size_t i = 0; i < values.size(); ++i) values[i] += distance * direction[i];
      moved.weights[name] = HostTensor::from_floats(centre.at(name).shape, values);
      rig.load(moved);
      penalty = 0;
      rig.step.compute_gradients(tiny_update(), 1, 1);
      return (rig.step.parameters().read_counters().loss.smoothed_loss + penalty) / 4;
    };
    const std::vector<float> gradient = entry.second.floats();
    const double slope =
        std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0);
    constexpr float kStep = 1e-3F;
    EXPECT_NEAR((loss_at(kStep) - loss_at(-kStep)) / (2 * kStep), slope,
                0.003 + 0.02 * std::abs(slope))
        << name;
  }
}

TEST(RDrop, HasTheGradientOfItsLoss) {
  check_by_finite_differences(
      options_of<LearningOptions>(
          {{"rdrop_alpha", {"5"}}, {"label_smoothing", {"0.1"}}, {"dropout", {"0.3"}}}),
      5.0 / 4);
}

TEST(Lora, HasTheGradientOfItsLossUnderDropout) {
  const LoraOptions lora{{"linear_query", "v_proj", "w_1"}, 3, 5, 0.2};
  check_by_finite_differences({.frozen = {.lora = lora}}, 0);
}

TEST(Lora, MergedWeightsGiveTheSameLoss) {
  StepRig adapted({}, without_dropout({.lora = {{"all"}, 3, 5}}));
  Checkpoint saved = adapted.checkpoint();
  merge_adapter(saved);
  StepRig merged({}, without_dropout());
  const double unadapted = merged.train(0);
  merged.load(saved);
  EXPECT_NEAR(merged.train(0), adapted.train(0), 1e-5);
  EXPECT_GT(std::abs(unadapted - adapted.train(0)), 1e-3);
}

TEST(Frozen, TheRestKeepsItsGradientsAndLessIsComputed) {
  for (const double rdrop : {0.0, 2.0}) {
    ModelConfig tied = tiny_model_config();
    tied.share_decoder_embeddings = true;
    StepRig whole({}, {.rdrop_alpha = rdrop}, {.config = tied});
    const TensorMap expected = whole.gradients();
    for (int choice = 1; choice < 16; ++choice) {
      SCOPED_TRACE(choice);
      const Frozen frozen{(choice & 1) != 0, (choice & 2) != 0, (choice & 4) != 0,
                          (choice & 8) != 0};
      StepRig rig({}, {.rdrop_alpha = rdrop, .frozen = frozen}, {.config = tied});
      const TensorMap gradients = rig.gradients();
      EXPECT_LT(gradients.size(), expected.size());
      expect_near(gradients, expected, 1e-5);
      if (choice != 15) continue;
      // Only the output bias is left, so the forward pass is nearly all: a third of the work.
      EXPECT_LT(rig.backend->gemm_work().flops, 0.36 * whole.backend->gemm_work().flops);
    }
  }
}

TEST(Frozen, WeightsTakeTwoBytesAndAreSavedUnrounded) {
  const LearningOptions learning{.average_decay = 0.1,
                                 .frozen = {.encoder = true, .decoder = true}};
  StepRig rig({.optim = Optimizer::kAdam}, learning, {make_reference_backend(DType::kF16)});
  const ParamStore& store = rig.model.store();
  const std::size_t frozen = store.size() - store.trainable_size();
  EXPECT_NEAR(rig.backend->memory_use().allocated, 2 * frozen + 22 * store.trainable_size(), 2048);
  rig.train(0.1);
  const TensorMap before = random_tensors(store);
  const TensorMap after = rig.checkpoint().weights;
  for (const TensorSpec& spec : store.tensors()) {
    EXPECT_EQ(after.at(spec.name).floats() == before.at(spec.name).floats(), !spec.trainable)
        << spec.name;
  }
}

}  // namespace
}  // namespace onmt
