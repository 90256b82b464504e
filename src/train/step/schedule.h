// The learning rate and the other values that vary with the step.
#pragma once

#include <cstdint>

#include "onmt/nn/pass.h"
#include "onmt/train/options.h"

// What varies with the update's number, which counts from 1. None of it depends on -train_steps, so
// a run that is extended equals one that was longer from the start.
namespace onmt {

double learning_rate_at(const OptimizerOptions& options, int hidden_size, std::int64_t step);

DropoutRates dropout_rates_at(const LearningOptions& options, std::int64_t step);

// 0 where R-Drop is off.
float rdrop_alpha_at(const LearningOptions& options, std::int64_t step);

// The share of the new weights in the moving average.
double average_weight_at(const LearningOptions& options, std::int64_t step);

}  // namespace onmt
