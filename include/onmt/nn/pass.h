// The context of one run through the model.
#pragma once

#include "onmt/backend/arena.h"
#include "onmt/backend/backend.h"
#include "onmt/nn/tape.h"
#include "onmt/nn/weights.h"

namespace onmt {

struct DropoutRates {
  float residual = 0;  // embeddings and each sublayer's output
  float attention = 0;
  float activation = 0;  // inside the feed-forward sublayer
};

// Layers hold no state, so training, scoring and decoding share them, and a Pass brings the rest.
// Inference sets only the first three fields. A Pass must outlive its backward pass.
struct Pass {
  Backend& backend;
  Arena& arena;
  const Weights& weights;
  Tape* tape = nullptr;
  DropoutRates dropout;
  const StepInputs* step = nullptr;  // device; needed with dropout or a tape
  std::uint32_t view = 0;  // runs of one batch with different views draw different dropout masks

  Matrix operator[](Param param) const { return weights.params[param]; }
  Tensor tensor(int rows, int cols) const { return arena.tensor(rows, cols, backend.info().dtype); }
  Var variable(Tensor value) const {
    return {std::move(value), tape != nullptr ? std::make_shared<Tensor>() : nullptr};
  }
};

}  // namespace onmt
