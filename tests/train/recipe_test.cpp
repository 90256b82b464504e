#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "onmt/base/random.h"
#include "train/loop/early_stopping.h"
#include "train/setup/presets.h"
#include "train/step/schedule.h"
#include "train/step/train_step.h"

namespace onmt {
namespace {

using testing::Contains;

TEST(Schedule, NoamIsThePapersFormula) {
  const OptimizerOptions options{
      .learning_rate = 2, .decay_method = DecayMethod::kNoam, .warmup_steps = 8000};
  for (const double step : {1.0, 100.0, 8000.0, 8001.0, 200000.0}) {
    const double expected =
        2 * std::pow(512, -0.5) * std::min(std::pow(step, -0.5), step * std::pow(8000, -1.5));
    EXPECT_NEAR(learning_rate_at(options, 512, std::llround(step)), expected, 1e-12 * expected);
  }
}

TEST(Schedule, InverseSquareRootPeaksAtTheRate) {
  const OptimizerOptions options{
      .learning_rate = 0.004, .decay_method = DecayMethod::kInverseSqrt, .warmup_steps = 100};
  EXPECT_DOUBLE_EQ(learning_rate_at(options, 128, 25), 0.001);
  EXPECT_DOUBLE_EQ(learning_rate_at(options, 128, 100), 0.004);
  EXPECT_DOUBLE_EQ(learning_rate_at(options, 128, 400), 0.002);
}

TEST(Schedule, TheDefaultHalvesInSteps) {
  const OptimizerOptions options;
  EXPECT_EQ(learning_rate_at(options, 128, 49999), 1);
  EXPECT_EQ(learning_rate_at(options, 128, 50000), 0.5);
  EXPECT_EQ(learning_rate_at(options, 128, 59999), 0.5);
  EXPECT_EQ(learning_rate_at(options, 128, 60000), 0.25);
}

TEST(EarlyStopping, AGainRestoresPatience) {
  const EarlyStopping judge({.early_stopping = 2, .early_stopping_criteria = {"ppl"}});
  Patience patience;
  std::int64_t step = 0;
  for (const double perplexity : {9.0, 10.0, 8.0, 8.5}) {
    judge.record({{"ppl", perplexity}}, ++step, patience);
    EXPECT_FALSE(judge.exhausted(patience));
  }
  EXPECT_THAT(judge.record({{"ppl", 8.1}}, ++step, patience),
              Contains("Best model found at step 3"));
  EXPECT_TRUE(judge.exhausted(patience));
}

TEST(EarlyStopping, CriteriaThatDisagreeStall) {
  const EarlyStopping judge({.early_stopping = 1});
  Patience patience;
  judge.record({{"ppl", 9}, {"accuracy", 50}}, 1, patience);
  EXPECT_THAT(judge.record({{"ppl", 8}, {"accuracy", 49}}, 2, patience),
              Contains("Stalled patience: 0/1"));
}

TEST(EarlyStopping, AScoreThatIsNotFiniteIsNeverTheBest) {
  const EarlyStopping judge({});
  EXPECT_TRUE(judge.is_better({{"ppl", 1e30}}, {}));
  EXPECT_FALSE(judge.is_better({{"ppl", std::numeric_limits<double>::quiet_NaN()}}, {}));
}

TEST(Presets, AutoGrowsWithTheCorpusAndTheDevices) {
  EXPECT_EQ(choose_preset({.pairs = 50'000'000}), Preset::kTiny);
  EXPECT_EQ(choose_preset({.pairs = 30'000, .on_gpu = true}), Preset::kTiny);
  EXPECT_EQ(choose_preset({.pairs = 50'000'000, .on_gpu = true}), Preset::kBase);
  EXPECT_EQ(choose_preset({.pairs = 50'000'000, .on_gpu = true, .devices = 8}), Preset::kBig);
}

TEST(Presets, ARecipeYieldsToTheUserAndAdaptsToAWiderModel) {
  TrainOptions options;
  OptionTable table;
  options.declare(table);
  table.offer("hidden_size", {"256"}, OptionSource::kConfig);
  TrainOptions recipe;
  recipe.model.hidden_size = 128;
  recipe.optimizer.learning_rate = 0.006;
  apply_recipe(recipe, options, table);
  EXPECT_EQ(options.model.hidden_size, 256);
  EXPECT_EQ(options.optimizer.learning_rate, 0.0042);
  EXPECT_EQ(table.source("learning_rate"), OptionSource::kPreset);
  EXPECT_EQ(table.source("heads"), OptionSource::kDefault);
}

TEST(Presets, AnyCorpusGetsAValidRecipeThatEnds) {
  Random random(1, "corpora");
  for (int trial = 0; trial < 200; ++trial) {
    const auto pairs = std::llround(std::pow(10, 9 * random.uniform()));
    const CorpusFacts facts{pairs, std::llround(pairs * (1 + 40 * random.uniform())),
                            trial % 2 == 0, 1 + trial % 8};
    TrainOptions options;
    OptionTable table;
    options.declare(table);
    apply_recipe(preset_recipe(static_cast<Preset>(trial % 5 % 4), facts), options, table);
    options.validate();
    EXPECT_GT(options.run.train_steps, options.optimizer.warmup_steps) << pairs;
    EXPECT_GE(options.run.train_steps, 2 * options.run.valid_steps) << pairs;
    EXPECT_GT(options.run.early_stopping, 0) << pairs;
  }
}

TEST(Rows, BucketsAreAlignedAndWasteLittle) {
  for (int tokens = 1; tokens < 40000; tokens += 7) {
    for (const bool on_gpu : {false, true}) {
      const int rows = DeviceInfo{.is_gpu = on_gpu}.rows_for(tokens);
      ASSERT_EQ(rows % 8, 0);
      ASSERT_GE(rows, tokens);
      ASSERT_LE(rows, tokens + std::clamp(tokens / 4, 32, std::max(256, tokens / 32)));
    }
  }
}

}  // namespace
}  // namespace onmt
