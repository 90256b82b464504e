// Runs the output layer, forward and backward, on a few rows at a time.
#pragma once

#include <functional>
#include <span>

#include "onmt/backend/backend.h"

namespace onmt {

// The hidden states of one run of a batch.
struct LogitView {
  Matrix hidden;
  Matrix d_hidden;  // optional, overwritten
};

struct LogitChunkArgs {
  std::span<const LogitView> views;  // of equal shape
  Matrix weight;                     // [padded classes, hidden.cols]
  Matrix bias;                       // optional
  // Optional, added to. `d_bias` needs a `d_weight`, which may be only the first columns of it.
  Matrix d_weight, d_bias;
  Matrix room;  // [views * the most rows of a chunk, padded classes]
};

// Gets each view's logits for the rows from `first_row` on. Where gradients are wanted, it must
// overwrite the logits by theirs.
using ChunkLoss = std::function<void(int first_row, std::span<const Matrix> logits)>;

// The chunks are as few as fit the room, and of equal size, so at most two GEMM shapes occur.
void for_logit_chunks(Backend& backend, const LogitChunkArgs& args, const ChunkLoss& loss);

}  // namespace onmt
