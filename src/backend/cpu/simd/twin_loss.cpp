// The loss and gradient of two passes over one batch.
#include "backend/cpu/simd/ops.h"
#include "backend/cpu/simd/softmax.h"

// A row's two distributions stay in the cache from their exponentials to their gradients.
ONMT_SIMD_BEGIN
namespace {

// One run's side of a row. A lead is this run's logit minus the other's.
struct Twin {
  float* logits;
  float* exponentials;  // followed by zeros to the end of a vector
  float max = 0;
  float mass = 0;
  float per_mass = 0;
  float mean_lead = 0;

  void exponentiate(int classes) {
    max = row_max(logits, classes);
    mass = sum_exponentials(logits, classes, max, 1, exponentials);
    per_mass = 1 / mass;
  }

  // Adds half of the run's losses to `sums`.
  void summarise(const TwinLossArgs& args, const float* other, int target, LossTotals& sums) {
    constexpr float kShare = 0.5F;
    Vec logit_sum = zeros();
    Vec lead_sum = zeros();
    const auto add = [&](Vec own, Vec others, int col) HWY_ATTR {
      logit_sum += own;
      lead_sum = hn::MulAdd(load(exponentials + col), own - others, lead_sum);
    };
    int col = 0;
    for (; col + kLanes <= args.classes; col += kLanes) {
      add(load(logits + col), load(other + col), col);
    }
    if (const int left = args.classes - col; left > 0) {
      add(load_tail(logits + col, left, 0), load_tail(other + col, left, 0), col);
    }
    mean_lead = sum_of(lead_sum) / mass;
    const float loss = std::log(mass) + (max - logits[target]);
    const float mean_logit = sum_of(logit_sum) / static_cast<float>(args.classes);
    sums.smoothed_loss += (loss + args.smoothing * (logits[target] - mean_logit)) * kShare;
    sums.loss += loss * kShare;
    sums.correct += logits[target] >= max ? kShare : 0;
    sums.tokens += kShare;
  }
};

// The divergences' gradient for p's logits is p (lead - mean lead + 1) - q.
void write_twin_gradients(const TwinLossArgs& args, const Twin& one, const Twin& other,
                          int target) {
  const float weight = args.step->loss_weight * args.state->loss_scale / 2;
  const Vec floor = splat(weight * args.smoothing / static_cast<float>(args.classes));
  const Vec pull = splat(args.alpha / 2);
  const int cols = args.first.cols;
  for (int col = 0; col < args.classes; col += kLanes) {
    const Vec p = load(one.exponentials + col) * splat(weight * one.per_mass);
    const Vec q = load(other.exponentials + col) * splat(weight * other.per_mass);
    const Vec lead = load(one.logits + col, cols - col) - load(other.logits + col, cols - col);
    const Vec p_pull = hn::MulSub(p, splat(1 - one.mean_lead) + lead, q);
    const Vec q_pull = hn::MulSub(q, splat(1 - other.mean_lead) - lead, p);
    store(hn::MulAdd(pull, p_pull, p - floor), one.logits + col, cols - col);
    store(hn::MulAdd(pull, q_pull, q - floor), other.logits + col, cols - col);
  }
  for (float* gradient : {one.logits, other.logits}) {
    std::fill(gradient + args.classes, gradient + cols, 0.0F);
    gradient[target] -= weight * (1 - args.smoothing);
  }
}

void add_sums(const LossTotals& sums, LossTotals& totals) {
  totals = {totals.smoothed_loss + sums.smoothed_loss, totals.loss + sums.loss,
            totals.correct + sums.correct, totals.tokens + sums.tokens};
}

}  // namespace

void run(Context& context, const TwinLossArgs& args) {
  const int cols = args.first.cols;
  auto* row_sums = context.shared().take<LossTotals>(args.first.rows);
  const auto take_rows = [&](Range rows, Scratch& scratch) HWY_ATTR {
    const Matrix exponentials = scratch.matrix(2, round_up(cols, kLanes));
    for (int row = rows.first; row < rows.end; ++row) {
      row_sums[row] = {};
      const int target = args.targets[row];
      if (target < 0) {
        zero_rows(args.first, {row, row + 1});
        zero_rows(args.second, {row, row + 1});
        continue;
      }
      Twin one{args.first.row<float>(row), exponentials.row<float>(0)};
      Twin other{args.second.row<float>(row), exponentials.row<float>(1)};
      one.exponentiate(args.classes);
      other.exponentiate(args.classes);
      one.summarise(args, other.logits, target, row_sums[row]);
      other.summarise(args, one.logits, target, row_sums[row]);
      write_twin_gradients(args, one, other, target);
    }
  };
  context.for_ranges(args.first.rows, std::size_t{8} * cols, take_rows);
  LossTotals sums;
  for (int row = 0; row < args.first.rows; ++row) add_sums(row_sums[row], sums);
  if (std::isfinite(sums.smoothed_loss)) add_sums(sums, *args.totals);
}

ONMT_SIMD_END
