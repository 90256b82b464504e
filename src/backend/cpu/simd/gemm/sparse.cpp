// GEMMs that skip the zeros which ReLU leaves.
#include "backend/cpu/simd/gemm/sparse.h"

#include <array>
#include <bit>

#include "backend/cpu/simd/gemm/gemm.h"
#include "backend/cpu/simd/gemm/small.h"

ONMT_SIMD_BEGIN
namespace {

// A multiply-add here loads its operand from the L2 cache, which makes it about three times as
// costly as one in a tile.
constexpr float kDensestSparse = 0.25F;
constexpr int kSparseVectors = 8;
constexpr int kSparseCols = kSparseVectors * kLanes;

// Bit i says whether values[i] is not zero, for 8 values.
HWY_INLINE unsigned nonzero_bits(const float* values) {
  const hn::CappedTag<float, kPadMultiple> tag;
  unsigned bits = 0;
  ONMT_UNROLL for (int i = 0; i < kPadMultiple; i += std::min(kLanes, kPadMultiple)) {
    std::uint8_t zero[8];
    hn::StoreMaskBits(tag, hn::LoadU(tag, values + i) == hn::Zero(tag), zero);
    bits |= unsigned{zero[0]} << i;
  }
  return bits ^ 0xFFU;
}

bool is_sparse(const Matrix& matrix) {
  constexpr int kSampleRows = 8;
  constexpr int kSampleCols = 128;
  if (!matrix || matrix.cols < kSampleCols || matrix.rows == 0) return false;
  if (nonzero_bits(matrix.row<float>(0)) + nonzero_bits(matrix.row<float>(0) + 8) == 2 * 0xFFU) {
    return false;
  }
  int count = 0;
  for (int i = 0; i < kSampleRows; ++i) {
    const float* values = matrix.row<float>(matrix.rows / kSampleRows * i) +
                          std::ptrdiff_t{i % (matrix.cols / kSampleCols)} * kSampleCols;
    for (int col = 0; col < kSampleCols; col += 8)
      count += std::popcount(nonzero_bits(values + col));
  }
  return static_cast<float>(count) < kDensestSparse * kSampleRows * kSampleCols;
}

// For each byte, the numbers of its set bits, one per byte.
constexpr auto kSetBits = [] {
  std::array<std::uint64_t, 256> table{};
  for (unsigned bits = 0; bits < table.size(); ++bits) {
    for (int bit = 7; bit >= 0; --bit) {
      if ((bits >> bit & 1) != 0) table[bits] = table[bits] << 8 | bit;
    }
  }
  return table;
}();

// Where the values of one depth block of a row are not zero.
struct Nonzeros {
  static_assert(kDepthBlock <= 256);

  HWY_INLINE void find(const float* values, int depth) {
    constexpr std::uint64_t kEachByte = 0x0101010101010101;
    int found = 0;
    for (int first = 0; first < depth; first += 8) {
      const unsigned bits = nonzero_bits(values + first);
      const std::uint64_t eight = kSetBits[bits] + first * kEachByte;
      std::memcpy(places + found, &eight, sizeof eight);
      found += std::popcount(bits);
    }
    std::memset(places + found, 0, 8);
    count = found;
  }

  int count;
  std::uint8_t places[kDepthBlock + 8];  // zeros follow the last
};

HWY_INLINE const float* column_of(const Panels& block, int col) {
  return block.data + std::ptrdiff_t{col - col % kTileCols} * block.depth + col % kTileCols;
}

// Does the columns from `col` on, kVectors vectors at a time, and returns the first that is left.
template <int kVectors>
HWY_NOINLINE int multiply_sparse_columns(const Matrix& a, const Nonzeros* lists,
                                         const Panels& block, int first_col, int col,
                                         const Destination& to) {
  constexpr int kPanels = (kVectors + kTileVectors - 1) / kTileVectors;
  constexpr int kCols = kVectors * kLanes;
  const Matrix c = to.c;
  for (; col + (kVectors == 1 ? 1 : kCols) <= c.cols; col += kCols) {
    const int width = kVectors == 1 ? c.cols - col : kLanes;
    const float* panels[kPanels];
    ONMT_UNROLL for (int i = 0; i < kPanels; ++i) {
      panels[i] = column_of(block, first_col + col + i * kTileCols);
    }
    for (int row = 0; row < c.rows; ++row) {
      const float* values = a.row<float>(row);
      float* out = c.row<float>(row) + col;
      Vec sums[kVectors];
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[j] = to.bias == nullptr ? zeros() : load(to.bias + col + j * kLanes, width);
      }
      ONMT_UNROLL for (int i = 0; i < kCols; i += kLineFloats)
          __builtin_prefetch(out + 2 * c.stride + i, 1);
      const std::uint8_t* const end = lists[row].places + lists[row].count;
      for (const std::uint8_t* place = lists[row].places; place != end; ++place) {
        const std::ptrdiff_t k = *place;
        const Vec value = splat(values[k]);
        ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
          const float* right = panels[j / kTileVectors] + k * kTileCols + j % kTileVectors * kLanes;
          sums[j] = hn::MulAdd(value, load(right), sums[j]);
        }
      }
      ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
        if (to.accumulate) sums[j] += load(out + j * kLanes, width);
        store(to.relu ? hn::Max(zeros(), sums[j]) : sums[j], out + j * kLanes, width);
      }
    }
  }
  return col;
}

// to = a block, for one block of the depth and the columns of `block` from `first_col` on.
void multiply_sparse_block(const Matrix& a, Nonzeros* lists, const Panels& block, int first_col,
                           const Destination& to) {
  for (int row = 0; row < to.c.rows; ++row) lists[row].find(a.row<float>(row), block.depth);
  int col = multiply_sparse_columns<kSparseVectors>(a, lists, block, first_col, 0, to);
  col = multiply_sparse_columns<4>(a, lists, block, first_col, col, to);
  multiply_sparse_columns<1>(a, lists, block, first_col, col, to);
}

void multiply_sparse_rows(Context& context, const GemmArgs& args) {
  constexpr int kRows = 192;
  const Panels b = pack(context, args.b, args.transpose_b ? Packing::kTransposed : Packing::kRows,
                        args.b_is_weight);
  const int row_parts = ceil_div(args.c.rows, kRows);
  const int col_parts =
      std::min(ceil_div(b.cols, kSparseCols), ceil_div(2 * context.threads() - 1, row_parts));
  context.run(row_parts * col_parts, [&](int task, Scratch& scratch) HWY_ATTR {
    const Range rows = Range{0, args.c.rows}.part(task / col_parts, row_parts);
    const Range cols = Range{0, b.cols}.part(task % col_parts, col_parts, kSparseCols);
    auto* lists = scratch.take<Nonzeros>(rows.size());
    Destination to{args.c.row_range(rows.first, rows.size()).col_range(cols.first, cols.size()),
                   args.accumulate, optional_row(args.bias.col_range(cols.first, 0))};
    for (int word = 0; word < b.depth; word += kDepthBlock) {
      to.relu = args.relu && word + kDepthBlock >= b.depth;
      multiply_sparse_block(args.a.row_range(rows.first, rows.size()).col_range(word, 0), lists,
                            b.block(word), cols.first, to);
      to = {to.c, true};
    }
  });
}

// to = sparse^T b, where `sparse` has few columns.
void multiply_transposed_sparse(const Matrix& sparse, const Panels& b, Destination to,
                                Scratch& scratch) {
  const Matrix turned = scratch.matrix(sparse.cols, kDepthBlock + kLineFloats);
  auto* lists = scratch.take<Nonzeros>(sparse.cols);
  for (int word = 0; word < b.depth; word += kDepthBlock, to.accumulate = true) {
    const Panels block = b.block(word);
    transpose(sparse.row_range(word, block.depth), turned.row<float>(0), turned.stride);
    multiply_sparse_block(turned, lists, block, 0, to);
  }
}

// a^T b. With a sparse `b` it is the transpose of b^T a.
void multiply_sparse_gradient(Context& context, const GemmArgs& args, bool sparse_a) {
  constexpr int kFeatures = 256;
  const Matrix& sparse = sparse_a ? args.a : args.b;
  const Panels dense = pack(context, sparse_a ? args.b : args.a, Packing::kRows, false);
  const int tasks = std::min(ceil_div(sparse.cols, kLineFloats),
                             round_up(ceil_div(sparse.cols, kFeatures), context.threads()));
  context.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
    const Range features = Range{0, sparse.cols}.part(task, tasks, kLineFloats);
    const Matrix part = sparse.col_range(features.first, features.size());
    if (args.a_column_sums) {
      const Range cols = Range{0, args.a.cols}.part(task, tasks, kLineFloats);
      for (int row = 0; row < args.a.rows; ++row) {
        add_row(args.a.row<float>(row) + cols.first, args.a_column_sums.row<float>(0) + cols.first,
                cols.size());
      }
    }
    if (sparse_a) {
      multiply_transposed_sparse(
          part, dense, {args.c.row_range(features.first, part.cols), args.accumulate}, scratch);
      return;
    }
    const Matrix product =
        scratch.matrix(part.cols, dense.cols + kLineFloats).col_range(0, dense.cols);
    multiply_transposed_sparse(part, dense, {product}, scratch);
    const Matrix turned = scratch.matrix(kLineFloats, round_up(part.cols, kLanes));
    for (int first = 0; first < dense.cols; first += kLineFloats) {
      const int count = std::min(kLineFloats, dense.cols - first);
      const Matrix c = args.c.row_range(first, count).col_range(features.first, part.cols);
      transpose(product.col_range(first, count), turned.row<float>(0), turned.stride);
      if (!args.accumulate) zero_rows(c, {0, count});
      add_rows(turned, c, {0, count});
    }
  });
}

// out[k] = the dot product of `a` with word k of every panel, for four values of k.
HWY_INLINE void dot_with_words(const float* a, const Panels& block, const std::uint8_t* places,
                               float* out) {
  const int cols = block.cols;
  const std::ptrdiff_t panel_words = std::ptrdiff_t{block.depth} * kTileCols;
  const float* words[4];
  Vec sums[4];
  ONMT_UNROLL for (int i = 0; i < 4; ++i) {
    words[i] = block.data + std::ptrdiff_t{places[i]} * kTileCols;
    sums[i] = zeros();
  }
  for (int first = 0; first < cols; first += kTileCols) {
    ONMT_UNROLL for (int col = 0; col < kTileCols; col += kLanes) {
      const int left = cols - first - col;
      if (left <= 0) break;
      const Vec values = load(a + first + col, left);
      ONMT_UNROLL for (int i = 0; i < 4; ++i) sums[i] =
          hn::MulAdd(values, load(words[i] + col, left), sums[i]);
    }
    ONMT_UNROLL for (const float*& word : words) word += panel_words;
  }
  hn::StoreU(four_sums(sums), hn::Full128<float>(), out);
}

// a b where `needed` is not zero, and zero elsewhere. A column of `b` is a word of its packed
// transpose, which the forward pass has made.
void multiply_needed(Context& context, const GemmArgs& args) {
  constexpr int kRows = 192;
  const Panels b = pack(context, args.b, Packing::kTransposed, args.b_is_weight);
  const int blocks = ceil_div(b.depth, kDepthBlock);
  const int row_parts = round_up(ceil_div(args.c.rows, kRows), context.threads());
  context.run(blocks * row_parts, [&](int task, Scratch& /*scratch*/) HWY_ATTR {
    const Range rows = Range{0, args.c.rows}.part(task % row_parts, row_parts);
    const int word = task / row_parts * kDepthBlock;
    const Panels block = b.block(word);
    Nonzeros list;
    float products[kDepthBlock];
    for (int row = rows.first; row < rows.end; ++row) {
      float* out = args.c.row<float>(row) + word;
      const float* needed = args.needed.row<float>(row) + word;
      list.find(needed, block.depth);
      for (int i = 0; i < block.depth; i += kLineFloats)
        __builtin_prefetch(needed + args.needed.stride + i, 0, 2);
      std::memset(out, 0, block.depth * sizeof(float));
      for (int i = 0; i < list.count; i += 4)
        dot_with_words(args.a.row<float>(row), block, list.places + i, products + i);
      for (int i = 0; i < list.count; ++i) out[list.places[i]] = products[i];
    }
  });
}

}  // namespace

bool multiply_if_sparse(Context& context, const GemmArgs& args) {
  const bool sparse_a = is_sparse(args.a);
  if (args.transpose_a && (sparse_a || is_sparse(args.b))) {
    multiply_sparse_gradient(context, args, sparse_a);
  } else if (sparse_a) {
    multiply_sparse_rows(context, args);
  } else if (is_sparse(args.needed)) {
    multiply_needed(context, args);
  } else {
    return false;
  }
  return true;
}

ONMT_SIMD_END
