// The output layer for a list of words per row.
#include "backend/cpu/simd/ops.h"

// The weight's rows are read where they lie, in fp32 at every precision: a list is too short, and
// has too few beams, to repay packing. Each logit has one vector of sums and one order of adding,
// whatever tile it falls in.
ONMT_SIMD_BEGIN
namespace {

constexpr int kListTileWords = 4;
constexpr int kListTileRows = 3;

struct ListTile {
  const float* weights[kListTileWords];
  const float* upcoming[kListTileWords];  // the next tile's, which no prefetcher could guess
  float biases[kListTileWords];
  int col;
  int words;
};

template <int kRows>
HWY_INLINE void multiply_list_tile(const ShortlistLogitsArgs& args, const ListTile& tile, int row) {
  const int width = args.hidden.cols;
  Vec sums[kRows][kListTileWords];
  ONMT_UNROLL for (auto& of_row : sums) {
    ONMT_UNROLL for (Vec& sum : of_row) sum = zeros();
  }
  for (int at = 0; at < width; at += kLanes) {
    Vec hidden[kRows];
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      hidden[i] = load(args.hidden.row<float>(row + i) + at, width - at);
    }
    ONMT_UNROLL for (int j = 0; j < kListTileWords; ++j) {
      if (at % kLineFloats == 0) __builtin_prefetch(tile.upcoming[j] + at);
      const Vec weight = load(tile.weights[j] + at, width - at);
      ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
        sums[i][j] = hn::MulAdd(hidden[i], weight, sums[i][j]);
      }
    }
  }
  ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
    float* out = args.out.row<float>(row + i) + tile.col;
    ONMT_UNROLL for (int j = 0; j < kListTileWords; ++j) {
      if (j >= tile.words) break;
      out[j] = sum_of(sums[i][j]) + tile.biases[j] + (args.accumulate ? out[j] : 0);
    }
  }
}

// Some columns of rows that have the same list.
void multiply_list(const ShortlistLogitsArgs& args, Range rows, Range cols) {
  const std::int32_t* words = args.words + args.first_words[rows.first];
  const float* bias = optional_row(args.bias);
  const int end = std::clamp(args.word_counts[rows.first], cols.first, cols.end);
  const auto word_at = [&](int col) { return words[std::min(col, end - 1)]; };
  ListTile tile{};
  for (tile.col = cols.first; tile.col < end; tile.col += kListTileWords) {
    tile.words = std::min(kListTileWords, end - tile.col);
    for (int j = 0; j < kListTileWords; ++j) {
      tile.weights[j] = args.weight.row<float>(word_at(tile.col + j));
      tile.upcoming[j] = args.weight.row<float>(word_at(tile.col + kListTileWords + j));
      tile.biases[j] = bias == nullptr ? 0 : bias[word_at(tile.col + j)];
    }
    int row = rows.first;
    for (; row + kListTileRows <= rows.end; row += kListTileRows) {
      multiply_list_tile<kListTileRows>(args, tile, row);
    }
    if (rows.end - row == 2) multiply_list_tile<2>(args, tile, row);
    if (rows.end - row == 1) multiply_list_tile<1>(args, tile, row);
  }
  for (int row = rows.first; row < rows.end; ++row) {
    std::fill(args.out.row<float>(row) + end, args.out.row<float>(row) + cols.end, -kInfinity);
  }
}

}  // namespace

// Each thread takes the same columns of every list, so that a lone sentence is shared too.
void run(Context& context, const ShortlistLogitsArgs& args) {
  const auto same_list = [&](int a, int b) {
    return args.first_words[a] == args.first_words[b] && args.word_counts[a] == args.word_counts[b];
  };
  context.for_ranges(args.out.cols, args.hidden.elements(),
                     [&](Range cols, Scratch& /*scratch*/) HWY_ATTR {
                       for (Range rows{0, 0}; rows.end < args.out.rows; rows.first = rows.end) {
                         while (rows.end < args.out.rows && same_list(rows.first, rows.end)) {
                           ++rows.end;
                         }
                         multiply_list(args, rows, cols);
                       }
                     });
}

ONMT_SIMD_END
