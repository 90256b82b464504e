#include "backend/cpu/simd/panels.h"

ONMT_SIMD_BEGIN
namespace {

// A transposed left operand is copied in groups of this many columns, which are whole strips and
// whole vectors, so that a strip's words lie close together.
constexpr int kGroupCols = 24;
static_assert(kGroupCols % kTileRows == 0 && kGroupCols % kPadMultiple == 0);

// The bf16 value nearest to each lane, ties to even, in the lane's high half. The low half is junk.
HWY_INLINE auto round_to_bf16(Vec values) {
  const auto bits = hn::BitCast(kWords, values);
  const auto odd = hn::ShiftRight<16>(bits) & hn::Set(kWords, 1);
  return bits + odd + hn::Set(kWords, 0x7FFF);
}

HWY_INLINE Vec pair_up(Vec first, Vec second) {
  return hn::BitCast(kFloats, hn::ShiftRight<16>(round_to_bf16(first)) |
                                  (round_to_bf16(second) & hn::Set(kWords, 0xFFFF0000U)));
}

// Copies `cols` words that are made of one row, or of that row and the next.
HWY_INLINE void copy_words(WordKind kind, const float* from, std::ptrdiff_t stride, int cols,
                           float* to) {
  for (int col = 0; col < cols; col += kLanes) {
    Vec words = load(from + col, cols - col);
    if (kind == WordKind::kBf16) words = pair_up(words, load(from + stride + col, cols - col));
    store(words, to + col, cols - col);
  }
}

// The matrix as words that run along its rows: itself in fp32, else a copy.
Matrix as_words(WordKind kind, const Matrix& matrix, Scratch& scratch) {
  if (kind == WordKind::kFp32) return matrix;
  const int cols = matrix.cols;
  const Matrix words = scratch.matrix(matrix.rows, round_up(cols / 2, kLanes));
  for (int row = 0; row < matrix.rows; ++row) {
    const float* from = matrix.row<float>(row);
    for (int col = 0; col < cols; col += 2 * kLanes) {
      const Vec low = load(from + col, cols - col);
      const Vec high =
          col + kLanes < cols ? load(from + col + kLanes, cols - col - kLanes) : zeros();
      store(pair_up(hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low)),
            words.row<float>(row) + col / 2);
    }
  }
  return words.col_range(0, cols / 2);
}

// The panels of one depth block that stay in the cache together.
struct PanelBlock {
  int first_word;
  Range cols;
  const float* upcoming;  // the block that is likely to follow
};

int cols_per_block(const Panels& b) {
  return std::max(kBlockWords / b.block_depth(0) / kTileCols, 1) * kTileCols;
}

// strip_at(row) is the left operand of the strip that starts at `row`. Each strip fetches its share
// of the upcoming block, so that the right operand streams from memory behind the arithmetic.
template <typename StripAt>
void multiply_block(const StripAt& strip_at, const Panels& b, const PanelBlock& block,
                    const Destination& to) {
  const int strips = ceil_div(to.c.rows, kTileRows);
  const bool first = block.first_word == 0;
  Tile tile{.b_stride = kTileCols,
            .c_stride = to.c.stride,
            .depth = b.block_depth(block.first_word),
            .accumulate = to.accumulate || !first,
            .upcoming = reinterpret_cast<const char*>(block.upcoming),
            .upcoming_step = std::min(64, ceil_div<int>(kTileCols * sizeof(float), strips))};
  for (int row = 0; row < to.c.rows; row += kTileRows) {
    tile.a = strip_at(row);
    for (int col = block.cols.first; col < block.cols.end; col += kTileCols) {
      tile.b = b.panel(block.first_word, col);
      tile.c = to.c.row<float>(row) + col;
      tile.cols = std::min(kTileCols, block.cols.end - col);
      tile.bias = first && to.bias != nullptr ? to.bias + col : nullptr;
      multiply_tile(b.kind, std::min(kTileRows, to.c.rows - row), tile);
      tile.upcoming += tile.upcoming_step * tile.depth;
    }
  }
}

}  // namespace

void pack_rows(const Matrix& b, Range words, const Panels& panels) {
  for (int word = words.first; word < words.end; ++word) {
    const float* from = b.row<float>(word * values_per_word(panels.kind));
    const int first_word = word - word % kDepthBlock;
    const std::ptrdiff_t panel_words = panels.block_depth(first_word) * std::ptrdiff_t{kTileCols};
    float* to = panels.panel(first_word, 0) + (word - first_word) * std::ptrdiff_t{kTileCols};
    for (int col = 0; col < b.cols; col += kTileCols, to += panel_words) {
      copy_words(panels.kind, from + col, b.stride, std::min(kTileCols, b.cols - col), to);
    }
  }
}

void pack_transposed(const Matrix& b, Range cols, const Panels& panels, Scratch& scratch) {
  for (int col = cols.first; col < cols.end; col += kTileCols) {
    scratch.reset();
    const Matrix words =
        as_words(panels.kind, b.row_range(col, std::min(kTileCols, cols.end - col)), scratch);
    for (int word = 0; word < panels.depth; word += kDepthBlock) {
      transpose(words.col_range(word, panels.block_depth(word)), panels.panel(word, col),
                kTileCols);
    }
  }
}

void multiply(const Matrix& a, const Panels& b, Range cols, const Destination& to,
              Scratch& scratch) {
  const Matrix words = as_words(b.kind, a, scratch);
  const int step = cols_per_block(b);
  for (int col = cols.first; col < cols.end; col += step) {
    const int end = std::min(col + step, cols.end);
    for (int word = 0; word < b.depth; word += kDepthBlock) {
      const float* upcoming = word + kDepthBlock < b.depth ? b.panel(word + kDepthBlock, col)
                                                           : b.panel(0, end < b.cols ? end : 0);
      const auto strip_at = [&](int row) {
        return LeftOperand{words.row<float>(row) + word, words.stride, 1};
      };
      multiply_block(strip_at, b, {word, {col, end}, upcoming}, to);
    }
  }
}

TransposedMultiplier::TransposedMultiplier(int a_cols, Scratch& scratch)
    : strips_(scratch.take(static_cast<std::size_t>(round_up(a_cols, kGroupCols)) * kDepthBlock)) {}

void TransposedMultiplier::operator()(const Matrix& a, const Panels& b, Destination to,
                                      float* column_sums) const {
  const int per_word = values_per_word(b.kind);
  const int step = cols_per_block(b);
  for (int word = 0; word < b.depth; word += kDepthBlock) {
    const std::ptrdiff_t depth = b.block_depth(word);
    for (int k = 0; k < depth; ++k) {
      const float* from = a.row<float>((word + k) * per_word);
      for (int col = 0; col < a.cols; col += kGroupCols) {
        copy_words(b.kind, from + col, a.stride, std::min(kGroupCols, a.cols - col),
                   strips_ + col * depth + k * std::ptrdiff_t{kGroupCols});
      }
      for (int i = 0; i < per_word && column_sums != nullptr; ++i) {
        add_row(from + std::ptrdiff_t{i} * a.stride, column_sums, a.cols);
      }
    }
    const auto strip_at = [&](int row) {
      const int within = row % kGroupCols;
      return LeftOperand{strips_ + (row - within) * depth + within, 1, kGroupCols};
    };
    for (int col = 0; col < b.cols; col += step) {
      const int end = std::min(col + step, b.cols);
      multiply_block(strip_at, b, {word, {col, end}, b.panel(word, round_up(end, kTileCols))}, to);
    }
  }
}

ONMT_SIMD_END
