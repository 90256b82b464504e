#include "backend/cpu/simd/gemm.h"

#include "backend/cpu/simd/ops.h"

// The top level of matrix products: how they are divided among threads.
ONMT_SIMD_BEGIN
namespace {

// A weight gradient of at most this many values is divided along the depth instead.
constexpr std::size_t kSmallResult = 65536;

WordKind word_kind(const Context& context) {
  return context.settings().precision == Precision::kBf16 ? WordKind::kBf16 : WordKind::kFp32;
}

void fill_panels(Context& context, const Matrix& b, bool transposed, const Panels& panels) {
  if (transposed) {
    const std::size_t cost = static_cast<std::size_t>(b.cols) * kTileCols;
    context.for_ranges(
        ceil_div(b.rows, kTileCols), cost, [&](Range part, Scratch& scratch) HWY_ATTR {
          pack_transposed(b, {part.first * kTileCols, std::min(part.end * kTileCols, b.rows)},
                          panels, scratch);
        });
  } else {
    context.for_ranges(panels.depth, b.cols, [&](Range words, Scratch& /*scratch*/) HWY_ATTR {
      pack_rows(b, words, panels);
    });
  }
}

void multiply_rows(Context& context, const GemmArgs& args) {
  const Panels b = pack(context, args.b, args.transpose_b, args.b_is_weight);
  const ResultShape shape{args.c.rows, args.c.cols, args.a.cols, kTileRows};
  for_result_blocks(context, shape, [&](Range rows, Range cols, Scratch& scratch) HWY_ATTR {
    const Destination to{args.c.row_range(rows.first, rows.size()), args.accumulate,
                         optional_row(args.bias)};
    multiply(args.a.row_range(rows.first, rows.size()), b, cols, to, scratch);
  });
}

// a^T b, with each task taking some rows of the result.
void multiply_large_gradient(Context& context, const GemmArgs& args) {
  constexpr int kUnit = 24;  // whole strips and whole vectors
  const Panels b = pack(context, args.b, false, false);
  const int units = ceil_div(args.c.rows, kUnit);
  const int tasks =
      std::min(units, round_up(ceil_div(args.c.rows, kRowsPerTask), context.threads()));
  context.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
    const Range rows = Range{0, args.c.rows}.part(task, tasks, kUnit);
    const TransposedMultiplier multiplier(rows.size(), scratch);
    multiplier(args.a.col_range(rows.first, rows.size()), b,
               {args.c.row_range(rows.first, rows.size()), args.accumulate},
               static_cast<float*>(args.a_column_sums.col_range(rows.first, rows.size()).data));
  });
}

// a^T b over some rows of both.
void multiply_gradient_part(const GemmArgs& args, WordKind kind, Range rows, const Matrix& partial,
                            Scratch& scratch) {
  const int per_word = values_per_word(kind);
  const TransposedMultiplier multiplier(args.a.cols, scratch);
  Panels b{kind, kDepthBlock, args.b.cols};
  b.data = scratch.take(b.words());
  // The column sums follow the product.
  float* column_sums = args.a_column_sums ? partial.row<float>(args.c.rows) : nullptr;
  if (column_sums != nullptr) std::fill_n(column_sums, args.a.cols, 0.0F);
  const int blocks = ceil_div(rows.size(), kDepthBlock * per_word);
  for (int block = 0; block < blocks; ++block) {
    const Range part = rows.part(block, blocks, kPadMultiple);
    b.depth = part.size() / per_word;
    pack_rows(args.b.row_range(part.first, part.size()), {0, b.depth}, b);
    multiplier(args.a.row_range(part.first, part.size()), b,
               {partial.row_range(0, args.c.rows), block > 0}, column_sums);
  }
}

// a^T b, with each task taking some of the depth. The parts are then added in order.
void multiply_small_gradient(Context& context, const GemmArgs& args) {
  constexpr int kShortestPart = 64;
  const Matrix& c = args.c;
  const int parts = std::min(ceil_div(args.a.rows, kShortestPart), 4 * context.threads());
  const int part_rows = c.rows + ceil_div(c.rows, c.cols);
  const Matrix partial = context.shared().matrix(parts * part_rows, c.cols);
  context.run(parts, [&](int part, Scratch& scratch) HWY_ATTR {
    multiply_gradient_part(args, word_kind(context),
                           Range{0, args.a.rows}.part(part, parts, kPadMultiple),
                           partial.row_range(part * part_rows, part_rows), scratch);
  });
  const std::size_t cost = static_cast<std::size_t>(parts) * c.cols;
  context.for_ranges(c.rows, cost, [&](Range rows, Scratch& /*scratch*/) HWY_ATTR {
    if (!args.accumulate) zero_rows(c, rows);
    for (int part = 0; part < parts; ++part) {
      for (int row = rows.first; row < rows.end; ++row) {
        add_row(partial.row<float>(part * part_rows + row), c.row<float>(row), c.cols);
      }
      if (rows.first == 0 && args.a_column_sums) {
        add_row(partial.row<float>(part * part_rows + c.rows), args.a_column_sums.row<float>(0),
                c.rows);
      }
    }
  });
}

}  // namespace

Panels pack(Context& context, const Matrix& b, bool transposed, bool is_weight) {
  const WordKind kind = word_kind(context);
  Panels panels{kind, (transposed ? b.cols : b.rows) / values_per_word(kind),
                transposed ? b.rows : b.cols};
  const auto fill = [&](float* memory) {
    panels.data = memory;
    fill_panels(context, b, transposed, panels);
  };
  if (is_weight) {
    const Packing packing = transposed ? Packing::kTransposed : Packing::kRows;
    panels.data = context.weights().get(b, packing, panels.words(), fill);
  } else {
    fill(context.shared().take(panels.words()));
  }
  return panels;
}

void run(Context& context, const GemmArgs& args) {
  if (args.c.elements() == 0) return;
  if (context.settings().precision == Precision::kInt8 && args.transpose_b && args.b_is_weight) {
    multiply_int8(context, args);
  } else if (!args.transpose_a) {
    multiply_rows(context, args);
  } else if (args.c.elements() <= kSmallResult || args.a.rows == 0) {
    multiply_small_gradient(context, args);
  } else {
    multiply_large_gradient(context, args);
  }
}

ONMT_SIMD_END
