// Divides a GEMM among the threads.
#include "backend/cpu/simd/gemm/gemm.h"

#include "backend/cpu/simd/gemm/int8.h"
#include "backend/cpu/simd/gemm/sparse.h"
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

// A weight gradient of at most this many values is divided along the depth instead.
constexpr std::size_t kSmallResult = 131072;

// Packs some rows of `b`.
void fill_panels(Context& context, const Matrix& b, Range rows, bool transposed,
                 const Panels& panels) {
  if (transposed) {
    for_panels(context, rows, b.cols, [&](Range part, Scratch& scratch) HWY_ATTR {
      pack_transposed(b, part, panels, scratch);
    });
    return;
  }
  const int per_word = values_per_word(panels.kind);
  const int first = rows.first / per_word;
  context.for_ranges(rows.size() / per_word, b.cols,
                     [&](Range part, Scratch& /*scratch*/) HWY_ATTR {
                       pack_rows(b, {first + part.first, first + part.end}, panels);
                     });
}

// The rows of `matrix` from `first` on, as far as there are `count` of them.
Upcoming rows_from(const Matrix& matrix, int first, int count) {
  if (first >= matrix.rows) return {};
  return {matrix.row<float>(first),
          static_cast<std::size_t>(std::min(count, matrix.rows - first)) * matrix.stride};
}

void multiply_rows(Context& context, const GemmArgs& args) {
  const Panels b = pack(context, args.b, args.transpose_b ? Packing::kTransposed : Packing::kRows,
                        args.b_is_weight);
  const ResultShape shape{args.c.rows, args.c.cols, args.a.cols, kTileRows};
  for_result_blocks(context, shape, [&](Range rows, Range cols, Scratch& scratch) HWY_ATTR {
    const Matrix a = args.a.row_range(rows.first, rows.size());
    const Destination to{
        args.c.row_range(rows.first, rows.size()).col_range(cols.first, cols.size()),
        args.accumulate, optional_row(args.bias.col_range(cols.first, 0)), args.relu};
    // The next task has either the same rows and the next panels, or the next rows.
    const Upcoming upcoming = cols.end < b.cols ? panels_from(b.block(0), cols.end, b.cols)
                                                : rows_from(args.a, rows.end, rows.size());
    multiply(as_words(b.kind, a, room_for_words(b.kind, a, scratch)), b, cols, to, upcoming);
  });
}

// a^T b, with each task taking some rows of the result.
void multiply_large_gradient(Context& context, const GemmArgs& args) {
  const Panels b = pack(context, args.b, Packing::kRows, false);
  const int per_word = values_per_word(b.kind);
  const int groups = ceil_div(args.c.rows, kGroupCols);
  const int tasks =
      std::min(groups, round_up(ceil_div(args.c.rows, kRowsPerTask), context.threads()));
  context.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
    // Whole cache lines, and where possible whole strips.
    const Range rows = Range{0, args.c.rows}.part(task, tasks, kGroupCols);
    const Matrix a = args.a.col_range(rows.first, rows.size());
    auto* column_sums = static_cast<float*>(args.a_column_sums.col_range(rows.first, 0).data);
    const ColumnStrips strips(b.kind, rows.size(), scratch);
    for (int word = 0; word < b.depth; word += kDepthBlock) {
      const Panels block = b.block(word);
      const int next = word + kDepthBlock < b.depth ? word + kDepthBlock : 0;
      strips.fill(a.row_range(word * per_word, block.depth * per_word), 0, column_sums);
      strips.multiply(block, {args.c.row_range(rows.first, a.cols), args.accumulate || word > 0},
                      panels_from(b.block(next), 0, b.cols));
    }
  });
}

// a^T b over some rows of both. It goes in short blocks, each of which fetches the next of `b`: an
// activation of the forward pass has long left the cache.
void multiply_gradient_part(const GemmArgs& args, WordKind kind, Range rows, Destination to,
                            float* column_sums, Scratch& scratch) {
  constexpr int kShortBlock = 128;
  const int per_word = values_per_word(kind);
  const ColumnStrips strips(kind, args.a.cols, scratch);
  Panels b{kind, kDepthBlock, args.b.cols};
  b.data = scratch.take(b.words());
  const int blocks = ceil_div(rows.size(), kShortBlock * per_word);
  for (int block = 0; block < blocks; ++block, to.accumulate = true) {
    const Range part = rows.part(block, blocks, kPadMultiple);
    b.depth = part.size() / per_word;
    pack_rows(args.b.row_range(part.first, part.size()), {0, b.depth}, b);
    strips.fill(args.a.row_range(part.first, part.size()), 0, column_sums);
    strips.multiply(b, to, rows_from(args.b.row_range(0, rows.end), part.end, part.size()),
                    rows_from(args.a.row_range(0, rows.end), part.end, part.size()));
  }
}

// a^T b, with each task taking some of the depth. The first adds to the result, and the others'
// sums follow in order.
void multiply_small_gradient(Context& context, const GemmArgs& args) {
  constexpr int kShortestPart = 64;
  const Matrix& c = args.c;
  const int parts = std::min(ceil_div(args.a.rows, kShortestPart), context.threads());
  const Matrix products = context.shared().matrix((parts - 1) * c.rows, c.cols);
  const Matrix sums = context.shared().matrix(parts - 1, round_up(c.rows, kLineFloats));
  const auto product_of = [&](int part) { return products.row_range((part - 1) * c.rows, c.rows); };
  context.run(parts, [&](int part, Scratch& scratch) HWY_ATTR {
    auto* column_sums = static_cast<float*>(args.a_column_sums.data);
    if (part > 0 && column_sums != nullptr) {
      column_sums = sums.row<float>(part - 1);
      zero_rows(sums, {part - 1, part});
    }
    multiply_gradient_part(
        args, word_kind(context), Range{0, args.a.rows}.part(part, parts, kPadMultiple),
        part == 0 ? Destination{c, args.accumulate} : Destination{product_of(part)}, column_sums,
        scratch);
  });
  if (parts == 1) return;
  const std::size_t cost = static_cast<std::size_t>(parts) * c.cols;
  context.for_ranges(c.rows, cost, [&](Range rows, Scratch& /*scratch*/) HWY_ATTR {
    for (int part = 1; part < parts; ++part) {
      add_rows(product_of(part), c, rows);
      if (rows.first == 0 && args.a_column_sums) {
        add_row(sums.row<float>(part - 1), args.a_column_sums.row<float>(0), c.rows);
      }
    }
  });
}

void multiply_whole(Context& context, const GemmArgs& args) {
  const Precision precision = context.settings().precision;
  if (precision == Precision::kFp32 && multiply_if_sparse(context, args)) return;
  if (precision == Precision::kInt8 && args.transpose_b && args.b_is_weight) {
    multiply_int8(context, args);
  } else if (!args.transpose_a) {
    multiply_rows(context, args);
  } else if (args.a.rows == 0) {
    if (!args.accumulate) zero_rows(args.c, {0, args.c.rows});
  } else if (args.c.elements() <= kSmallResult) {
    multiply_small_gradient(context, args);
  } else {
    multiply_large_gradient(context, args);
  }
}

// The even number of rows after which `a` only repeats itself. Padding rows are all alike, and when
// one line is translated they are most of the rows.
int rows_before_repeats(const Matrix& a) {
  int rows = a.rows;
  const float* last = a.row<float>(rows - 1);
  const auto repeats = [&](int row) {
    return std::memcmp(a.row<float>(row), last, a.cols * sizeof(float)) == 0;
  };
  while (rows > 2 && repeats(rows - 3) && repeats(rows - 2)) rows -= 2;
  return rows;
}

}  // namespace

Panels pack(Context& context, const Matrix& b, Packing packing, bool is_weight) {
  const WordKind kind = word_kind(context);
  const bool transposed = packing == Packing::kTransposed;
  Panels panels{kind, (transposed ? b.cols : b.rows) / values_per_word(kind),
                transposed ? b.rows : b.cols};
  if (packing == Packing::kClassBlocks) panels.depth_block = kClassBlock / values_per_word(kind);
  const auto fill = [&](float* memory, Range rows) {
    panels.data = memory;
    fill_panels(context, b, rows, transposed, panels);
  };
  if (is_weight && context.weights().keeps(b)) {
    panels.data = context.weights().get(b, packing, panels.words(), fill);
  } else {
    fill(context.shared().take(panels.words()), {0, b.rows});
  }
  return panels;
}

void run(Context& context, const GemmArgs& args) {
  if (args.c.elements() == 0) return;
  if (!args.transpose_b || args.accumulate) return multiply_whole(context, args);
  GemmArgs distinct = args;
  const int rows = distinct.a.rows = distinct.c.rows = rows_before_repeats(args.a);
  multiply_whole(context, distinct);
  for (int row = rows; row < args.c.rows; ++row) {
    std::memcpy(args.c.row<float>(row), args.c.row<float>(rows - 1), args.c.cols * sizeof(float));
  }
}

ONMT_SIMD_END
