// Divides a GEMM among the threads.
#pragma once

#include "backend/cpu/simd/gemm/panels.h"

ONMT_SIMD_BEGIN

inline constexpr int kRowsPerTask = 96;
// The classes that the output layer takes at a time.
inline constexpr int kClassBlock = 256;

inline WordKind word_kind(const Context& context) {
  return context.settings().precision == Precision::kBf16 ? WordKind::kBf16 : WordKind::kFp32;
}

// Packs the right operand of a GEMM in parallel. A weight that the cache keeps is packed only the
// first time; anything else lasts as long as the shared scratch.
Panels pack(Context& context, const Matrix& b, Packing packing, bool is_weight);

// Calls body(rows, scratch) on pieces of a weight's `rows` that are whole panels of its transpose.
template <typename Body>
void for_panels(Context& context, Range rows, int weight_cols, const Body& body) {
  const int tasks = context.task_count(ceil_div(rows.size(), kTileCols),
                                       static_cast<std::size_t>(weight_cols) * kTileCols);
  context.run(tasks, [&](int task, Scratch& scratch)
                         HWY_ATTR { body(rows.part(task, tasks, kTileCols), scratch); });
}

struct ResultShape {
  int rows;
  int cols;
  int cost;  // of one value, in fp32 multiply-adds
  int tile_rows;
};

// Calls body(rows, cols, scratch) on blocks of a result whose columns are whole panels.
template <typename Body>
void for_result_blocks(Context& context, const ResultShape& c, const Body& body) {
  // Costs are counted in values that a row kernel reads. One takes as long as this many FMAs.
  constexpr int kProductsPerValue = 32;
  const int panels = ceil_div(c.cols, kTileCols);
  const int row_parts = ceil_div(c.rows, kRowsPerTask);
  const std::size_t cost =
      static_cast<std::size_t>(c.rows / row_parts) * kTileCols * c.cost / kProductsPerValue;
  const int col_parts =
      std::min(panels, ceil_div(context.task_count(row_parts * panels, cost), row_parts));
  context.run(row_parts * col_parts, [&](int task, Scratch& scratch) HWY_ATTR {
    body(Range{0, c.rows}.part(task / col_parts, row_parts, c.tile_rows),
         Range{0, c.cols}.part(task % col_parts, col_parts, kTileCols), scratch);
  });
}

ONMT_SIMD_END
