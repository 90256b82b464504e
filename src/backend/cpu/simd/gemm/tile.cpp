// The GEMM micro-kernel: one tile of the result, held in registers.
#include "backend/cpu/simd/gemm/tile.h"

ONMT_SIMD_BEGIN
namespace {

// With narrow vectors the loop's own instructions compete with the arithmetic, above all when
// another thread shares the core. An fp32 depth is a multiple of 8 words, and a bf16 one of 4.
constexpr int words_per_turn(WordKind kind) {
  return kLanes == 16 ? 1 : 8 / values_per_word(kind);
}

// A panel is read in whole vectors. Lanes beyond its columns give sums that are not stored.
template <WordKind kKind, LeftLayout kLayout, int kRows, int kVectors>
HWY_INLINE void sum_tile(TileColumn& tiles, const float* a, Vec (&sums)[kRows][kVectors]) {
  constexpr int kTurn = words_per_turn(kKind);
  constexpr bool kByRows = kLayout == LeftLayout::kRows;
  constexpr int kDepthStep = kLayout == LeftLayout::kColumns ? kGroupCols : 1;
  // Words between prefetches. A tile of few rows reads more memory per FMA, so it fetches more.
  constexpr int kEvery = std::min(kTurn, kRows == kTileRows ? 4 : 2);
  // A pointer per row keeps index registers out of the loads.
  const float* left[kByRows ? kRows : 1];
  ONMT_UNROLL for (int i = 0; i < (kByRows ? kRows : 1); ++i) left[i] = a + i * tiles.a_stride;
  Fetch first = tiles.fetch[0];
  Fetch second = tiles.fetch[1];
  first.step *= kEvery;
  second.step *= kEvery;
  const float* const end = tiles.b + std::ptrdiff_t{tiles.depth} * kTileCols;
  for (const float* b = tiles.b; b != end; b += std::ptrdiff_t{kTurn} * kTileCols) {
    ONMT_UNROLL for (int k = 0; k < kTurn; ++k) {
      Vec right[kVectors];
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) right[j] =
          load(b + k * kTileCols + j * kLanes);
      if (k % kEvery == 0) first.advance();
      if (k % kEvery == 1) second.advance();
      ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
        const Vec word = splat(kByRows ? left[i][k] : left[0][k * kDepthStep + i]);
        ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = kKind == WordKind::kFp32 ? add_product(word, right[j], sums[i][j])
                                                : add_bf16_products(word, right[j], sums[i][j]);
        }
      }
    }
    ONMT_UNROLL for (const float*& pointer : left) {
      pointer += kTurn * kDepthStep;
      opaque(pointer);
    }
  }
  tiles.fetch[0].next = first.next;
  tiles.fetch[1].next = second.next;
}

template <WordKind kKind, LeftLayout kLayout, int kRows, int kVectors>
HWY_INLINE void multiply_tile(TileColumn& tiles, int row) {
  const int last = tiles.cols - (kVectors - 1) * kLanes;
  const auto width = [last](int vector) { return vector == kVectors - 1 ? last : kLanes; };
  Vec sums[kRows][kVectors];
  ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
    const Vec bias = tiles.bias == nullptr ? zeros() : load(tiles.bias + j * kLanes, width(j));
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] = bias;
  }
  const float* ahead = tiles.c + row * tiles.c_stride;
  ONMT_UNROLL for (int i = 0; i < kRows; ++i, ahead += tiles.c_stride) {
    ONMT_UNROLL for (int col = 0; col < kVectors * kLanes; col += kLineFloats) {
      __builtin_prefetch(ahead + col, 1);
    }
  }
  const auto place = static_cast<unsigned>(row);
  sum_tile<kKind, kLayout>(tiles,
                           tiles.a + (kLayout == LeftLayout::kRows
                                          ? row * tiles.a_stride
                                          : place / kGroupCols * kGroupWords + place % kGroupCols),
                           sums);
  opaque(row);
  const std::ptrdiff_t c_stride = tiles.c_stride;
  float* const c = tiles.c + row * c_stride;
  if (tiles.accumulate) {
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] += load(c + i * c_stride + j * kLanes, width(j));
      }
    }
  }
  if (tiles.relu) {
    ONMT_UNROLL for (auto& sums_of_row : sums) {
      ONMT_UNROLL for (Vec& sum : sums_of_row) sum = hn::Max(zeros(), sum);
    }
  }
  ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      store(sums[i][j], c + i * c_stride + j * kLanes, width(j));
    }
  }
}

// Two rows are too few sums to keep the multipliers busy, so the last eight go as four and four.
template <WordKind kKind, LeftLayout kLayout, int kVectors = kTileVectors>
HWY_NOINLINE void multiply_column(TileColumn& tiles) {
  if constexpr (kVectors > 1) {
    if (tiles.cols <= (kVectors - 1) * kLanes) {
      return multiply_column<kKind, kLayout, kVectors - 1>(tiles);
    }
  }
  int row = 0;
  for (; tiles.rows - row >= kTileRows && tiles.rows - row != 8; row += kTileRows) {
    multiply_tile<kKind, kLayout, kTileRows, kVectors>(tiles, row);
  }
  for (; tiles.rows - row >= 4; row += 4) multiply_tile<kKind, kLayout, 4, kVectors>(tiles, row);
  if (row < tiles.rows) multiply_tile<kKind, kLayout, 2, kVectors>(tiles, row);
}

}  // namespace

void multiply_two_rows(const TileColumn& tiles, std::ptrdiff_t spacing) {
  constexpr int kVectors = kPanelsOfTwoRows * kTileVectors;
  const auto offset = [](int j, std::ptrdiff_t gap) {
    return j / kTileVectors * gap + std::ptrdiff_t{j % kTileVectors} * kLanes;
  };
  Vec sums[2][kVectors];
  ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
    sums[0][j] = sums[1][j] =
        tiles.bias == nullptr ? zeros() : load(tiles.bias + offset(j, spacing));
  }
  const float* b = tiles.b;
  for (int k = 0; k < tiles.depth; ++k, b += kTileCols) {
    const Vec words[] = {splat(tiles.a[k]), splat(tiles.a[tiles.a_stride + k])};
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Vec right = load(b + offset(j, spacing * tiles.depth));
      ONMT_UNROLL for (int i = 0; i < 2; ++i) sums[i][j] = add_product(words[i], right, sums[i][j]);
    }
  }
  ONMT_UNROLL for (int i = 0; i < 2; ++i) {
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      float* c = tiles.c + i * tiles.c_stride + offset(j, spacing);
      if (tiles.accumulate) sums[i][j] += load(c);
      store(tiles.relu ? hn::Max(zeros(), sums[i][j]) : sums[i][j], c);
    }
  }
}

void multiply_tiles(WordKind kind, TileColumn& tiles) {
  const bool by_rows = tiles.layout == LeftLayout::kRows;
  if (kind == WordKind::kFp32) {
    by_rows ? multiply_column<WordKind::kFp32, LeftLayout::kRows>(tiles)
            : multiply_column<WordKind::kFp32, LeftLayout::kColumns>(tiles);
  } else {
    by_rows ? multiply_column<WordKind::kBf16, LeftLayout::kRows>(tiles)
            : multiply_column<WordKind::kBf16, LeftLayout::kColumns>(tiles);
  }
}

ONMT_SIMD_END
