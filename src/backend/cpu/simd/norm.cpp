// The residual sum and layer or RMS norm, forward and backward.
#include "backend/cpu/simd/column_sums.h"
#include "backend/cpu/simd/dropout.h"
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

// A narrow row is too little work to hide its sums across lanes, so rows are normalised in groups.
constexpr int kGroupRows = 4;
constexpr hn::Full128<float> kPerRow;

// Writes the row's sum to `sum` and returns each lane's total.
HWY_INLINE Vec join_branch(const AddNormArgs& args, int row, KeptValues mask, float* sum) {
  const int cols = args.out.cols;
  const float* residual = args.residual.row<float>(row);
  const float* branch = optional_row(args.branch, row);
  const float* bias = optional_row(args.branch_bias);
  Vec total = zeros();
  for (int col = 0; col < cols; col += kLanes) {
    Vec value = load(residual + col, cols - col);
    if (branch != nullptr) {
      value += mask.apply(load(branch + col, cols - col) + load_optional(bias, col, cols), col);
    }
    store(value, sum + col, cols - col);
    total += value;
  }
  return total;
}

// A short group repeats its last row.
struct RowGroup {
  int rows[kGroupRows];
  float* sums[kGroupRows];
  Vec totals[kGroupRows];
};

HWY_INLINE void normalize_rows(const AddNormArgs& args, const RowGroup& group) {
  const int cols = args.out.cols;
  const int logical = args.logical_cols;
  const auto share = hn::Set(kPerRow, 1 / static_cast<float>(logical));
  float means[kGroupRows] = {};
  if (args.kind == NormKind::kLayer) hn::StoreU(four_sums(group.totals) * share, kPerRow, means);
  Vec mean[kGroupRows];
  Vec squares[kGroupRows];
  const float* sums[kGroupRows];
  float* outs[kGroupRows];
  ONMT_UNROLL for (int i = 0; i < kGroupRows; ++i) {
    mean[i] = splat(means[i]);
    squares[i] = zeros();
    sums[i] = group.sums[i];
    outs[i] = args.out.row<float>(group.rows[i]);
  }
  for (int col = 0; col < logical; col += kLanes) {
    ONMT_UNROLL for (int i = 0; i < kGroupRows; ++i) {
      const Vec centred =
          keep_first(load(sums[i] + col, cols - col) - mean[i], logical - col, zeros());
      squares[i] = hn::MulAdd(centred, centred, squares[i]);
    }
  }
  float inverses[kGroupRows];
  const auto variances = hn::MulAdd(four_sums(squares), share, hn::Set(kPerRow, args.epsilon));
  hn::StoreU(hn::Set(kPerRow, 1) / hn::Sqrt(variances), kPerRow, inverses);
  const float* gains = args.gain.row<float>(0);
  const float* biases = optional_row(args.bias);
  for (int col = 0; col < cols; col += kLanes) {
    const Vec gain = load(gains + col, cols - col);
    const Vec bias = load_optional(biases, col, cols);
    Vec normal[kGroupRows];
    ONMT_UNROLL for (int i = 0; i < kGroupRows; ++i) {
      normal[i] = (load(sums[i] + col, cols - col) - mean[i]) * splat(inverses[i]);
    }
    ONMT_UNROLL for (int i = 0; i < kGroupRows; ++i) {
      store(hn::MulAdd(normal[i], gain, bias), outs[i] + col, cols - col);
    }
  }
  for (int i = 0; args.statistics != nullptr && i < kGroupRows; ++i) {
    args.statistics[2 * std::ptrdiff_t{group.rows[i]}] = means[i];
    args.statistics[2 * std::ptrdiff_t{group.rows[i]} + 1] = inverses[i];
  }
}

// The rows of `sums` gather the gradients of the gain, the bias and the branch's bias.
HWY_INLINE void norm_row_backward(const AddNormBackwardArgs& args, int row, KeptValues mask,
                                  const Matrix& sums) {
  const int cols = args.d_out.cols;
  const int logical = args.logical_cols;
  const Vec mean = splat(args.statistics[2 * std::ptrdiff_t{row}]);
  const Vec inverse = splat(args.statistics[2 * std::ptrdiff_t{row} + 1]);
  const float* sum = args.sum.row<float>(row);
  const float* d_out = args.d_out.row<float>(row);
  const float* gain = args.gain.row<float>(0);
  float* d_gain = sums.row<float>(0);
  float* d_bias = sums.row<float>(1);
  float* d_branch_bias = sums.row<float>(2);
  Vec total = zeros();
  Vec projection = zeros();
  for (int col = 0; col < cols; col += kLanes) {
    const Vec normal = (load(sum + col, cols - col) - mean) * inverse;
    const Vec gradient = load(d_out + col, cols - col);
    const Vec d_normal = gradient * load(gain + col, cols - col);
    add_into(gradient * normal, d_gain + col);
    add_into(gradient, d_bias + col);
    total += d_normal;
    projection = hn::MulAdd(d_normal, normal, projection);
  }
  const float share = 1 / static_cast<float>(logical);
  const Vec shift = splat(args.kind == NormKind::kLayer ? sum_of(total) * share : 0);
  const Vec slope = splat(sum_of(projection) * share);
  const float* d_sum = optional_row(args.d_sum, row);
  float* d_residual = args.d_residual.row<float>(row);
  float* d_branch = args.d_branch ? args.d_branch.row<float>(row) : nullptr;
  for (int col = 0; col < cols; col += kLanes) {
    const Vec normal = (load(sum + col, cols - col) - mean) * inverse;
    const Vec d_normal = load(d_out + col, cols - col) * load(gain + col, cols - col);
    const Vec through_norm = hn::NegMulAdd(normal, slope, d_normal - shift) * inverse;
    const Vec gradient =
        keep_first(through_norm, logical - col, zeros()) + load_optional(d_sum, col, cols);
    store(gradient, d_residual + col, cols - col);
    const Vec dropped = mask.apply(gradient, col);
    if (d_branch != nullptr) store(dropped, d_branch + col, cols - col);
    add_into(dropped, d_branch_bias + col);
  }
}

}  // namespace

void run(Context& context, const AddNormArgs& args) {
  const int cols = args.out.cols;
  context.for_ranges(args.out.rows, cols, [&](Range rows, Scratch& scratch) HWY_ATTR {
    RowMask mask(args.branch ? args.dropout : Dropout{}, cols, scratch);
    const Matrix spare = scratch.matrix(kGroupRows, cols);
    for (int first = rows.first; first < rows.end; first += kGroupRows) {
      RowGroup group;
      for (int i = 0; i < kGroupRows; ++i) {
        const int row = std::min(first + i, rows.end - 1);
        group.rows[i] = row;
        group.sums[i] = args.sum ? args.sum.row<float>(row) : spare.row<float>(row - first);
        group.totals[i] = row < first + i
                              ? group.totals[i - 1]
                              : join_branch(args, row, mask.draw(row, cols), group.sums[i]);
      }
      normalize_rows(args, group);
    }
  });
}

void run(Context& context, const AddNormBackwardArgs& args) {
  const int cols = args.d_out.cols;
  const Dropout dropout = args.d_branch || args.d_branch_bias ? args.dropout : Dropout{};
  sum_over_rows(context, args.d_out, {args.d_gain, args.d_bias, args.d_branch_bias},
                [&](Range rows, const Matrix& sums, Scratch& scratch) HWY_ATTR {
                  RowMask mask(dropout, cols, scratch);
                  for (int row = rows.first; row < rows.end; ++row) {
                    norm_row_backward(args, row, mask.draw(row, cols), sums);
                  }
                });
}

ONMT_SIMD_END
