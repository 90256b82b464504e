// Arguments of the loss and of the optimiser step.
#pragma once

#include <cstdint>

#include "onmt/backend/dropout.h"
#include "onmt/backend/matrix.h"

// Arguments of the loss and the optimiser. The conventions are those of layer_ops.h.
namespace onmt {

// Running sums over target tokens, in device memory until a report reads them.
struct LossTotals {
  double smoothed_loss = 0;
  double loss = 0;     // without label smoothing
  double correct = 0;  // tokens whose logit no other exceeds
  double tokens = 0;
};

// What the optimiser decides on the device, so that the host never has to wait for it.
struct OptimizerState {
  float loss_scale = 1;
  float gradient_norm = 0;            // of the last update, unscaled, before clipping
  std::uint32_t applied_updates = 0;  // Adam's t
  std::uint32_t clean_streak = 0;     // updates since the loss scale last changed
  std::uint32_t skipped_updates = 0;
  std::uint32_t skipped_streak = 0;  // skipped since the last applied update
};

// The output layer fused with its loss and gradient. Logits (hidden * weight^T + bias) exist only
// a chunk of rows at a time. Per row, with e = smoothing and V = classes:
//   smoothed loss = (1 - e) * -log p[target] + e / V * sum over j < V of -log p[j].
// Gradients are those of the summed smoothed loss times step->loss_weight * state->loss_scale.
struct OutputLossArgs {
  Matrix hidden;
  Matrix weight;  // [padded classes, hidden.cols]; a weight in GemmArgs's sense
  Matrix bias;    // optional
  int classes = 0;
  const std::int32_t* targets = nullptr;  // [rows]; negative for rows that do not count
  float smoothing = 0;
  float* log_probs = nullptr;    // optional [rows]: log p[target], or 0
  LossTotals* totals = nullptr;  // optional, added to unless this call's loss is not finite
  // Scoring leaves all of the following absent.
  const StepInputs* step = nullptr;
  const OptimizerState* state = nullptr;
  Matrix d_hidden;
  Matrix d_weight, d_bias;
};

// R-Drop (Liang et al. 2021): the loss of two runs of one batch, under different dropout masks.
// With p and q a row's two distributions and the smoothed loss of OutputLossArgs, the row's loss is
//   (smoothed loss of p + smoothed loss of q) / 2 + alpha / 4 * (KL(p | q) + KL(q | p)).
// The totals gain the mean of the two runs, without the divergences.
struct TwinLossArgs {
  // Logits, bias included. Each is overwritten by its gradient, weighted as in OutputLossArgs,
  // which is zero in padding columns and in rows that do not count.
  Matrix first, second;
  int classes = 0;
  const std::int32_t* targets = nullptr;
  float smoothing = 0;
  float alpha = 0;
  LossTotals* totals = nullptr;  // added to unless this call's loss is not finite
  const StepInputs* step = nullptr;
  const OptimizerState* state = nullptr;
};

// What Backend::plan_update decided about an update, in device memory.
struct UpdatePlan {
  float gradient_factor = 0;    // undoes the loss scale, and clips
  float first_correction = 0;   // 1 / (1 - beta1^updates)
  float second_correction = 0;  // 1 / (1 - beta2^updates)
  std::uint32_t updates = 0;    // applied so far, this one included
  std::uint32_t skip = 0;       // the gradient is not finite; the other fields are then zero
};

// One optimiser step over flat buffers of equal size.
//  1. g = gradient / state->loss_scale; state->gradient_norm = |g|.
//  2. If that is not finite the update is skipped: the two skip counters grow, clean_streak
//     restarts and a dynamic scale halves, to no less than 1. Otherwise:
//     - g *= min(1, max_norm / (|g| + 1e-6)) when max_norm > 0; applied_updates grows;
//     - master *= 1 - rate * weight_decay; master -= rate * g (SGD), or rate * m' / (sqrt(v') +
//       epsilon) with bias-corrected moments m' and v' (Adam);
//     - average += step->average_weight * (master - average); compute = master;
//     - skipped_streak restarts and clean_streak grows; a dynamic scale doubles, to no more than
//       kMaxLossScale, when clean_streak reaches scale_window, which restarts it.
//  3. Either way the gradient becomes zero.
struct UpdateArgs {
  Span master, gradient;             // fp32
  Span first_moment, second_moment;  // fp32; absent for SGD
  Span average;                      // optional, fp32
  Span compute;                      // optional 16-bit copy of `master`
  float beta1 = 0;
  float beta2 = 0;
  float epsilon = 0;
  float weight_decay = 0;
  float max_norm = 0;
  std::uint32_t scale_window = 0;  // 0 keeps the loss scale fixed
  const StepInputs* step = nullptr;
  OptimizerState* state = nullptr;
  // Optional. With it, Backend::plan_update has already taken the norm and changed `state`, so one
  // update may consist of several calls, each over a part of the buffers.
  const UpdatePlan* plan = nullptr;
  // `gradient` holds the direction of the step, which is neither unscaled nor clipped.
  bool is_direction = false;
  bool keep_gradient = false;  // leaves out 3
};

inline constexpr float kMaxLossScale = 16777216.0F;

// *sum = the sum of (value / state->loss_scale)^2.
struct SumSquaresArgs {
  Span values;                            // fp32
  const OptimizerState* state = nullptr;  // without it, the scale is 1
  double* sum = nullptr;
};

// The decisions of UpdateArgs, for a gradient whose squared norm is the sum of `squares`. It
// changes `state` and writes `plan`.
struct PlanUpdateArgs {
  const double* squares = nullptr;
  int count = 1;
  float beta1 = 0;
  float beta2 = 0;
  float max_norm = 0;
  std::uint32_t scale_window = 0;
  OptimizerState* state = nullptr;
  UpdatePlan* plan = nullptr;

  static PlanUpdateArgs of(const UpdateArgs& update, const double* squares, UpdatePlan* plan) {
    return {squares,      1,   update.beta1, update.beta2, update.max_norm, update.scale_window,
            update.state, plan};
  }
};

// out = a_weight * dropout(a) + b_weight * b. Each matrix is fp32 or has the back end's dtype, and
// `out` may be the same memory as either input.
struct CombineArgs {
  Matrix a;
  float a_weight = 1;
  Matrix b;  // optional
  float b_weight = 1;
  Matrix out;
  Dropout dropout;
  // Optional: `a` is a gradient, so its weight includes plan->gradient_factor, and nothing is
  // written if the update is skipped.
  const UpdatePlan* plan = nullptr;
  // Optional: the weight of `a` is divided by sqrt(*squares) + kNormEpsilon.
  const double* squares = nullptr;
};

inline constexpr float kNormEpsilon = 1e-7F;

// Replaces one tensor's gradient by Adafactor's direction (Shazeer and Stern 2018), unless the
// update is skipped. With g = gradient * plan->gradient_factor, d = 1 - plan->updates^-0.8 and
// e = kAdafactorEpsilon:
//   row[i] = d * row[i] + (1 - d) * mean over j of g[i][j]^2, and column[j] likewise over i;
//   u[i][j] = g[i][j] / sqrt((row[i] + e) / (mean of row + e) * (column[j] + e));
//   gradient = u / max(1, root mean square of u).
// Means are over the logical sizes. A vector is a matrix of one row.
struct AdafactorArgs {
  Matrix gradient;  // fp32
  int logical_rows = 0;
  int logical_cols = 0;
  float* row_squares = nullptr;     // [gradient.rows]
  float* column_squares = nullptr;  // [gradient.cols], 16-byte aligned
  const UpdatePlan* plan = nullptr;
};

inline constexpr float kAdafactorEpsilon = 1e-30F;
inline constexpr float kAdafactorDecayPower = -0.8F;

}  // namespace onmt
