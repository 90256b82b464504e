// The learning rate and the other values that vary with the step.
#include "train/step/schedule.h"

#include <algorithm>
#include <bit>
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
    case DecayMethod::kConstant:
      return options.learning_rate * std::min(s / warmup, 1.0);
    default:
      return options.learning_rate * stair;
  }
}

double cooldown_factor_at(const OptimizerOptions& options, std::int64_t last_step,
                          std::int64_t step) {
  if (options.cooldown == 0 || last_step == 0) return 1;
  const auto last = static_cast<double>(last_step);
  double start = std::round(last * (1 - options.cooldown));
  if (options.decay_method != DecayMethod::kNone) {
    if (last_step <= options.warmup_steps) return 1;
    start = std::max<double>(start, options.warmup_steps);
  }
  return std::clamp((last + 1 - static_cast<double>(step)) / (last + 1 - start), 0.0, 1.0);
}

double Rewarming::limit_at(const OptimizerOptions& options, std::int64_t last_step,
                           std::int64_t at) const {
  // As long as the warm-up, but at most a quarter of the extension.
  std::int64_t length = options.warmup_steps;
  if (last_step > 0) length = std::min(length, (last_step - step) / 4);
  return factor +
         static_cast<double>(at - step) / static_cast<double>(std::max<std::int64_t>(length, 1));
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

double average_weight_at(const LearningOptions& options, std::int64_t step) {
  if (options.average_decay == 0 || (step - 1) % std::max(options.average_every, 1) != 0) return 0;
  if (step == 1) return 1;
  const double weight = std::max(options.average_decay, 9.0 / static_cast<double>(step + 10));
  if (options.average_every > 0) return weight;
  // Up to 8 updates are added as one, while the average still spans 32 such additions.
  const auto stride =
      std::bit_floor(static_cast<unsigned>(std::clamp(1 / (32 * weight), 1.0, 8.0)));
  if (stride == 1) return weight;
  return step % stride == 0 ? 1 - std::pow(1 - weight, stride) : 0;
}

}  // namespace onmt
