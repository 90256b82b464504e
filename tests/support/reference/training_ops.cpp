#include <algorithm>
#include <cmath>

#include "support/reference/dense.h"
#include "support/reference/reference_backend.h"

namespace onmt::reference {
namespace {

// Adds one row to `totals`, writes its unscaled gradient and returns log p[target].
double row_loss(const OutputLossArgs& args, const Dense& logits, int row, LossTotals& totals,
                Dense& d_logits) {
  const int target = args.targets[row];
  const double normaliser = log_sum_exp(logits, row, args.classes);
  bool best = true;
  for (int c = 0; c < args.classes; ++c) {
    const double wanted =
        double{args.smoothing} / args.classes + (c == target ? 1.0 - args.smoothing : 0);
    totals.smoothed_loss -= wanted * (logits(row, c) - normaliser);
    d_logits(row, c) = std::exp(logits(row, c) - normaliser) - wanted;
    best = best && logits(row, c) <= logits(row, target);
  }
  totals.loss -= logits(row, target) - normaliser;
  totals.correct += best ? 1 : 0;
  totals.tokens += 1;
  return logits(row, target) - normaliser;
}

void add_share(const LossTotals& sums, double share, LossTotals* totals) {
  if (totals == nullptr || !std::isfinite(sums.smoothed_loss)) return;
  totals->smoothed_loss += share * sums.smoothed_loss;
  totals->loss += share * sums.loss;
  totals->correct += share * sums.correct;
  totals->tokens += share * sums.tokens;
}

// Adds `weight` times the gradient of KL(p | q) + KL(q | p) with respect to p's logits.
void add_divergence_gradient(const Dense& p, const Dense& q, int row, int classes, double weight,
                             Dense& gradient) {
  const double p_normaliser = log_sum_exp(p, row, classes);
  const double q_normaliser = log_sum_exp(q, row, classes);
  const auto log_p = [&](int c) { return p(row, c) - p_normaliser; };
  const auto log_q = [&](int c) { return q(row, c) - q_normaliser; };
  double divergence = 0;
  for (int c = 0; c < classes; ++c) divergence += std::exp(log_p(c)) * (log_p(c) - log_q(c));
  for (int c = 0; c < classes; ++c) {
    gradient(row, c) +=
        weight * (std::exp(log_p(c)) * (log_p(c) - log_q(c) - divergence + 1) - std::exp(log_q(c)));
  }
}

// Updates the moments and turns `gradient` into Adam's direction.
void adam_direction(const UpdateArgs& args, Dense& gradient) {
  Dense first = load(as_row(args.first_moment));
  Dense second = load(as_row(args.second_moment));
  const double first_correction = 1 - std::pow(args.beta1, args.state->applied_updates);
  const double second_correction = 1 - std::pow(args.beta2, args.state->applied_updates);
  for (int i = 0; i < gradient.cols; ++i) {
    const double g = gradient(0, i);
    first(0, i) = args.beta1 * first(0, i) + (1.0 - args.beta1) * g;
    second(0, i) = args.beta2 * second(0, i) + (1.0 - args.beta2) * g * g;
    gradient(0, i) = first(0, i) / first_correction /
                     (std::sqrt(second(0, i) / second_correction) + args.epsilon);
  }
  store(first, as_row(args.first_moment));
  store(second, as_row(args.second_moment));
}

void move_weights(const UpdateArgs& args, const Dense& direction) {
  const double rate = args.step->learning_rate;
  Dense master = load(as_row(args.master));
  Dense average = load_or_zeros(as_row(args.average), 1, master.cols);
  for (int i = 0; i < master.cols; ++i) {
    master(0, i) = master(0, i) * (1 - rate * args.weight_decay) - rate * direction(0, i);
    average(0, i) += args.step->average_weight * (master(0, i) - average(0, i));
  }
  store(master, as_row(args.master));
  store(average, as_row(args.average));
  store(master, as_row(args.compute));
}

}  // namespace

void ReferenceBackend::output_loss(const OutputLossArgs& args) {
  const Dense hidden = load(args.hidden);
  const Dense weight = load(args.weight);
  Dense logits = row_products(hidden, weight);
  add_to_rows(args.bias, logits);
  Dense d_logits(logits.rows, logits.cols);
  LossTotals totals;
  for (int r = 0; r < logits.rows; ++r) {
    const double log_prob = args.targets[r] < 0 ? 0 : row_loss(args, logits, r, totals, d_logits);
    if (args.log_probs != nullptr) args.log_probs[r] = static_cast<float>(log_prob);
  }
  add_share(totals, 1, args.totals);
  if (args.step == nullptr) return;
  for (double& d : d_logits.values) d *= double{args.step->loss_weight} * args.state->loss_scale;
  store(row_products(d_logits, transposed(weight)), args.d_hidden);
  add_to(row_products(transposed(d_logits), transposed(hidden)), args.d_weight);
  add_to(column_sums(d_logits), args.d_bias);
}

void ReferenceBackend::twin_loss(const TwinLossArgs& args) {
  const OutputLossArgs single{
      .classes = args.classes, .targets = args.targets, .smoothing = args.smoothing};
  LossTotals totals;
  const auto write_gradient = [&](const Dense& own, const Dense& other, const Matrix& target) {
    Dense gradient(own.rows, own.cols);
    for (int r = 0; r < own.rows; ++r) {
      if (args.targets[r] < 0) continue;
      row_loss(single, own, r, totals, gradient);
      add_divergence_gradient(own, other, r, args.classes, args.alpha / 2, gradient);
    }
    for (double& d : gradient.values) d *= 0.5 * args.step->loss_weight * args.state->loss_scale;
    store(gradient, target);
  };
  const Dense first = load(args.first);
  const Dense second = load(args.second);
  write_gradient(first, second, args.first);
  write_gradient(second, first, args.second);
  add_share(totals, 0.5, args.totals);
}

void ReferenceBackend::update(const UpdateArgs& args) {
  OptimizerState& state = *args.state;
  Dense gradient = load(as_row(args.gradient));
  zero(args.gradient.data, args.gradient.bytes());
  double squares = 0;
  for (double& g : gradient.values) {
    g /= state.loss_scale;
    squares += g * g;
  }
  const double norm = std::sqrt(squares);
  state.gradient_norm = static_cast<float>(norm);
  const bool dynamic_scale = args.scale_window > 0;
  if (!std::isfinite(state.gradient_norm)) {
    ++state.skipped_updates;
    ++state.skipped_streak;
    state.clean_streak = 0;
    if (dynamic_scale) state.loss_scale = std::max(1.0F, state.loss_scale / 2);
    return;
  }
  if (args.max_norm > 0) {
    for (double& g : gradient.values) g *= std::min(1.0, args.max_norm / (norm + 1e-6));
  }
  ++state.applied_updates;
  if (args.first_moment) adam_direction(args, gradient);
  move_weights(args, gradient);
  state.skipped_streak = 0;
  ++state.clean_streak;
  if (dynamic_scale && state.clean_streak >= args.scale_window) {
    state.loss_scale = std::min(kMaxLossScale, state.loss_scale * 2);
    state.clean_streak = 0;
  }
}

}  // namespace onmt::reference
