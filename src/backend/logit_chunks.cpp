// Runs the output layer, forward and backward, on a few rows at a time.
#include "onmt/backend/logit_chunks.h"

#include <algorithm>
#include <vector>

namespace onmt {

void for_logit_chunks(Backend& backend, const LogitChunkArgs& args, const ChunkLoss& loss) {
  const int views = static_cast<int>(args.views.size());
  const int rows = args.views.front().hidden.rows;
  if (rows == 0) return;
  const int chunks = ceil_div(rows, args.room.rows / views);
  const int chunk_rows = round_up(ceil_div(rows, chunks), kPadMultiple);
  std::vector<Matrix> logits(views);
  for (int first = 0; first < rows; first += chunk_rows) {
    const int count = std::min(chunk_rows, rows - first);
    for (int view = 0; view < views; ++view) {
      logits[view] = args.room.row_range(view * chunk_rows, count);
      backend.gemm({.a = args.views[view].hidden.row_range(first, count),
                    .b = args.weight,
                    .c = logits[view],
                    .transpose_b = true,
                    .bias = args.bias,
                    .b_is_weight = true});
    }
    loss(first, logits);
    for (int view = 0; view < views; ++view) {
      const auto& [hidden, d_hidden] = args.views[view];
      if (d_hidden) {
        backend.gemm({.a = logits[view],
                      .b = args.weight,
                      .c = d_hidden.row_range(first, count),
                      .b_is_weight = true});
      }
      if (!args.d_weight) continue;
      backend.gemm({.a = logits[view],
                    .b = hidden.row_range(first, count).col_range(0, args.d_weight.cols),
                    .c = args.d_weight,
                    .transpose_a = true,
                    .accumulate = true,
                    .a_column_sums = args.d_bias});
    }
  }
}

}  // namespace onmt
