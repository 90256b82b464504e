// The GEMM micro-kernel: one tile of the result, held in registers.
#include "backend/cpu/simd/gemm/tile.h"

ONMT_SIMD_BEGIN
namespace {

// A panel is read in whole vectors. Lanes beyond its columns give sums that are not stored.
template <WordKind kKind, int kRows, int kVectors>
void tile_kernel(const Tile& tile) {
  const int last = tile.cols - (kVectors - 1) * kLanes;
  const auto width = [last](int vector) { return vector == kVectors - 1 ? last : kLanes; };
  const std::ptrdiff_t c_stride = tile.c_stride;
  Vec sums[kRows][kVectors];
  ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
    const Vec bias = tile.bias == nullptr ? zeros() : load(tile.bias + j * kLanes, width(j));
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] = bias;
  }
  ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
    ONMT_UNROLL for (int col = 0; col < kVectors * kLanes; col += kLineFloats) {
      __builtin_prefetch(tile.c + i * c_stride + col, 1);
    }
  }
  const std::ptrdiff_t row_step = tile.a.row_step;
  const std::ptrdiff_t depth_step = tile.a.depth_step;
  const float* a = tile.a.data;
  const char* upcoming = tile.upcoming;
  const std::ptrdiff_t upcoming_step = tile.upcoming_step;
  const float* const end = tile.b + std::ptrdiff_t{tile.depth} * kTileCols;
  for (const float* b = tile.b; b != end; b += kTileCols) {
    Vec right[kVectors];
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) right[j] = load(b + j * kLanes);
    __builtin_prefetch(upcoming, 0, 2);
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vec word = splat(a[i * row_step]);
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = kKind == WordKind::kFp32 ? hn::MulAdd(word, right[j], sums[i][j])
                                              : add_bf16_products(word, right[j], sums[i][j]);
      }
    }
    a += depth_step;
    upcoming += upcoming_step;
  }
  float* c = tile.c;
  if (tile.accumulate) {
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] += load(c + i * c_stride + j * kLanes, width(j));
      }
    }
  }
  if (tile.relu) {
    ONMT_UNROLL for (auto& row : sums) {
      ONMT_UNROLL for (Vec& sum : row) sum = hn::Max(zeros(), sum);
    }
  }
  ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      store(sums[i][j], c + i * c_stride + j * kLanes, width(j));
    }
  }
}

template <WordKind kKind, int kRows = kTileRows, int kVectors = kTileVectors>
HWY_INLINE void pick_tile_kernel(int rows, const Tile& tile) {
  if constexpr (kRows > 2) {
    if (rows < kRows) return pick_tile_kernel<kKind, kRows - 2, kVectors>(rows, tile);
  }
  if constexpr (kVectors > 1) {
    if (tile.cols <= (kVectors - 1) * kLanes) {
      return pick_tile_kernel<kKind, kRows, kVectors - 1>(kRows, tile);
    }
  }
  tile_kernel<kKind, kRows, kVectors>(tile);
}

}  // namespace

void multiply_tile(WordKind kind, int rows, const Tile& tile) {
  if (kind == WordKind::kFp32) {
    pick_tile_kernel<WordKind::kFp32>(rows, tile);
  } else {
    pick_tile_kernel<WordKind::kBf16>(rows, tile);
  }
}

ONMT_SIMD_END
