#include "backend/cpu/simd/tile.h"

ONMT_SIMD_BEGIN
namespace {

template <WordKind kKind>
HWY_INLINE Vec multiply_add(Vec a, Vec b, Vec sum) {
  if constexpr (kKind == WordKind::kFp32) return hn::MulAdd(a, b, sum);
#if HWY_TARGET == HWY_AVX3
  // Highway 1.0 has no operation for it, and the intrinsic would need a target of its own.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  // The same from ordinary instructions, with which any processor can test the bf16 path.
  const Vec high = hn::BitCast(kFloats, hn::Set(kWords, 0xFFFF0000U));
  const Vec a_low = hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, a)));
  const Vec b_low = hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, b)));
  return hn::MulAdd(a_low, b_low, hn::MulAdd(a & high, b & high, sum));
#endif
}

template <WordKind kKind, int kRows, int kVectors>
void tile_kernel(const Tile& tile) {
  const int last = tile.cols - (kVectors - 1) * kLanes;
  const auto width = [last](int vector) { return vector == kVectors - 1 ? last : kLanes; };
  Vec sums[kRows][kVectors];
  const float* a[kRows];
  ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
    a[i] = tile.a.data + i * tile.a.row_step;
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = load_optional(tile.bias, j * kLanes, tile.cols);
    }
    __builtin_prefetch(tile.c + i * tile.c_stride, 1);
    __builtin_prefetch(tile.c + i * tile.c_stride + tile.cols - 1, 1);
  }
  const float* b = tile.b;
  const char* upcoming =
      tile.upcoming == nullptr ? reinterpret_cast<const char*>(b) : tile.upcoming;
  const std::ptrdiff_t end = tile.depth * tile.a.depth_step;
  for (std::ptrdiff_t k = 0; k != end; k += tile.a.depth_step) {
    Vec right[kVectors];
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes, width(j));
    __builtin_prefetch(upcoming, 0, 2);
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vec left = splat(a[i][k]);
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = multiply_add<kKind>(left, right[j], sums[i][j]);
      }
    }
    b += tile.b_stride;
    upcoming += tile.upcoming_step;
  }
  float* c = tile.c;
  const std::ptrdiff_t c_stride = tile.c_stride;
  const bool accumulate = tile.accumulate;
  ONMT_UNROLL for (int i = 0; i < kRows; ++i, c += c_stride) {
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      if (accumulate) sums[i][j] += load(c + j * kLanes, width(j));
      store(sums[i][j], c + j * kLanes, width(j));
    }
  }
}

template <WordKind kKind, int kRows = kTileRows, int kVectors = kTileVectors>
HWY_INLINE void pick_tile_kernel(int rows, const Tile& tile) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return pick_tile_kernel<kKind, kRows - 1, kVectors>(rows, tile);
  }
  if constexpr (kVectors > 1) {
    if (tile.cols <= (kVectors - 1) * kLanes) {
      return pick_tile_kernel<kKind, kRows, kVectors - 1>(kRows, tile);
    }
  }
  tile_kernel<kKind, kRows, kVectors>(tile);
}

// Vectors of at most 8 lanes, seen as blocks of 4.
constexpr hn::CappedTag<float, kPadMultiple> kNarrow;
constexpr int kNarrowLanes = std::min(kLanes, kPadMultiple);

// Four values of `rows[0]`, then four of `rows[4]` if the vector has room.
template <typename Tag>
HWY_INLINE auto load_blocks(Tag tag, const float* const* rows, int col) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return hn::LoadU(tag, rows[0] + col);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, hn::LoadU(half, rows[4] + col), hn::LoadU(half, rows[0] + col));
  }
}

}  // namespace

void multiply_tile(WordKind kind, int rows, const Tile& tile) {
  if (kind == WordKind::kFp32) {
    pick_tile_kernel<WordKind::kFp32>(rows, tile);
  } else {
    pick_tile_kernel<WordKind::kBf16>(rows, tile);
  }
}

void multiply_small(const LeftOperand& a, const Matrix& b, const Matrix& c, bool accumulate) {
  Tile tile{.a = a,
            .b_stride = b.stride,
            .c_stride = c.stride,
            .depth = b.rows,
            .accumulate = accumulate};
  // Strips of equal height keep more of the multipliers busy than a low one at the end would.
  for (int row = 0, strips = ceil_div(c.rows, kTileRows); strips > 0; --strips) {
    const int rows = ceil_div(c.rows - row, strips);
    tile.a.data = a.data + row * a.row_step;
    for (int col = 0; col < c.cols; col += kTileCols) {
      tile.b = b.row<float>(0) + col;
      tile.c = c.row<float>(row) + col;
      tile.cols = std::min(kTileCols, c.cols - col);
      multiply_tile(WordKind::kFp32, rows, tile);
    }
    row += rows;
  }
}

void transpose(const Matrix& from, float* to, std::ptrdiff_t to_stride) {
  const int cols = from.cols;
  for (int row = 0; row < round_up(from.rows, kPadMultiple); row += kNarrowLanes) {
    const float* rows[kNarrowLanes];
    for (int i = 0; i < kNarrowLanes; ++i)
      rows[i] = from.row<float>(std::min(row + i, from.rows - 1));
    for (int col = 0; col < cols; col += 4) {
      const auto r0 = load_blocks(kNarrow, rows, col);
      const auto r1 = load_blocks(kNarrow, rows + 1, col);
      const auto r2 = load_blocks(kNarrow, rows + 2, col);
      const auto r3 = load_blocks(kNarrow, rows + 3, col);
      const auto low02 = hn::InterleaveLower(kNarrow, r0, r2);
      const auto low13 = hn::InterleaveLower(kNarrow, r1, r3);
      const auto high02 = hn::InterleaveUpper(kNarrow, r0, r2);
      const auto high13 = hn::InterleaveUpper(kNarrow, r1, r3);
      float* out = to + col * to_stride + row;
      hn::StoreU(hn::InterleaveLower(kNarrow, low02, low13), kNarrow, out);
      hn::StoreU(hn::InterleaveUpper(kNarrow, low02, low13), kNarrow, out + to_stride);
      hn::StoreU(hn::InterleaveLower(kNarrow, high02, high13), kNarrow, out + 2 * to_stride);
      hn::StoreU(hn::InterleaveUpper(kNarrow, high02, high13), kNarrow, out + 3 * to_stride);
    }
  }
}

ONMT_SIMD_END
