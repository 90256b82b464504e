// Packs GEMM operands, and blocks the loops for the caches.
#include "backend/cpu/simd/gemm/panels.h"

#include "backend/cpu/simd/gemm/small.h"

ONMT_SIMD_BEGIN
namespace {

static_assert(kGroupCols % kTileRows == 0);

// The words of one row, or of that row and the next.
template <WordKind kKind>
HWY_INLINE Vec load_column_words(const float* from, std::ptrdiff_t stride, int left = kLanes) {
  if constexpr (kKind == WordKind::kFp32) return load(from, left);
  return join_lanes(load(from, left), load(from + stride, left));
}

template <WordKind kKind>
void pack_block_rows(const Matrix& b, Range words, const Panels& block) {
  const std::ptrdiff_t panel_words = std::ptrdiff_t{block.depth} * kTileCols;
  const std::ptrdiff_t stride = b.stride;
  const int cols = b.cols;
  for (int word = words.first; word < words.end; ++word) {
    const float* from = b.row<float>(word * values_per_word(kKind));
    float* to = block.data + std::ptrdiff_t{word} * kTileCols;
    int left = cols;
    for (; left >= kTileCols; left -= kTileCols, from += kTileCols, to += panel_words) {
      ONMT_UNROLL for (int col = 0; col < kTileCols; col += kLanes) {
        store(load_column_words<kKind>(from + col, stride), to + col);
      }
    }
    for (int col = 0; col < left; col += kLanes) {
      store(load_column_words<kKind>(from + col, stride, left - col), to + col);
    }
  }
}

// A narrow panel stays in the L1 cache while many rows pass it, and meanwhile the next is fetched.
// AVX-512's panel is too large for that. There one tile's rows stay, and pass a block of panels in
// the L2 cache, while the next block is fetched.
constexpr bool kPanelStays = kLanes < 16;
constexpr int kRowsPerPanel = kPanelStays ? 96 : kTileRows;

int cols_per_block(const Panels& b) {
  if (kPanelStays) return b.cols;
  return std::max(kBlockWords / b.block_depth(0) / kTileCols, 1) * kTileCols;
}

// Spreads the fetching over so many turns of the tiles' inner loop, each one word of the depth.
Fetch spread(Upcoming upcoming, std::size_t turns, const float* idle) {
  const std::size_t step = std::min(kLineBytes, ceil_div(upcoming.words * sizeof(float), turns));
  return {reinterpret_cast<const char*>(step > 0 ? upcoming.data : idle),
          static_cast<std::ptrdiff_t>(step)};
}

struct Left {
  LeftLayout layout;
  const float* data;
  std::ptrdiff_t stride;

  const float* from_row(int row) const {
    return data + (layout == LeftLayout::kRows ? row * stride
                                               : row / kGroupCols * kGroupWords + row % kGroupCols);
  }
};

// Multiplies by some panels of one depth block. Each tile fetches its share of `upcoming` and of
// `more`. In place of one that is absent, it fetches later panels.
void multiply_block(const Left& a, const Panels& b, Range cols, const Destination& to,
                    Upcoming upcoming, Upcoming more) {
  const int rows = to.c.rows;
  if (rows == 0 || cols.size() == 0) return;
  TileColumn tiles{.layout = a.layout,
                   .a = a.data,
                   .a_stride = a.stride,
                   .c_stride = to.c.stride,
                   .depth = b.depth,
                   .accumulate = to.accumulate,
                   .relu = to.relu};
  const auto aim = [&](int row, int col) {
    tiles.b = b.data + std::ptrdiff_t{col} * b.depth;
    tiles.c = to.c.row<float>(row) + (col - cols.first);
    tiles.cols = std::min(kTileCols, cols.end - col);
    tiles.bias = to.bias != nullptr ? to.bias + (col - cols.first) : nullptr;
  };
  int first = cols.first;
  if (kPanelStays && rows == 2 && b.kind == WordKind::kFp32) {
    const int spacing = cols.size() / (kPanelsOfTwoRows * kTileCols) * kTileCols;
    for (int col = first; col < first + spacing; col += kTileCols) {
      aim(0, col);
      multiply_two_rows(tiles, spacing);
    }
    first += kPanelsOfTwoRows * spacing;
  }
  const int panels = ceil_div(cols.end - first, kTileCols);
  const std::size_t turns = static_cast<std::size_t>(ceil_div(rows, kTileRows)) * panels * b.depth;
  if (turns == 0) return;
  tiles.fetch[0] = spread(upcoming, turns, b.data);
  tiles.fetch[1] = spread(more, turns, b.data);
  const bool two_streams = kPanelStays && upcoming.words + more.words == 0;
  for (int row = 0; row < rows; row += kRowsPerPanel) {
    tiles.rows = std::min(kRowsPerPanel, rows - row);
    tiles.a = a.from_row(row);
    const auto fetch_panel = [&](int panel, int streams) {
      return Fetch{
          reinterpret_cast<const char*>(b.panel(0, first + panel * kTileCols)),
          ceil_div<int>(kTileCols * sizeof(float), streams * ceil_div(tiles.rows, kTileRows))};
    };
    if (two_streams) {
      tiles.fetch[0] = fetch_panel(from_both_halves(2, panels), 2);
      tiles.fetch[1] = fetch_panel(from_both_halves(3, panels), 2);
    } else if (kPanelStays && more.words == 0) {
      tiles.fetch[1] = fetch_panel(1, 1);
    }
    for (int turn = 0; turn < panels; ++turn) {
      aim(row, first + (two_streams ? from_both_halves(turn, panels) : turn) * kTileCols);
      multiply_tiles(b.kind, tiles);
    }
  }
}

Destination columns_of(const Destination& to, int first, int count) {
  return {to.c.col_range(first, count), to.accumulate,
          to.bias != nullptr ? to.bias + first : nullptr};
}

}  // namespace

Upcoming panels_from(const Panels& block, int col, int end) {
  if (kPanelStays) return {};
  const int cols = std::min(end - col, cols_per_block(block));
  return {block.panel(0, col), static_cast<std::size_t>(block.depth) * cols};
}

void pack_rows(const Matrix& b, Range words, const Panels& panels) {
  const int per_word = values_per_word(panels.kind);
  for (int first = words.first - words.first % panels.depth_block; first < words.end;
       first += panels.depth_block) {
    const Panels block = panels.block(first);
    const Matrix rows = b.row_range(first * per_word, block.depth * per_word);
    const Range part{std::max(words.first - first, 0), std::min(words.end - first, block.depth)};
    if (panels.kind == WordKind::kFp32) {
      pack_block_rows<WordKind::kFp32>(rows, part, block);
    } else {
      pack_block_rows<WordKind::kBf16>(rows, part, block);
    }
  }
}

void pack_transposed(const Matrix& b, Range cols, const Panels& panels, Scratch& scratch) {
  const Matrix room = room_for_words(panels.kind, b.row_range(0, kTileCols), scratch);
  for (int col = cols.first; col < cols.end; col += kTileCols) {
    const Matrix words =
        as_words(panels.kind, b.row_range(col, std::min(kTileCols, cols.end - col)), room);
    for (int word = 0; word < panels.depth; word += panels.depth_block) {
      transpose(words.col_range(word, panels.block_depth(word)), panels.panel(word, col),
                kTileCols);
    }
  }
}

Matrix room_for_words(WordKind kind, const Matrix& shape, Scratch& scratch) {
  if (kind == WordKind::kFp32) return {};
  return scratch.matrix(shape.rows, round_up(shape.cols / 2, kLanes));
}

Matrix as_words(WordKind kind, const Matrix& matrix, const Matrix& room) {
  if (kind == WordKind::kFp32) return matrix;
  const int cols = matrix.cols;
  for (int row = 0; row < matrix.rows; ++row) {
    const float* from = matrix.row<float>(row);
    float* to = room.row<float>(row);
    int left = cols;
    for (; left >= 2 * kLanes; left -= 2 * kLanes, from += 2 * kLanes, to += kLanes) {
      store(join_neighbours(load(from), load(from + kLanes)), to);
    }
    if (left > 0) {
      const Vec second = left > kLanes ? load(from + kLanes, left - kLanes) : zeros();
      store(join_neighbours(load(from, left), second), to);
    }
  }
  return {room.data, DType::kF32, matrix.rows, cols / 2, room.stride};
}

void multiply(const Matrix& a_words, const Panels& b, Range cols, const Destination& to,
              Upcoming upcoming) {
  const int step = cols_per_block(b);
  for (int col = cols.first; col < cols.end; col += step) {
    const int end = std::min(col + step, cols.end);
    Destination part = columns_of(to, col - cols.first, end - col);
    for (int word = 0; word < b.depth; word += b.depth_block) {
      Upcoming next = upcoming;
      if (word + b.depth_block < b.depth) {
        next = panels_from(b.block(word + b.depth_block), col, end);
      } else if (end < cols.end) {
        next = panels_from(b.block(0), end, cols.end);
      }
      part.relu = to.relu && word + b.depth_block >= b.depth;
      multiply_block({LeftLayout::kRows, a_words.row<float>(0) + word, a_words.stride},
                     b.block(word), {col, end}, part, next, {});
      part = {part.c, true};
    }
  }
}

ColumnStrips::ColumnStrips(WordKind kind, int max_cols, Scratch& scratch)
    : kind_(kind), words_(scratch.take(ceil_div(max_cols, kGroupCols) * kGroupWords)) {}

// Eight rows at a time, so that the sums go to memory seldom and each row is still read in order.
template <WordKind kKind>
void ColumnStrips::fill_words(const Matrix& a, float* to, float* column_sums) const {
  constexpr int kPerWord = values_per_word(kKind);
  const std::ptrdiff_t stride = a.stride;
  const int cols = a.cols;
  for (int row = 0; row < a.rows; row += kPadMultiple, to += kPadMultiple / kPerWord * kGroupCols) {
    const float* from = a.row<float>(row);
    float* place = to;
    for (int col = 0; col < cols; col += kLanes) {
      if (col > 0) place += col % kGroupCols != 0 ? kLanes : kGroupWords + kLanes - kGroupCols;
      Vec values[kPadMultiple];
      ONMT_UNROLL for (int i = 0; i < kPadMultiple; ++i) {
        values[i] = load(from + i * stride + col, cols - col);
      }
      ONMT_UNROLL for (int i = 0; i < kPadMultiple; i += kPerWord) {
        store(kPerWord == 1 ? values[i] : join_lanes(values[i], values[i | 1]),
              place + i / kPerWord * kGroupCols);
      }
      if (column_sums == nullptr) continue;
      add_into(((values[0] + values[1]) + (values[2] + values[3])) +
                   ((values[4] + values[5]) + (values[6] + values[7])),
               column_sums + col, cols - col);
    }
  }
}

void ColumnStrips::fill(const Matrix& a, int first_word, float* column_sums) const {
  float* to = words_ + std::ptrdiff_t{first_word} * kGroupCols;
  if (kind_ == WordKind::kFp32) {
    fill_words<WordKind::kFp32>(a, to, column_sums);
  } else {
    fill_words<WordKind::kBf16>(a, to, column_sums);
  }
}

void ColumnStrips::multiply(const Panels& b, const Destination& to, Upcoming upcoming,
                            Upcoming more) const {
  const int step = cols_per_block(b);
  for (int col = 0; col < b.cols; col += step) {
    const int end = std::min(col + step, b.cols);
    multiply_block({LeftLayout::kColumns, words_, 0}, b, {col, end}, columns_of(to, col, end - col),
                   end < b.cols ? panels_from(b, end, b.cols) : upcoming,
                   end < b.cols ? Upcoming{} : more);
  }
}

ONMT_SIMD_END
