// One TrainStep, built from a model and a recipe alone.
#include <gtest/gtest.h>

#include "support/reference/reference.h"
#include "train/step_rig.h"

namespace onmt {
namespace {

TEST(TrainStep, LearnsAFewSentencesByHeart) {
  StepRig rig({.optim = Optimizer::kAdam}, {.dropout = {0}, .attention_dropout = {0}});
  EXPECT_GT(rig.train(0.01), 3);
  for (int update = 0; update < 60; ++update) rig.train(0.01);
  EXPECT_LT(rig.train(0.01), 0.2);
}

TEST(TrainStep, FollowsTheReferenceBackEnd) {
  StepRig cpu({});
  StepRig reference({}, {}, make_reference_backend(DType::kF32));
  for (int update = 0; update < 3; ++update) {
    EXPECT_NEAR(cpu.train(0.1), reference.train(0.1), 1e-4);
  }
}

}  // namespace
}  // namespace onmt
