// GEMMs with both operands rounded to 8 bits.
#include "backend/cpu/simd/gemm/int8.h"

#include "backend/cpu/simd/gemm/gemm.h"
#include "backend/cpu/simd/gemm/small.h"

// Products of 8-bit operands. Each row of the activations and of the weight has a scale of its own.
// Activations are stored unsigned, with 128 added, and the weight's row sums take that out again.
//
// Without VNNI, products are first summed in 16 bits, four at a time. A weight's scale is chosen so
// that these sums cannot overflow, whatever the activations: every processor gets the exact result.
ONMT_SIMD_BEGIN
namespace {

constexpr int kBytesPerWord = 4;
constexpr int kActivationOffset = 128;
constexpr float kLargestActivation = 127;
// The limit on four weights that are summed in 16 bits. Rounding may make it 128; 255 * 128 fits.
constexpr float kLargestWeightSum = 126;

constexpr hn::ScalableTag<std::int16_t> kShorts;
using ShortVec = hn::Vec<hn::ScalableTag<std::int16_t>>;

// The sums of neighbouring products of unsigned bytes `a` and signed bytes `b`, and the sums of
// neighbouring 16-bit lanes. Highway 1.0 has neither.
#if HWY_TARGET == HWY_AVX3
HWY_INLINE ShortVec byte_products(IntVec a, IntVec b) {
  return {_mm512_maddubs_epi16(a.raw, b.raw)};
}
HWY_INLINE IntVec widen_pairs(ShortVec sums) {
  return {_mm512_madd_epi16(sums.raw, hn::Set(kShorts, 1).raw)};
}
#elif HWY_TARGET == HWY_AVX2
HWY_INLINE ShortVec byte_products(IntVec a, IntVec b) {
  return {_mm256_maddubs_epi16(a.raw, b.raw)};
}
HWY_INLINE IntVec widen_pairs(ShortVec sums) {
  return {_mm256_madd_epi16(sums.raw, hn::Set(kShorts, 1).raw)};
}
#else
HWY_INLINE ShortVec byte_products(IntVec a, IntVec b) {
  const ShortVec low_byte = hn::Set(kShorts, 0xFF);
  const ShortVec left = hn::BitCast(kShorts, a);
  const ShortVec right = hn::BitCast(kShorts, b);
  return (left & low_byte) * hn::ShiftRight<8>(hn::ShiftLeft<8>(right)) +
         (hn::ShiftRight<8>(left) & low_byte) * hn::ShiftRight<8>(right);
}
HWY_INLINE IntVec widen_pairs(ShortVec sums) {
  const IntVec pairs = hn::BitCast(kInts, sums);
  return hn::ShiftRight<16>(hn::ShiftLeft<16>(pairs)) + hn::ShiftRight<16>(pairs);
}
#endif

// Two words of the depth.
struct WordPair {
  IntVec first, second;
};

template <bool kVnni>
HWY_INLINE IntVec add_products(const WordPair& a, const WordPair& b, IntVec sum) {
#if HWY_TARGET == HWY_AVX3
  if constexpr (kVnni) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.first.raw), "v"(b.first.raw));
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.second.raw), "v"(b.second.raw));
    return sum;
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kVnni) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.first.raw), "x"(b.first.raw));
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.second.raw), "x"(b.second.raw));
    return sum;
  }
#endif
  return sum + widen_pairs(byte_products(a.first, b.first) + byte_products(a.second, b.second));
}

// Rounds row * factor + offset to bytes, as far as whole vectors go, and returns the sum without
// the offsets.
template <typename Tag>
HWY_INLINE int quantize_vectors(Tag floats, const float* row, Range cols, float factor, int offset,
                                void* out) {
  constexpr auto kStep = static_cast<int>(hn::MaxLanes(Tag()));
  const hn::RebindToSigned<Tag> ints;
  const hn::Rebind<std::int8_t, Tag> bytes;
  auto sum = hn::Zero(ints);
  for (int col = cols.first; col + kStep <= cols.end; col += kStep) {
    const auto rounded = hn::NearestInt(hn::LoadU(floats, row + col) * hn::Set(floats, factor));
    sum += rounded;
    hn::StoreU(hn::DemoteTo(bytes, rounded) + hn::Set(bytes, static_cast<std::int8_t>(offset)),
               bytes, static_cast<std::int8_t*>(out) + col);
  }
  return hn::GetLane(hn::SumOfLanes(ints, sum));
}

HWY_INLINE int quantize_row(const float* row, int cols, float factor, int offset, void* out) {
  const int whole = cols - cols % kLanes;
  const int sum = quantize_vectors(kFloats, row, {0, whole}, factor, offset, out);
  if (whole == cols) return sum;
  return sum + quantize_vectors(hn::CappedTag<float, kPadMultiple>(), row, {whole, cols}, factor,
                                offset, out);
}

float factor_for(float largest, float limit) {
  return largest > 1e-30F ? limit / largest : 0;
}

// The largest sum of weights of one sign that share a 16-bit lane: of each eight, numbers 0, 1, 4
// and 5 do, and so do the others.
float largest_weight_sum(const float* row, int cols) {
  Vec largest = zeros();
  Vec nan_if_not_finite = zeros();  // which Max and rounding would hide
  for (int col = 0; col < cols; col += std::max(kLanes, 2 * kBytesPerWord)) {
    const Vec first = load(row + col, cols - col);
#if HWY_MAX_BYTES == 16
    const Vec second = load(row + col + kBytesPerWord);
#else
    const Vec second = hn::SwapAdjacentBlocks(first);
#endif
    const Vec sizes = hn::Abs(first) + hn::Abs(second);
    const Vec sums = first + second;
    nan_if_not_finite = hn::MulAdd(sums, zeros(), nan_if_not_finite);
    largest = hn::Max(largest, sizes + hn::Reverse2(kFloats, sizes) +
                                   hn::Abs(sums + hn::Reverse2(kFloats, sums)));
  }
  return max_of(largest) / 2 + sum_of(nan_if_not_finite);
}

void pack_int8_panel(const Matrix& weight, const Matrix& words, float* panel) {
  float* starts = panel + std::ptrdiff_t{words.cols} * kTileCols;
  for (int row = 0; row < weight.rows; ++row) {
    const float* values = weight.row<float>(row);
    const float largest = largest_weight_sum(values, weight.cols);
    const std::int32_t start =
        -kActivationOffset * quantize_row(values, weight.cols,
                                          factor_for(largest, kLargestWeightSum), 0,
                                          words.row<float>(row));
    std::memcpy(starts + row, &start, sizeof start);
    starts[kTileCols + row] = largest / kLargestWeightSum;
  }
  // The transpose works in fours. What it writes beyond the depth would hit the starting values.
  const int whole = words.cols - words.cols % 4;
  transpose(words.row_range(0, weight.rows).col_range(0, whole), panel, kTileCols);
  for (std::ptrdiff_t word = whole; word < words.cols; ++word) {
    for (int row = 0; row < weight.rows; ++row) {
      std::memcpy(panel + word * kTileCols + row, words.row<float>(row) + word, kBytesPerWord);
    }
  }
}

// Each row holds the words of the depth and then the scale.
Matrix quantize_activations(Context& context, const Matrix& a) {
  const int depth = a.cols / kBytesPerWord;
  const Matrix words = context.shared().matrix(a.rows, depth + 2);
  context.for_ranges(a.rows, a.cols, [&](Range rows, Scratch& /*scratch*/) HWY_ATTR {
    for (int row = rows.first; row < rows.end; ++row) {
      const float* values = a.row<float>(row);
      Vec sizes = zeros();
      for (int col = 0; col < a.cols; col += kLanes) {
        sizes = hn::Max(sizes, hn::Abs(load(values + col, a.cols - col)));
      }
      const float largest = max_of(sizes);
      quantize_row(values, a.cols, factor_for(largest, kLargestActivation), kActivationOffset,
                   words.row<float>(row));
      words.row<float>(row)[depth] = largest / kLargestActivation;
    }
  });
  return words;
}

// Row counts are even, so the last tile may have two.
constexpr int kInt8TileRows = 4;

struct Int8Tile {
  const float* a;
  std::ptrdiff_t a_stride;
  const float* panel;
  std::ptrdiff_t depth;
  float* c;
  std::ptrdiff_t c_stride;
  int cols;
  bool accumulate;
  const float* bias;
  bool relu;
};

HWY_INLINE IntVec load_words(const float* from) {
  return hn::BitCast(kInts, load(from));
}

// The sums of one tile, and how far they have come.
template <bool kVnni, int kRows>
class Int8Sums {
 public:
  HWY_INLINE explicit Int8Sums(const Int8Tile& tile) : b_(tile.panel) {
    const float* starts = tile.panel + tile.depth * kTileCols;
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      a_[i] = tile.a + i * tile.a_stride;
      __builtin_prefetch(tile.c + i * tile.c_stride, 1);
      ONMT_UNROLL for (int j = 0; j < kTileVectors; ++j) sums_[i][j] =
          load_words(starts + j * kLanes);
    }
  }

  // Adds the next kPairs pairs of words of the depth, and calls meanwhile() for each.
  template <int kPairs, typename Meanwhile>
  HWY_INLINE void add(const Meanwhile& meanwhile) {
    ONMT_UNROLL for (int k = 0; k < 2 * kPairs; k += 2) {
      meanwhile();
      WordPair right[kTileVectors];
      ONMT_UNROLL for (int j = 0; j < kTileVectors; ++j) {
        const float* words = b_ + k * kTileCols + j * kLanes;
        right[j] = {load_words(words), load_words(words + kTileCols)};
      }
      ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
        const WordPair left{hn::BitCast(kInts, splat(a_[i][k])),
                            hn::BitCast(kInts, splat(a_[i][k + 1]))};
        ONMT_UNROLL for (int j = 0; j < kTileVectors; ++j) {
          sums_[i][j] = add_products<kVnni>(left, right[j], sums_[i][j]);
          if (kLanes == 8) compute_here(sums_[i][j]);
        }
      }
    }
    b_ += std::ptrdiff_t{2} * kPairs * kTileCols;
    ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
      a_[i] += 2 * kPairs;
      opaque(a_[i]);
    }
  }

  // After the whole depth, where the rows of both operands have their scales.
  HWY_INLINE void finish(const Int8Tile& tile) const {
    const int cols = tile.cols;
    const bool accumulate = tile.accumulate;
    const bool relu = tile.relu;
    const std::ptrdiff_t c_stride = tile.c_stride;
    float* const out = tile.c;
    ONMT_UNROLL for (int j = 0; j < kTileVectors; ++j) {
      const int col = j * kLanes;
      if (col >= cols) break;
      const Vec scales = load(b_ + kTileCols + col);
      const Vec bias = load_optional(tile.bias, col, cols);
      ONMT_UNROLL for (int i = 0; i < kRows; ++i) {
        float* c = out + i * c_stride + col;
        Vec value = hn::MulAdd(hn::ConvertTo(kFloats, sums_[i][j]), scales * splat(*a_[i]), bias);
        if (accumulate) value += load(c, cols - col);
        if (relu) value = hn::Max(zeros(), value);
        store(value, c, cols - col);
      }
    }
  }

 private:
  IntVec sums_[kRows][kTileVectors];
  const float* a_[kRows];
  const float* b_;
};

// `fetches` advance by one step for each pair of words.
template <bool kVnni, int kRows>
HWY_NOINLINE void int8_kernel(const Int8Tile& tile, Fetch (&fetches)[2]) {
  constexpr int kPairsPerTurn = kLanes == 8 ? 4 : 1;
  Int8Sums<kVnni, kRows> sums(tile);
  Fetch first = fetches[0];
  Fetch second = fetches[1];
  const auto fetch = [&] {
    first.advance();
    second.advance();
  };
  const auto pairs = tile.depth / 2;
  for (auto turn = pairs / kPairsPerTurn; turn > 0; --turn) sums.template add<kPairsPerTurn>(fetch);
  for (auto turn = pairs % kPairsPerTurn; turn > 0; --turn) sums.template add<1>(fetch);
  fetches[0].next = first.next;
  fetches[1].next = second.next;
  sums.finish(tile);
}

// Two tiles of two rows, which read two places of the weight at once; see multiply_two_rows.
template <bool kVnni>
HWY_NOINLINE void int8_two_rows(const Int8Tile& first, const Int8Tile& second) {
  Int8Sums<kVnni, 2> first_sums(first);
  Int8Sums<kVnni, 2> second_sums(second);
  for (auto turn = first.depth / 2; turn > 0; --turn) {
    first_sums.template add<1>([] {});
    second_sums.template add<1>([] {});
  }
  first_sums.finish(first);
  second_sums.finish(second);
}

// A panel stays in the L1 cache while all rows pass it.
template <bool kVnni>
void multiply_int8_rows(const Matrix& a, const Int8Panels& b, Range cols, const Destination& to) {
  const auto tile_at = [&](int row, int col) {
    return Int8Tile{.a = a.row<float>(row),
                    .a_stride = a.stride,
                    .panel = b.panel(col),
                    .depth = b.depth,
                    .c = to.c.row<float>(row) + col,
                    .c_stride = to.c.stride,
                    .cols = std::min(kTileCols, cols.end - col),
                    .accumulate = to.accumulate,
                    .bias = to.bias == nullptr ? nullptr : to.bias + col,
                    .relu = to.relu};
  };
  if (kLanes < 16 && a.rows == 2) {
    const int spacing = cols.size() / (2 * kTileCols) * kTileCols;
    for (int col = cols.first; col < cols.first + spacing; col += kTileCols) {
      int8_two_rows<kVnni>(tile_at(0, col), tile_at(0, col + spacing));
    }
    cols.first += 2 * spacing;
  }
  const int panels = ceil_div(cols.size(), kTileCols);
  const auto col_of = [&](int turn) {
    return cols.first + from_both_halves(turn, panels) * kTileCols;
  };
  const int step = std::min<int>(
      kLineBytes, ceil_div<int>(sizeof(float) * kTileCols, ceil_div(a.rows, kInt8TileRows)));
  Fetch fetches[2];
  for (int turn = 0; turn < panels; ++turn) {
    for (int i = 0; i < 2 && turn % 2 == 0; ++i) {
      fetches[i] = {reinterpret_cast<const char*>(b.panel(col_of(turn + 2 + i))), step};
    }
    Int8Tile tile = tile_at(0, col_of(turn));
    int rows = a.rows;
    for (; rows >= kInt8TileRows; rows -= kInt8TileRows) {
      int8_kernel<kVnni, kInt8TileRows>(tile, fetches);
      tile.a += kInt8TileRows * tile.a_stride;
      tile.c += kInt8TileRows * tile.c_stride;
    }
    if (rows > 0) int8_kernel<kVnni, 2>(tile, fetches);
  }
}

}  // namespace

Int8Panels pack_int8(Context& context, const Matrix& weight) {
  Int8Panels packed{nullptr, weight.cols / kBytesPerWord};
  const auto fill = [&](float* memory, Range rows) HWY_ATTR {
    packed.data = memory;
    for_panels(context, rows, weight.cols, [&](Range part, Scratch& scratch) HWY_ATTR {
      const Matrix words = scratch.matrix(kTileCols, packed.depth);
      for (int col = part.first; col < part.end; col += kTileCols) {
        pack_int8_panel(weight.row_range(col, std::min(kTileCols, part.end - col)), words,
                        packed.panel(col));
      }
    });
  };
  const std::size_t words = ceil_div(weight.rows, kTileCols) * packed.panel_words();
  packed.data = context.weights().get(weight, Packing::kInt8, words, fill);
  return packed;
}

void Int8Panels::read_row(int row, float* out, std::int8_t* bytes) const {
  const float* column = panel(row) + row % kTileCols;
  for (std::ptrdiff_t word = 0; word < depth; ++word) {
    std::memcpy(bytes + word * kBytesPerWord, column + word * kTileCols, kBytesPerWord);
  }
  const hn::CappedTag<float, kPadMultiple> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
  const auto scale = hn::Set(floats, column[std::ptrdiff_t{depth + 1} * kTileCols]);
  for (int col = 0; col < depth * kBytesPerWord; col += static_cast<int>(hn::Lanes(floats))) {
    const auto rounded = hn::LoadU(hn::Rebind<std::int8_t, decltype(floats)>(), bytes + col);
    hn::StoreU(hn::ConvertTo(floats, hn::PromoteTo(ints, rounded)) * scale, floats, out + col);
  }
}

void multiply_int8(Context& context, const GemmArgs& args) {
  const Int8Panels b = pack_int8(context, args.b);
  const Matrix a = quantize_activations(context, args.a);
  const ResultShape shape{args.c.rows, args.c.cols, args.a.cols / 2, kInt8TileRows};
  for_result_blocks(context, shape, [&](Range rows, Range cols, Scratch& /*scratch*/) HWY_ATTR {
    const Destination to{args.c.row_range(rows.first, rows.size()), args.accumulate,
                         optional_row(args.bias), args.relu};
    const auto multiply_part =
        context.settings().vnni ? multiply_int8_rows<true> : multiply_int8_rows<false>;
    multiply_part(a.row_range(rows.first, rows.size()), b, cols, to);
  });
}

ONMT_SIMD_END
