// Sums over rows in a fixed order, for bias and gain gradients.
#pragma once

#include <initializer_list>

#include "backend/cpu/simd/vector.h"

ONMT_SIMD_BEGIN

// Calls body(rows, sums, scratch) on pieces of the rows of `shape`. `sums` is the piece's own, with
// one zeroed row per target. The pieces' sums are then added to the targets that are present, in
// order, so the result does not depend on which thread ran what.
template <typename Body>
void sum_over_rows(Context& context, const Matrix& shape, std::initializer_list<Matrix> targets,
                   const Body& body) {
  const int tasks = context.task_count(shape.rows, shape.cols);
  const auto count = static_cast<int>(targets.size());
  const Matrix partial = context.shared().matrix(tasks * count, round_up(shape.cols, 16));
  context.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
    const Matrix sums = partial.row_range(task * count, count);
    zero_rows(sums, {0, count});
    body(Range{0, shape.rows}.part(task, tasks), sums, scratch);
  });
  const int lines = partial.cols / 16;
  context.for_ranges(lines, partial.rows * 16, [&](Range part, Scratch& /*scratch*/) HWY_ATTR {
    const int first = part.first * 16;
    const int cols = std::min(part.end * 16, shape.cols) - first;
    for (int row = 0; row < partial.rows; ++row) {
      const Matrix& target = targets.begin()[row % count];
      if (target) add_row(partial.row<float>(row) + first, target.row<float>(0) + first, cols);
    }
  });
}

ONMT_SIMD_END
