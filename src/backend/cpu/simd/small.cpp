#include "backend/cpu/simd/small.h"

ONMT_SIMD_BEGIN
namespace {

// Some columns of a small product. `a` and `c` start at the first row that is still to do.
struct SmallProduct {
  LeftOperand a;
  const float* b;
  std::ptrdiff_t b_stride;
  float* c;
  std::ptrdiff_t c_stride;
  int depth;
  bool accumulate;
};

// Narrow strips are higher, to have enough independent sums.
constexpr int strip_rows(int vectors) {
  return vectors < kTileVectors ? 8 : kTileRows;
}

// With kHalf, the one vector has only kPadMultiple columns.
template <int kRows, int kVectors, bool kHalf>
HWY_NOINLINE void small_kernel(const SmallProduct& product) {
  constexpr int kWidth = kHalf ? kPadMultiple : kLanes;
  const auto [left, first_b, b_stride, c, c_stride, depth, accumulate] = product;
  Vec sums[kRows][kVectors];
  ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = zeros();
  }
  const float* a = left.data;
  const float* b = first_b;
  for (int k = depth; k > 0; --k, a += left.depth_step, b += b_stride) {
    Vec right[kVectors];
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes, kWidth);
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vec value = splat(a[i * left.row_step]);
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = hn::MulAdd(value, right[j], sums[i][j]);
      }
    }
  }
  float* out = c;
  ONMT_UNROLL for (int i = 0; i < kRows; ++i, out += c_stride) {
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      if (accumulate) sums[i][j] += load(out + j * kLanes, kWidth);
      store(sums[i][j], out + j * kLanes, kWidth);
    }
  }
}

template <int kVectors, bool kHalf, int kRows = strip_rows(kVectors)>
HWY_INLINE void pick_small_kernel(int rows, const SmallProduct& product) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return pick_small_kernel<kVectors, kHalf, kRows - 1>(rows, product);
  }
  small_kernel<kRows, kVectors, kHalf>(product);
}

// Does as many columns as it can, kVectors vectors at a time, and returns how many are left.
template <int kVectors, bool kHalf = false>
HWY_INLINE int multiply_columns(SmallProduct& product, int rows, int cols) {
  constexpr int kCols = kHalf ? kPadMultiple : kVectors * kLanes;
  constexpr int kRows = strip_rows(kVectors);
  for (; cols >= kCols; cols -= kCols, product.b += kCols, product.c += kCols) {
    SmallProduct strip = product;
    for (int left = rows; left > 0;) {
      // Two last strips of equal height keep more of the multipliers busy than a low one would.
      const int height = left <= kRows ? left : std::min(kRows, (left + 1) / 2);
      pick_small_kernel<kVectors, kHalf>(height, strip);
      strip.a.data += height * strip.a.row_step;
      strip.c += height * strip.c_stride;
      left -= height;
    }
  }
  return cols;
}

// Four values of every fourth row, as many as the vector holds.
template <typename Tag>
HWY_INLINE auto load_blocks(Tag tag, const float* const* rows, int col) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return hn::LoadU(tag, rows[0] + col);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, rows + hn::MaxLanes(half), col),
                       load_blocks(half, rows, col));
  }
}

}  // namespace

void multiply_small(const LeftOperand& a, const Matrix& b, const Matrix& c, bool accumulate) {
  SmallProduct product{a, b.row<float>(0), b.stride, c.row<float>(0), c.stride, b.rows, accumulate};
  int cols = multiply_columns<kTileVectors>(product, c.rows, c.cols);
  if constexpr (kTileVectors > 2) cols = multiply_columns<2>(product, c.rows, cols);
  cols = multiply_columns<1>(product, c.rows, cols);
  if constexpr (kLanes > kPadMultiple) multiply_columns<1, true>(product, c.rows, cols);
}

void transpose(const Matrix& from, float* to, std::ptrdiff_t to_stride) {
  const int cols = from.cols;
  for (int row = 0; row < from.rows; row += kLanes) {
    const float* rows[kLanes];
    ONMT_UNROLL for (int i = 0; i < kLanes; ++i) {
      rows[i] = from.row<float>(std::min(row + i, from.rows - 1));
    }
    for (int col = 0; col < cols; col += 4) {
      const Vec r0 = load_blocks(kFloats, rows, col);
      const Vec r1 = load_blocks(kFloats, rows + 1, col);
      const Vec r2 = load_blocks(kFloats, rows + 2, col);
      const Vec r3 = load_blocks(kFloats, rows + 3, col);
      const Vec low02 = hn::InterleaveLower(kFloats, r0, r2);
      const Vec low13 = hn::InterleaveLower(kFloats, r1, r3);
      const Vec high02 = hn::InterleaveUpper(kFloats, r0, r2);
      const Vec high13 = hn::InterleaveUpper(kFloats, r1, r3);
      float* out = to + col * to_stride + row;
      store(hn::InterleaveLower(kFloats, low02, low13), out);
      store(hn::InterleaveUpper(kFloats, low02, low13), out + to_stride);
      store(hn::InterleaveLower(kFloats, high02, high13), out + 2 * to_stride);
      store(hn::InterleaveUpper(kFloats, high02, high13), out + 3 * to_stride);
    }
  }
}

ONMT_SIMD_END
