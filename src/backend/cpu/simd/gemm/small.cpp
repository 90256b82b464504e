// GEMMs and transposes of matrices that fit the cache unpacked.
#include "backend/cpu/simd/gemm/small.h"

ONMT_SIMD_BEGIN
namespace {

// What all strips of a small GEMM have in common. Nothing here is copied as a whole: a wide load
// of fields that were just stored one by one waits for every earlier store, and those of a result
// often miss the cache.
struct SmallProduct {
  const LeftOperand& a;
  const Matrix& b;
  const Matrix& c;
  bool accumulate;
};

// Narrow strips are higher, to have enough independent sums.
constexpr int strip_rows(int vectors) {
  return vectors < kTileVectors ? 8 : kTileRows;
}

// With kHalf, the one vector has only kPadMultiple columns.
template <int kRows, int kVectors, bool kHalf>
HWY_NOINLINE void small_kernel(const SmallProduct& product, int row, int col) {
  constexpr int kWidth = kHalf ? kPadMultiple : kLanes;
  const std::ptrdiff_t row_step = product.a.row_step;
  const std::ptrdiff_t depth_step = product.a.depth_step;
  const std::ptrdiff_t b_stride = product.b.stride;
  const std::ptrdiff_t c_stride = product.c.stride;
  const bool accumulate = product.accumulate;
  Vec sums[kRows][kVectors];
  ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] = zeros();
  }
  const float* a = product.a.data + row * row_step;
  const float* b = product.b.row<float>(0) + col;
  for (int k = product.b.rows; k > 0; --k, a += depth_step, b += b_stride) {
    Vec right[kVectors];
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes, kWidth);
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vec value = splat(a[i * row_step]);
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = hn::MulAdd(value, right[j], sums[i][j]);
      }
    }
  }
  float* out = product.c.row<float>(row) + col;
  ONMT_UNROLL for (int i = 0; i < kRows; ++i, out += c_stride) {
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      if (accumulate) sums[i][j] += load(out + j * kLanes, kWidth);
      store(sums[i][j], out + j * kLanes, kWidth);
    }
  }
}

template <int kVectors, bool kHalf, int kRows = strip_rows(kVectors)>
HWY_INLINE void pick_small_kernel(const SmallProduct& product, Range rows, int col) {
  if constexpr (kRows > 1) {
    if (rows.size() < kRows)
      return pick_small_kernel<kVectors, kHalf, kRows - 1>(product, rows, col);
  }
  small_kernel<kRows, kVectors, kHalf>(product, rows.first, col);
}

// Does the columns from `col` on, kVectors vectors at a time, and returns the first that is left.
template <int kVectors, bool kHalf = false>
HWY_INLINE int multiply_columns(const SmallProduct& product, int col) {
  constexpr int kCols = kHalf ? kPadMultiple : kVectors * kLanes;
  constexpr int kRows = strip_rows(kVectors);
  for (; col + kCols <= product.c.cols; col += kCols) {
    for (int row = 0; row < product.c.rows;) {
      // The last rows go in two equal strips, since a strip of few rows leaves FMA units idle.
      const int left = product.c.rows - row;
      const int height = left <= kRows ? left : std::min(kRows, (left + 1) / 2);
      pick_small_kernel<kVectors, kHalf>(product, {row, row + height}, col);
      row += height;
    }
  }
  return col;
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
  const SmallProduct product{a, b, c, accumulate};
  int col = multiply_columns<kTileVectors>(product, 0);
  if constexpr (kTileVectors > 2) col = multiply_columns<2>(product, col);
  col = multiply_columns<1>(product, col);
  if constexpr (kLanes > kPadMultiple) multiply_columns<1, true>(product, col);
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
