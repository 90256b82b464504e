// The learning rate and the other values that vary with the step.
#include "train/step/schedule.h"

#include <algorithm>
#include <cmath>

namespace onmt {

double learning_rate_at(const OptimizerOptions& options, int hidden_size, std::int64_t step) {
  const auto s = static_cast<double>(step);
  const double warmup = std::max(options.warmup_steps, 1);
  const std::int64_t drops =
      std::max<std::int64_t>(step - options.start_decay_steps + options.decay_steps, 0) /
      options.decay_steps;
  const double stair = std::pow(options.learning_rate_decay, static_cast<double>(drops));
  const double peak_one = std::min(s / warmup, std::sqrt(warmup / s));
  const double noam = peak_one / std::sqrt(warmup * hidden_size);
  switch (options.decay_method) {
    case DecayMethod::kNoam:
      return options.learning_rate * noam;
    case DecayMethod::kNoamWd:
      return options.learning_rate * noam * stair;
    case DecayMethod::kRsqrt:
      return options.learning_rate / std::sqrt(std::max(s, warmup));
    case DecayMethod::kInverseSqrt:
      return options.learning_rate * peak_one;
    default:
      return options.learning_rate * stair;
  }
}

DropoutRates dropout_rates_at(const LearningOptions& options, std::int64_t step) {
  std::size_t stage = 0;
  while (stage + 1 < options.dropout_steps.size() && step > options.dropout_steps[stage + 1]) {
    ++stage;
  }
  const auto rate = [&](const std::vector<double>& rates) {
    return static_cast<float>(rates[std::min(stage, rates.size() - 1)]);
  };
  return {.residual = rate(options.dropout),
          .attention = rate(options.attention_dropout),
          .activation = rate(options.activation_dropout.empty() ? options.dropout
                                                                : options.activation_dropout)};
}

float rdrop_alpha_at(const LearningOptions& options, std::int64_t step) {
  return step > options.rdrop_start_step ? static_cast<float>(options.rdrop_alpha) : 0;
}

double average_weight_at(const LearningOptions& options, std::int64_t step) {
  if (options.average_decay == 0 || (step - 1) % options.average_every != 0) return 0;
  if (step == 1) return 1;
  return std::max(options.average_decay, 9.0 / static_cast<double>(step + 10));
}

}  // namespace onmt
