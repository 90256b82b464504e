// The learning rate and the other values that vary with the step.
#pragma once

#include <cstdint>

#include "onmt/nn/pass.h"
#include "onmt/train/options.h"

// What varies with the update's number, which counts from 1. Only the cool-down depends on
// -train_steps. Without one, a run that is extended equals one that was longer from the start.
namespace onmt {

double learning_rate_at(const OptimizerOptions& options, int hidden_size, std::int64_t step);

// -cooldown's factor on that rate: 1, then falling linearly to reach 0 just after `last_step`.
double cooldown_factor_at(const OptimizerOptions& options, std::int64_t last_step,
                          std::int64_t step);

// A run that is extended after its cool-down began climbs back to the new schedule gradually, since
// a jump from a rate near zero would undo much of what it learned.
struct Rewarming {
  std::int64_t step = 0;  // the last before the extension
  double factor = 1;      // the cool-down's, at that step

  // The limit that it puts on the cool-down's factor.
  double limit_at(const OptimizerOptions& options, std::int64_t last_step, std::int64_t at) const;
};

DropoutRates dropout_rates_at(const LearningOptions& options, std::int64_t step);

// The share of the new weights in the moving average.
double average_weight_at(const LearningOptions& options, std::int64_t step);

}  // namespace onmt
