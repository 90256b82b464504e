#include "backend/cpu/simd/gemm.h"
#include "backend/cpu/simd/ops.h"
#include "backend/cpu/simd/softmax.h"

// The rows are taken a chunk at a time. First each task projects a few of them, turns their logits
// into gradients in place and carries those back to the hidden states. Then each task takes a few
// classes and adds the chunk's share to their weights' gradient, so no two tasks share a sum.
ONMT_SIMD_BEGIN
namespace {

constexpr int kLossRowsPerTask = 48;
constexpr int kClassesPerTask = 96;

struct RowLoss {
  float smoothed = 0;
  float plain = 0;
  bool correct = false;
};

float row_sum(const float* row, int count) {
  Vec even = zeros();
  Vec odd = zeros();
  int col = 0;
  for (; col + 2 * kLanes <= count; col += 2 * kLanes) {
    even += load(row + col);
    odd += load(row + col + kLanes);
  }
  for (; col < count; col += kLanes) even += load_tail(row + col, count - col, 0);
  return sum_of(even + odd);
}

// With `weight` (the gradient of the total with respect to this row's loss), leaves the gradient of
// the logits in their place.
RowLoss score_row(const OutputLossArgs& args, int target, const float* weight, float* logits) {
  const int classes = args.classes;
  const float max = row_max(logits, classes);
  const float mean = row_sum(logits, classes) / static_cast<float>(classes);
  const float chosen = logits[target];
  const float sum = sum_exponentials(logits, classes, max, 1, logits);
  const float plain = std::log(sum) + (max - chosen);
  if (weight != nullptr) {
    const Vec scale = splat(*weight / sum);
    const Vec floor = splat(*weight * args.smoothing / static_cast<float>(classes));
    for (int col = 0; col < classes; col += kLanes) {
      store(hn::MulSub(load(logits + col), scale, floor), logits + col);
    }
    std::fill(logits + classes, logits + args.weight.rows, 0.0F);
    logits[target] -= *weight * (1 - args.smoothing);
  }
  return {plain + args.smoothing * (chosen - mean), plain, chosen >= max};
}

void add_to_totals(const OutputLossArgs& args, const RowLoss* losses) {
  LossTotals sum;
  for (int row = 0; row < args.hidden.rows; ++row) {
    if (args.targets[row] < 0) continue;
    sum.smoothed_loss += losses[row].smoothed;
    sum.loss += losses[row].plain;
    sum.correct += losses[row].correct ? 1 : 0;
    sum.tokens += 1;
  }
  if (!std::isfinite(sum.smoothed_loss) || !std::isfinite(sum.loss)) return;
  args.totals->smoothed_loss += sum.smoothed_loss;
  args.totals->loss += sum.loss;
  args.totals->correct += sum.correct;
  args.totals->tokens += sum.tokens;
}

class OutputLayer {
 public:
  OutputLayer(Context& context, const OutputLossArgs& args)
      : context_(context),
        args_(args),
        forward_(pack(context, args.weight, true, true)),
        backward_(args.d_hidden ? pack(context, args.weight, false, true) : Panels{}),
        losses_(context.shared().take<RowLoss>(args.hidden.rows)) {}

  void run() {
    const int rows = args_.hidden.rows;
    const int chunk_rows = std::min(rows, kLossRowsPerTask * std::max(8, 2 * context_.threads()));
    // An odd number of cache lines per row spreads a column over all sets of the cache.
    const int stride = round_up(args_.weight.rows, 16) | 16;
    const Matrix logits =
        context_.shared().matrix(chunk_rows, stride).col_range(0, args_.weight.rows);
    Panels hidden{forward_.kind, chunk_rows, args_.hidden.cols};
    hidden.data = context_.shared().take(hidden.words());
    for (int first = 0; first < rows; first += chunk_rows) {
      const Matrix chunk = logits.row_range(0, std::min(chunk_rows, rows - first));
      hidden.depth = chunk.rows / values_per_word(hidden.kind);
      const int tasks =
          std::min(ceil_div(chunk.rows, kTileRows),
                   round_up(ceil_div(chunk.rows, kLossRowsPerTask), context_.threads()));
      context_.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
        const Range part = Range{0, chunk.rows}.part(task, tasks, kTileRows);
        score_rows(first + part.first, chunk.row_range(part.first, part.size()), scratch);
        if (!args_.d_weight) return;
        const int per_word = values_per_word(hidden.kind);
        pack_rows(args_.hidden.row_range(first, chunk.rows),
                  {part.first / per_word, part.end / per_word}, hidden);
      });
      if (args_.d_weight || args_.d_bias) add_weight_gradient(chunk, hidden);
    }
    if (args_.totals != nullptr) add_to_totals(args_, losses_);
  }

 private:
  void score_rows(int first, const Matrix& logits, Scratch& scratch) const {
    multiply(args_.hidden.row_range(first, logits.rows), forward_, {0, logits.cols},
             {logits, false, optional_row(args_.bias)}, scratch);
    const bool training = args_.step != nullptr;
    const float weight = training ? args_.step->loss_weight * args_.state->loss_scale : 0;
    for (int i = 0; i < logits.rows; ++i) {
      const int row = first + i;
      if (args_.targets[row] < 0) {
        losses_[row] = {};
        zero_rows(logits, {i, i + 1});
      } else {
        losses_[row] = score_row(args_, args_.targets[row], training ? &weight : nullptr,
                                 logits.row<float>(i));
      }
      if (args_.log_probs != nullptr) args_.log_probs[row] = 0 - losses_[row].plain;
    }
    if (args_.d_hidden) {
      multiply(logits, backward_, {0, backward_.cols},
               {args_.d_hidden.row_range(first, logits.rows)}, scratch);
    }
  }

  void add_weight_gradient(const Matrix& d_logits, const Panels& hidden) const {
    context_.run(
        ceil_div(d_logits.cols, kClassesPerTask), [&](int task, Scratch& scratch) HWY_ATTR {
          const int first = task * kClassesPerTask;
          const int count = std::min(kClassesPerTask, d_logits.cols - first);
          const Matrix part = d_logits.col_range(first, count);
          auto* d_bias = static_cast<float*>(args_.d_bias.col_range(first, count).data);
          if (args_.d_weight) {
            const TransposedMultiplier multiplier(count, scratch);
            multiplier(part, hidden, {args_.d_weight.row_range(first, count), true}, d_bias);
          } else {
            for (int row = 0; row < part.rows; ++row) add_row(part.row<float>(row), d_bias, count);
          }
        });
  }

  Context& context_;
  const OutputLossArgs& args_;
  Panels forward_;
  Panels backward_;
  RowLoss* losses_;
};

}  // namespace

void run(Context& context, const OutputLossArgs& args) {
  OutputLayer(context, args).run();
}

ONMT_SIMD_END
