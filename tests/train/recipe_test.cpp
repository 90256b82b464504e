#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <limits>

#include "onmt/base/random.h"
#include "train/loop/early_stopping.h"
#include "train/loop/time_plan.h"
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

TEST(Schedule, AWholeCooldownIsATriangle) {
  const OptimizerOptions options{
      .decay_method = DecayMethod::kConstant, .warmup_steps = 10, .cooldown = 1};
  const auto rate = [&](int step) {
    return learning_rate_at(options, 128, step) * cooldown_factor_at(options, 109, step);
  };
  EXPECT_DOUBLE_EQ(rate(5), 0.5);
  EXPECT_DOUBLE_EQ(rate(10), 1);
  EXPECT_DOUBLE_EQ(rate(60), 0.5);
  EXPECT_DOUBLE_EQ(rate(109), 0.01);
  EXPECT_EQ(rate(110), 0);
}

TEST(Schedule, AnyCooldownFallsFromOneToZeroAndWastesNoUpdate) {
  Random random(1, "cooldowns");
  for (int trial = 0; trial < 200; ++trial) {
    const OptimizerOptions options{.decay_method = static_cast<DecayMethod>(trial % 6),
                                   .warmup_steps = static_cast<int>(random.below(300)),
                                   .cooldown = 0.001 + 0.999 * random.uniform()};
    const auto last = static_cast<int>(1 + random.below(300));
    double before = 1;
    for (int step = 1; step <= last; ++step) {
      const double factor = cooldown_factor_at(options, last, step);
      ASSERT_TRUE(factor > 0 && factor <= before) << trial;
      ASSERT_TRUE(factor == 1 || step >= (1 - options.cooldown) * last - 1) << trial;
      before = factor;
    }
    const bool only_warms =
        options.decay_method != DecayMethod::kNone && last <= options.warmup_steps;
    EXPECT_EQ(cooldown_factor_at(options, last, last + 1), only_warms ? 1 : 0);
  }
}

// The options after -train_time has fitted the tiny preset, changed by `given`, to 1000 s.
TrainOptions fitted(const MeasuredPace& pace, const OptionValues& given = {},
                    OptionSource source = OptionSource::kCommandLine) {
  TrainOptions options;
  OptionTable table;
  options.declare(table);
  table.offer("train_time", {"1000s"}, OptionSource::kCommandLine);
  for (const auto& [name, value] : given) table.offer(name, value, source);
  for (const char* name : {"warmup_steps", "valid_steps"})
    table.offer(name, {"400"}, OptionSource::kPreset);
  table.offer("decay_method", {"inverse_sqrt"}, OptionSource::kPreset);
  fit_to_time(options, table, pace, 0, 1000, true);
  return options;
}

TEST(TimePlan, CountsValidationsAndSlowerLateUpdates) {
  // 900 updates of 1 s, 9 validations of 10 s among them, and room for one more at the end.
  EXPECT_NEAR(fitted({1, 1, 10}, {{"valid_steps", {"100"}}}).run.train_steps, 900, 1);
  EXPECT_EQ(
      fitted({1, 3, 0}, {{"rdrop_alpha", {"5"}}, {"rdrop_start_step", {"400"}}}).run.train_steps,
      600);
  EXPECT_EQ(fitted({5000, 5000, 0}).run.train_steps, 1);
}

TEST(TimePlan, FitsAPresetsValuesAndLeavesTheUsers) {
  const TrainOptions brief = fitted({1, 1, 0});
  EXPECT_EQ(brief.optimizer.warmup_steps, 100);
  EXPECT_EQ(brief.run.valid_steps, 125);
  EXPECT_EQ(fitted({1, 1, 50}).run.valid_steps, 500);
  EXPECT_EQ(fitted({0.01, 0.01, 0}).optimizer.warmup_steps, 400);
  EXPECT_EQ(fitted({1, 1, 0}, {{"warmup_steps", {"700"}}}).optimizer.warmup_steps, 700);
  EXPECT_EQ(fitted({1, 1, 0}, {{"train_steps", {"70"}}}).run.train_steps, 70);
  EXPECT_EQ(fitted({1, 1, 0}, {{"train_steps", {"70"}}}, OptionSource::kConfig).run.train_steps,
            1000);
}

TEST(TimePlan, APresetsCooldownEndsBeforeEarlyStoppingWouldCutItOff) {
  const MeasuredPace pace{0.01, 0.01, 0.01, 0.05};
  const OptionValues preset{{"cooldown", {"0.8"}}, {"early_stopping", {"10"}}};
  EXPECT_EQ(fitted(pace, preset, OptionSource::kPreset).run.train_steps, 3000);
  EXPECT_GT(fitted(pace, preset).run.train_steps, 99'000);
}

TEST(Schedule, AnAverageOfFewerAdditionsKeepsItsLength) {
  // Of weights that equal their step, so each average is the step less its lag.
  double each = 0;
  double thinned = 0;
  int additions = 0;
  for (int step = 1; step <= 30000; ++step) {
    const double weight = average_weight_at({.average_decay = 0.0005, .average_every = 0}, step);
    each += average_weight_at({.average_decay = 0.0005}, step) * (step - each);
    thinned += weight * (step - thinned);
    additions += weight > 0 ? 1 : 0;
    ASSERT_NEAR(thinned, each, step < 500 ? 0 : 0.03 * (step - each)) << step;
  }
  EXPECT_LT(additions, 30000 / 6);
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
    const auto words = [&] { return std::llround(pairs * (1 + 40 * random.uniform())); };
    const CorpusFacts facts{pairs, words(), words(), trial % 2 == 0, 1 + trial % 8};
    TrainOptions options;
    OptionTable table;
    options.declare(table);
    constexpr std::array kPresets{Preset::kAuto, Preset::kTiny, Preset::kBase, Preset::kBig,
                                  Preset::kStudent};
    apply_recipe(preset_recipe(kPresets[trial % kPresets.size()], facts), options, table);
    options.validate();
    EXPECT_GT(options.run.train_steps, options.optimizer.warmup_steps) << pairs;
    EXPECT_GE(options.run.train_steps, 2 * options.run.valid_steps) << pairs;
    EXPECT_GT(options.run.early_stopping, 0) << pairs;
  }
}

TEST(Presets, BothDirectionsOfACorpusGetOneRecipe) {
  // The sizes of a Cherokee-English corpus.
  for (const auto& [source, target] : {std::pair(134'000, 219'000), std::pair(219'000, 134'000)}) {
    const CorpusFacts facts{.pairs = 11'639, .source_words = source, .target_words = target};
    const TrainOptions recipe = preset_recipe(Preset::kAuto, facts);
    EXPECT_EQ(recipe.data.vocabulary.vocab_size, 5000);
    EXPECT_EQ(recipe.run.train_steps, 15000);
    EXPECT_EQ(decoding_values(Preset::kAuto, facts).at("alpha"), Words{"1.25"});
  }
}

TEST(Presets, OnlySmallShapesWithEnoughTextSearchLonger) {
  const CorpusFacts enough{.pairs = 30'000};
  EXPECT_EQ(decoding_values(Preset::kStudent, enough).at("beam_patience"), Words{"1"});
  EXPECT_TRUE(decoding_values(Preset::kBase, enough).empty());
  EXPECT_TRUE(decoding_values(Preset::kStudent, {.pairs = 2000}).empty());
}

// The options that `auto` gives a small corpus, beside those in `given`.
OptionValues chosen_with(const OptionValues& given) {
  TrainOptions options;
  OptionTable table;
  options.declare(table);
  for (const auto& [name, value] : given) table.offer(name, value, OptionSource::kCommandLine);
  apply_recipe(preset_recipe(Preset::kAuto, {.pairs = 30'000, .target_words = 400'000}), options,
               table);
  options.validate();
  return table.values();
}

TEST(Presets, EachPartOfARecipeGivesWayToOptionsThatCannotUseIt) {
  struct Case {
    OptionValues given;
    std::string optim;
    bool cools_down;
    bool rotary;
  };
  const std::vector<Case> cases{
      {{}, "muon", true, true},
      {{{"train_steps", {"0"}}}, "muon", false, true},
      {{{"train_steps", {"0"}}, {"train_time", {"1h"}}}, "muon", true, true},
      {{{"max_epochs", {"3"}}}, "muon", false, true},
      {{{"decay_method", {"noam"}}}, "adam", false, true},
      {{{"shard_optimizer", {"true"}}}, "adam", true, true},
      {{{"save_format", {"pytorch"}}}, "adam", false, false},
      {{{"position_encoding_type", {"SinusoidalConcat"}}}, "muon", true, false},
      {{{"hidden_size", {"30"}}, {"heads", {"2"}}}, "muon", true, false},
  };
  for (const Case& each : cases) {
    SCOPED_TRACE(testing::PrintToString(each.given));
    const OptionValues values = chosen_with(each.given);
    EXPECT_EQ(values.at("optim").front(), each.optim);
    EXPECT_EQ(std::stod(values.at("cooldown").front()) > 0, each.cools_down);
    EXPECT_EQ(values.at("max_relative_positions").front() == "-1", each.rotary);
    EXPECT_EQ(values.at("position_encoding").front() == "true", !each.rotary);
  }
}

TEST(Presets, ALongRunWhoseRateFallsKeepsTheModelThatTranslatesBest) {
  const auto criteria = [](const OptionValues& given) {
    return chosen_with(given).at("early_stopping_criteria");
  };
  EXPECT_EQ(criteria({}), (Words{"chrF", "ppl"}));
  EXPECT_EQ(criteria({{"train_steps", {"5000"}}}), (Words{"chrF", "ppl"}));
  EXPECT_EQ(criteria({{"train_steps", {"50"}}}), Words{"ppl"});
  EXPECT_EQ(criteria({{"valid_metrics", {"none"}}}), Words{"ppl"});
  EXPECT_EQ(criteria({{"early_stopping", {"3"}}}), Words{"ppl"});
  EXPECT_EQ(criteria({{"decay_method", {"noam"}}}), Words{"ppl"});
}

TEST(Presets, MaxEpochsIsNotCutShortByTheRecipesLength) {
  EXPECT_EQ(chosen_with({{"max_epochs", {"500"}}}).at("train_steps").front(), "0");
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
