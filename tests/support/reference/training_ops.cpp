// The losses and the optimisers, in double precision.
#include <algorithm>
#include <cmath>
#include <numeric>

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

// Adds `weight` times the gradient of KL(p | q) with respect to each side's logits.
void add_divergence_gradient(const Dense& p, const Dense& q, int row, int classes, double weight,
                             Dense& d_p, Dense& d_q) {
  const double p_normaliser = log_sum_exp(p, row, classes);
  const double q_normaliser = log_sum_exp(q, row, classes);
  const auto log_p = [&](int c) { return p(row, c) - p_normaliser; };
  const auto log_q = [&](int c) { return q(row, c) - q_normaliser; };
  double divergence = 0;
  for (int c = 0; c < classes; ++c) divergence += std::exp(log_p(c)) * (log_p(c) - log_q(c));
  for (int c = 0; c < classes; ++c) {
    d_p(row, c) += weight * std::exp(log_p(c)) * (log_p(c) - log_q(c) - divergence);
    d_q(row, c) += weight * (std::exp(log_q(c)) - std::exp(log_p(c)));
  }
}

// Updates the moments and turns `gradient` into Adam's direction.
void adam_direction(const UpdateArgs& args, const UpdatePlan& plan, Dense& gradient) {
  Dense first = load(as_row(args.first_moment));
  Dense second = load(as_row(args.second_moment));
  const double first_correction = 1 - std::pow(args.beta1, plan.updates);
  const double second_correction = 1 - std::pow(args.beta2, plan.updates);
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
  const Dense first = load(args.first);
  const Dense second = load(args.second);
  Dense d_first(first.rows, first.cols);
  Dense d_second = d_first;
  const double share = 0.5;
  for (int r = 0; r < first.rows; ++r) {
    if (args.targets[r] < 0) continue;
    row_loss(single, first, r, totals, d_first);
    row_loss(single, second, r, totals, d_second);
    add_divergence_gradient(second, first, r, args.classes, args.alpha * share, d_second, d_first);
    add_divergence_gradient(first, second, r, args.classes, args.alpha * share, d_first, d_second);
  }
  for (Dense* gradient : {&d_first, &d_second}) {
    for (double& d : gradient->values) d *= share * args.step->loss_weight * args.state->loss_scale;
  }
  store(d_first, args.first);
  store(d_second, args.second);
  add_share(totals, share, args.totals);
}

void ReferenceBackend::sum_squares(const SumSquaresArgs& args) {
  const double scale = args.state != nullptr ? args.state->loss_scale : 1;
  *args.sum = 0;
  for (const double value : load(as_row(args.values)).values) {
    *args.sum += value / scale * (value / scale);
  }
}

void ReferenceBackend::plan_update(const PlanUpdateArgs& args) {
  OptimizerState& state = *args.state;
  const double norm = std::sqrt(std::accumulate(args.squares, args.squares + args.count, 0.0));
  state.gradient_norm = static_cast<float>(norm);
  const bool dynamic_scale = args.scale_window > 0;
  if (!std::isfinite(state.gradient_norm)) {
    ++state.skipped_updates;
    ++state.skipped_streak;
    state.clean_streak = 0;
    if (dynamic_scale) state.loss_scale = std::max(1.0F, state.loss_scale / 2);
    *args.plan = {.skip = 1};
    return;
  }
  const double clip = args.max_norm > 0 ? std::min(1.0, args.max_norm / (norm + 1e-6)) : 1;
  ++state.applied_updates;
  *args.plan = {static_cast<float>(clip / state.loss_scale),
                static_cast<float>(1 / (1 - std::pow(args.beta1, state.applied_updates))),
                static_cast<float>(1 / (1 - std::pow(args.beta2, state.applied_updates))),
                state.applied_updates};
  state.skipped_streak = 0;
  ++state.clean_streak;
  if (dynamic_scale && state.clean_streak >= args.scale_window) {
    state.loss_scale = std::min(kMaxLossScale, state.loss_scale * 2);
    state.clean_streak = 0;
  }
}

void ReferenceBackend::update(const UpdateArgs& args) {
  UpdatePlan plan;
  if (args.plan != nullptr) {
    plan = *args.plan;
  } else {
    double squares = 0;
    sum_squares({args.gradient, args.state, &squares});
    plan_update(PlanUpdateArgs::of(args, &squares, &plan));
  }
  Dense gradient = load(as_row(args.gradient));
  if (!args.keep_gradient) zero(args.gradient.data, args.gradient.bytes());
  if (plan.skip != 0) return;
  for (double& g : gradient.values) g *= args.is_direction ? 1 : plan.gradient_factor;
  if (args.first_moment) adam_direction(args, plan, gradient);
  move_weights(args, gradient);
}

void ReferenceBackend::combine(const CombineArgs& args) {
  if (args.plan != nullptr && args.plan->skip != 0) return;
  double weight = args.a_weight;
  if (args.plan != nullptr) weight *= args.plan->gradient_factor;
  if (args.squares != nullptr) weight /= std::sqrt(*args.squares) + kNormEpsilon;
  Dense out = load(args.a);
  apply_dropout(args.dropout, out);
  const Dense b = load_or_zeros(args.b, out.rows, out.cols);
  for (std::size_t i = 0; i < out.values.size(); ++i) {
    out.values[i] = weight * out.values[i] + args.b_weight * b.values[i];
  }
  store(out, args.out);
}

void ReferenceBackend::adafactor(const AdafactorArgs& args) {
  if (args.plan->skip != 0) return;
  Dense g = load(args.gradient);
  for (double& value : g.values) value *= args.plan->gradient_factor;
  const double share = std::pow(args.plan->updates, double{kAdafactorDecayPower});
  std::vector<double> rows(args.row_squares, args.row_squares + g.rows);
  std::vector<double> cols(args.column_squares, args.column_squares + g.cols);
  for (double& row : rows) row *= 1 - share;
  for (double& col : cols) col *= 1 - share;
  for (int r = 0; r < g.rows; ++r) {
    for (int c = 0; c < g.cols; ++c) {
      rows[r] += share * g(r, c) * g(r, c) / args.logical_cols;
      cols[c] += share * g(r, c) * g(r, c) / args.logical_rows;
    }
  }
  constexpr double kEpsilon = kAdafactorEpsilon;
  const double mean = std::accumulate(rows.begin(), rows.end(), 0.0) / args.logical_rows;
  double squares = 0;
  for (int r = 0; r < g.rows; ++r) {
    for (int c = 0; c < g.cols; ++c) {
      g(r, c) /= std::sqrt((rows[r] + kEpsilon) / (mean + kEpsilon) * (cols[c] + kEpsilon));
      squares += g(r, c) * g(r, c);
    }
  }
  const double size = std::sqrt(squares / args.logical_rows / args.logical_cols);
  for (double& value : g.values) value /= std::max(size, 1.0);
  store(g, args.gradient);
  std::ranges::copy(rows, args.row_squares);
  std::ranges::copy(cols, args.column_squares);
}

}  // namespace onmt::reference
