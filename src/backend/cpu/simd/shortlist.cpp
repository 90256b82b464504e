// The output layer for a list of words per row.
#include "backend/cpu/simd/ops.h"

// A list is too short, and has too few beams, to repay packing into panels, so each logit is a dot
// product with a row of the weight. It has one vector of sums and one order of adding, whatever
// tile it falls in. Fetching the rows takes most of the time, and in int8 they are a quarter as
// long; the hidden states stay in fp32.
ONMT_SIMD_BEGIN
namespace {

constexpr int kListTileWords = 4;
constexpr int kListTileRows = 3;

// The fp32 weight, read in place.
struct FloatRows {
  using Value = float;

  const float* row(int word) const { return weight.row<float>(word); }
  static float scale(const float* /*row*/) { return 1; }
  static HWY_INLINE Vec values(const float* from, int left) { return load(from, left); }

  Matrix weight;
};

// A copy in which each row is its scale and then its bytes, with zeros to the end of a vector.
class ByteRows {
 public:
  using Value = std::int8_t;

  ByteRows(Context& context, const Matrix& weight)
      : stride_(1 + round_up(weight.cols, kLineFloats) / std::ptrdiff_t{sizeof(float)}) {
    const auto fill = [&](float* memory, Range rows) HWY_ATTR {
      for (int word = rows.first; word < rows.end; ++word) {
        round_row(weight.row<float>(word), weight.cols, memory + word * stride_);
      }
    };
    data_ = context.weights().get(weight, Packing::kInt8Rows, weight.rows * stride_, fill);
  }

  const Value* row(int word) const {
    return reinterpret_cast<const Value*>(data_ + word * stride_ + 1);
  }
  static float scale(const Value* row) { return reinterpret_cast<const float*>(row)[-1]; }
  static HWY_INLINE Vec values(const Value* from, int /*left*/) {
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(kBytes, from)));
  }

 private:
  static constexpr hn::Rebind<Value, hn::ScalableTag<float>> kBytes{};

  static void round_row(const float* row, int cols, float* out) {
    Vec sizes = zeros();
    Vec nan_if_not_finite = zeros();
    for (int col = 0; col < cols; col += kLanes) {
      sizes = hn::Max(sizes, hn::Abs(load(row + col, cols - col)));
      nan_if_not_finite = hn::MulAdd(load(row + col, cols - col), zeros(), nan_if_not_finite);
    }
    const float step = std::max(max_of(sizes), 1e-30F) / std::numeric_limits<Value>::max();
    out[0] = step + sum_of(nan_if_not_finite);
    for (int col = 0; col < cols; col += kLanes) {
      const IntVec rounded = hn::NearestInt(load(row + col, cols - col) * splat(1 / step));
      hn::StoreU(hn::DemoteTo(kBytes, rounded), kBytes, reinterpret_cast<Value*>(out + 1) + col);
    }
  }

  std::ptrdiff_t stride_;  // in floats
  const float* data_;
};

template <typename Rows>
struct ListTile {
  const typename Rows::Value* weights[kListTileWords];
  // The next tile's rows, to be prefetched: they are too scattered for the hardware to predict.
  const typename Rows::Value* upcoming[kListTileWords];
  float biases[kListTileWords];
  int col;
  int words;
};

template <int kRows, typename Rows>
HWY_INLINE void multiply_list_tile(const ShortlistLogitsArgs& args, const ListTile<Rows>& tile,
                                   int row) {
  constexpr int kPerLine = kLineBytes / sizeof(typename Rows::Value);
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
      if (at % kPerLine == 0) __builtin_prefetch(tile.upcoming[j] + at);
      const Vec weight = Rows::values(tile.weights[j] + at, width - at);
      ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
        sums[i][j] = hn::MulAdd(hidden[i], weight, sums[i][j]);
      }
    }
  }
  ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
    float* out = args.out.row<float>(row + i) + tile.col;
    ONMT_UNROLL for (int j = 0; j < kListTileWords; ++j) {
      if (j >= tile.words) break;
      const float logit =
          std::fma(sum_of(sums[i][j]), Rows::scale(tile.weights[j]), tile.biases[j]);
      out[j] = args.accumulate ? out[j] + logit : logit;
    }
  }
}

// Some columns of rows that have the same list.
template <typename Rows>
void multiply_list(const ShortlistLogitsArgs& args, const Rows& weight, Range rows, Range cols) {
  const std::int32_t* words = args.words + args.first_words[rows.first];
  const float* bias = optional_row(args.bias);
  const int end = std::clamp(args.word_counts[rows.first], cols.first, cols.end);
  const auto word_at = [&](int col) { return words[std::min(col, end - 1)]; };
  ListTile<Rows> tile{};
  for (tile.col = cols.first; tile.col < end; tile.col += kListTileWords) {
    tile.words = std::min(kListTileWords, end - tile.col);
    for (int j = 0; j < kListTileWords; ++j) {
      tile.weights[j] = weight.row(word_at(tile.col + j));
      tile.upcoming[j] = weight.row(word_at(tile.col + kListTileWords + j));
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

// Each thread takes the same columns of every list, so that a lone sentence is shared too.
template <typename Rows>
void multiply_lists(Context& context, const ShortlistLogitsArgs& args, const Rows& weight) {
  const auto same_list = [&](int a, int b) {
    return args.first_words[a] == args.first_words[b] && args.word_counts[a] == args.word_counts[b];
  };
  context.for_ranges(args.out.cols, args.hidden.elements(),
                     [&](Range cols, Scratch& /*scratch*/) HWY_ATTR {
                       for (Range rows{0, 0}; rows.end < args.out.rows; rows.first = rows.end) {
                         while (rows.end < args.out.rows && same_list(rows.first, rows.end)) {
                           ++rows.end;
                         }
                         multiply_list(args, weight, rows, cols);
                       }
                     });
}

}  // namespace

void run(Context& context, const ShortlistLogitsArgs& args) {
  if (context.settings().precision == Precision::kInt8) {
    multiply_lists(context, args, ByteRows(context, args.weight));
  } else {
    multiply_lists(context, args, FloatRows{args.weight});
  }
}

ONMT_SIMD_END
