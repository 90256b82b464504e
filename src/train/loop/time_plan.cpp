// Fits the length of a run to -train_time.
#include "train/loop/time_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "onmt/base/stopwatch.h"
#include "train/loop/trainer.h"
#include "train/step/objectives/objective.h"

namespace onmt {
namespace {

// What a preset's values are fitted to.
constexpr double kMostWarmUpShare = 0.1;
constexpr double kLeastValidations = 8;
constexpr double kMostValidationShare = 0.1;
constexpr double kMostEpochs = 150;
constexpr double kLeastUsefulUpdates = 1000;

double asked_seconds(const OptionTable& table) {
  const Words time = table.at("train_time").value();
  const bool asked = table.given("train_time") && !time.empty() && !time[0].empty();
  return asked ? parse_duration("train_time", time[0]) : 0;
}

std::int64_t given_steps(const OptionTable& table) {
  return table.given("train_steps") ? std::stoll(table.at("train_steps").value().at(0)) : 0;
}

// 2% of the run, from 3 to 30 s, but at most a tenth of it. Less than 3 s gives a noisy speed.
double measuring_seconds(double train_seconds) {
  return std::clamp(train_seconds / 50, std::min(train_seconds / 10, 3.0), 30.0);
}

// After it a costlier loss, such as R-Drop, takes over. 0 if none does.
std::int64_t last_plain_update(const LearningOptions& learning) {
  return Objectives(learning).at_step(std::numeric_limits<std::int64_t>::max()).start_step();
}

struct DataUse {
  double updates = 0;
  double epochs = 0;
};

// The mean time of at least one update numbered `step`, until some rank's clock says `seconds`.
// 0 if the data has ended.
double time_updates(Replica& replica, TrainStep& train_step, UpdateStream& stream,
                    std::int64_t step, double seconds, DataUse& use) {
  const Stopwatch watch;
  double updates = 0;
  do {
    const std::optional<Update> update = take_update(stream, replica);
    if (!update) break;
    train_step.train(*update, step, 0, 0);
    ++updates;
    use = {use.updates + 1, update->epochs_done};
  } while (!replica.communicator.any(watch.seconds() >= seconds));
  replica.backend.synchronize();
  return updates > 0 ? watch.seconds() / updates : 0;
}

// The updates after `step` that fit into `seconds`, with a validation every `interval` and one at
// the end.
double updates_within(double seconds, const MeasuredPace& pace, double step, double late_from,
                      double interval) {
  const double validating = interval > 0 ? pace.validation_seconds / interval : 0;
  const double early = std::max(late_from - step, 0.0);
  const double early_cost = pace.update_seconds + validating;
  seconds -= pace.validation_seconds;
  if (seconds <= early * early_cost) return std::max(std::floor(seconds / early_cost), 1.0);
  const double late = (seconds - early * early_cost) / (pace.late_update_seconds + validating);
  return std::max(early + std::floor(late), 1.0);
}

}  // namespace

bool needs_time_plan(const OptionTable& table, const TimePlan& plan) {
  return asked_seconds(table) > 0 && asked_seconds(table) != plan.seconds;
}

void keep_time_plan(OptionTable& table, const TimePlan& plan, const OptionValues& saved) {
  if (plan.seconds == 0 || needs_time_plan(table, plan)) return;
  if (!table.given("train_steps") || given_steps(table) != plan.given_steps) return;
  table.offer("train_steps", saved.at("train_steps"), OptionSource::kFixed);
}

MeasuredPace measure_pace(const TrainSetup& setup, Replica& replica, TrainStep& train_step,
                          UpdateStream& stream, const BatchSize& limit) {
  const double seconds = measuring_seconds(asked_seconds(setup.table));
  const LearningOptions& learning = setup.options.learning;
  train_step.parameters().write_counters({});
  DataUse use;
  // The first updates fill caches and record graphs, so they count only if the data ends in them.
  const auto settled_pace = [&](std::int64_t step) {
    const double first = time_updates(replica, train_step, stream, step, seconds / 3, use);
    const double later = time_updates(replica, train_step, stream, step, seconds * 2 / 3, use);
    return later > 0 ? later : first;
  };
  const double early = std::max(settled_pace(setup.start_step + 1), 1e-6);
  const std::int64_t late_from = last_plain_update(learning);
  const double late = late_from > setup.start_step ? settled_pace(late_from + 1) : early;

  const Stopwatch watch;
  double expected = 0;
  const bool completed =
      validate(setup, train_step, replica.communicator, limit, [&](double whole) {
        expected = whole;
        return watch.seconds() >= seconds / 2;
      }).has_value();
  std::array<double, 3> sums = {early, std::max(late, early),
                                completed ? watch.seconds() : expected};
  if (setup.validation.empty()) sums[2] = 0;
  replica.communicator.sum(sums);
  const double ranks = replica.communicator.size();
  return {sums[0] / ranks, sums[1] / ranks, sums[2] / ranks,
          use.epochs / std::max(use.updates, 1.0)};
}

double most_useful_updates(const TrainOptions& options, const OptionTable& table,
                           const MeasuredPace& pace) {
  const bool may_stop =
      table.source("early_stopping") == OptionSource::kPreset && pace.validation_seconds > 0;
  if (!may_stop || options.optimizer.cooldown == 0 || pace.epochs_per_update == 0)
    return std::numeric_limits<double>::infinity();
  return std::max(std::round(kMostEpochs / pace.epochs_per_update), kLeastUsefulUpdates);
}

TimePlan fit_to_time(const TrainOptions& options, OptionTable& table, const MeasuredPace& pace,
                     std::int64_t step, double seconds, bool whole_recipe) {
  const TimePlan plan{asked_seconds(table), given_steps(table)};
  // A config's -train_steps does not limit a -train_time on the command line.
  const bool limited =
      plan.given_steps > 0 && table.source("train_steps") >= table.source("train_time");
  auto most = static_cast<double>(limited ? plan.given_steps : std::numeric_limits<int>::max());
  if (whole_recipe && step == 0) most = std::min(most, most_useful_updates(options, table, pace));
  const auto done = static_cast<double>(step);
  const auto updates_with = [&](double interval) {
    if (seconds <= 0 && !whole_recipe) return 0.0;
    const auto late_from = static_cast<double>(last_plain_update(options.learning));
    return std::min(updates_within(seconds, pace, done, late_from, interval), most - done);
  };
  const auto set = [&](const char* name, double value, OptionSource source) {
    table.offer(name, {std::to_string(std::llround(value))}, source);
  };
  const auto may_fit = [&](const char* name) {
    return whole_recipe && table.source(name) == OptionSource::kPreset;
  };

  if (may_fit("valid_steps")) {
    const double updates = updates_with(0);
    const double affordable = pace.validation_seconds / pace.update_seconds / kMostValidationShare;
    const double wanted = std::min<double>(options.run.valid_steps, updates / kLeastValidations);
    set("valid_steps", std::clamp(std::max(wanted, affordable), 1.0, 1e9), OptionSource::kPreset);
    if (may_fit("save_checkpoint_steps")) {
      set("save_checkpoint_steps",
          std::min(options.run.save_checkpoint_steps, options.run.valid_steps),
          OptionSource::kPreset);
    }
  }
  const double updates = updates_with(options.run.valid_steps);
  set("train_steps", std::max(done + updates, 1.0), OptionSource::kFixed);
  // In the other schedules, the warm-up also sets the height of the peak.
  const DecayMethod method = options.optimizer.decay_method;
  if (may_fit("warmup_steps") &&
      (method == DecayMethod::kInverseSqrt || method == DecayMethod::kConstant)) {
    set("warmup_steps",
        std::min<double>(options.optimizer.warmup_steps, kMostWarmUpShare * updates),
        OptionSource::kPreset);
  }
  return plan;
}

}  // namespace onmt
