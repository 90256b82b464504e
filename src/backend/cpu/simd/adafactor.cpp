// Adafactor's direction for one tensor.
#include <numeric>

#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

// Three passes over the gradient: the statistics, the direction's size, and the direction.
class AdafactorDirection {
 public:
  AdafactorDirection(Context& context, const AdafactorArgs& args)
      : context_(context),
        args_(args),
        rows_(args.gradient.rows),
        cols_(args.gradient.cols),
        share_(std::pow(static_cast<float>(args.plan->updates), kAdafactorDecayPower)),
        column_factors_(context.shared().take(cols_)) {}

  void run() {
    update_statistics();
    row_mean_ =
        std::accumulate(args_.row_squares, args_.row_squares + rows_, 0.0) / args_.logical_rows +
        kAdafactorEpsilon;
    const auto clip = static_cast<float>(1 / std::sqrt(std::max(mean_square(), 1.0)));
    context_.for_ranges(rows_, cols_, [&](Range rows, Scratch& /*scratch*/) HWY_ATTR {
      for (int row = rows.first; row < rows.end; ++row) {
        float* values = args_.gradient.row<float>(row);
        const Vec factor = splat(row_factor(row) * clip);
        for (int col = 0; col < cols_; col += kLanes) {
          store(by_column(values, col) * factor, values + col, cols_ - col);
        }
      }
    });
  }

 private:
  void blend(float& statistic, float fresh) const {
    statistic = (1 - share_) * statistic + share_ * fresh;
  }
  float row_factor(int row) const {
    return static_cast<float>(std::sqrt(row_mean_ / (args_.row_squares[row] + kAdafactorEpsilon)));
  }
  HWY_INLINE Vec by_column(const float* values, int col) const {
    return load(values + col, cols_ - col) * load(column_factors_ + col, cols_ - col);
  }

  void update_statistics() {
    const float factor = args_.plan->gradient_factor;
    const int tasks = context_.task_count(rows_, cols_);
    const Matrix column_sums = context_.shared().matrix(tasks, cols_);
    context_.run(tasks, [&](int task, Scratch& /*scratch*/) HWY_ATTR {
      zero_rows(column_sums, {task, task + 1});
      const Range rows = Range{0, rows_}.part(task, tasks);
      for (int row = rows.first; row < rows.end; ++row) {
        Vec sum = zeros();
        for (int col = 0; col < cols_; col += kLanes) {
          const Vec value = load(args_.gradient.row<float>(row) + col, cols_ - col) * splat(factor);
          sum = hn::MulAdd(value, value, sum);
          add_into(value * value, column_sums.row<float>(task) + col, cols_ - col);
        }
        blend(args_.row_squares[row], sum_of(sum) / static_cast<float>(args_.logical_cols));
      }
    });
    float* sums = column_sums.row<float>(0);
    for (int task = 1; task < tasks; ++task) add_row(column_sums.row<float>(task), sums, cols_);
    for (int col = 0; col < cols_; ++col) {
      blend(args_.column_squares[col], sums[col] / static_cast<float>(args_.logical_rows));
      column_factors_[col] = factor / std::sqrt(args_.column_squares[col] + kAdafactorEpsilon);
    }
  }

  // The mean square of the direction before clipping.
  double mean_square() const {
    float* row_sums = context_.shared().take(rows_);
    context_.for_ranges(rows_, cols_, [&](Range rows, Scratch& /*scratch*/) HWY_ATTR {
      for (int row = rows.first; row < rows.end; ++row) {
        const Vec factor = splat(row_factor(row));
        Vec sum = zeros();
        for (int col = 0; col < cols_; col += kLanes) {
          const Vec value = by_column(args_.gradient.row<float>(row), col) * factor;
          sum = hn::MulAdd(value, value, sum);
        }
        row_sums[row] = sum_of(sum);
      }
    });
    return std::accumulate(row_sums, row_sums + rows_, 0.0) / args_.logical_rows /
           args_.logical_cols;
  }

  Context& context_;
  const AdafactorArgs& args_;
  int rows_;
  int cols_;
  float share_;            // of this gradient in the statistics
  float* column_factors_;  // the gradient factor / sqrt(column + e)
  double row_mean_ = 0;
};

}  // namespace

void run(Context& context, const AdafactorArgs& args) {
  if (args.plan->skip == 0) AdafactorDirection(context, args).run();
}

ONMT_SIMD_END
