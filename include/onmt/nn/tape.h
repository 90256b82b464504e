// Records the backward pass.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "onmt/backend/arena.h"
#include "onmt/nn/weights.h"

namespace onmt {

// An activation. If it depends on a parameter that is being trained, it also has a slot for its
// gradient. The slot stays empty until the first backward step that writes it; later ones add to
// it, so nothing is ever zero-filled. Without a slot, no backward step runs below the activation.
struct Var {
  Tensor value;
  std::shared_ptr<Tensor> gradient;
  const std::uint32_t* row_keys = nullptr;  // of the batch whose rows it has; see Dropout
  bool from_relu = false;                   // then its gradient is discarded wherever it is zero

  const Matrix& matrix() const { return value.matrix; }
};

// The backward pass of one micro-batch: each operation records a step, and they run in reverse.
class Tape {
 public:
  // Told that the parameter gradients from `offset` to the end of the flat buffer are complete.
  using Progress = std::function<void(std::size_t offset)>;

  Tape(const ParamStore& store, const ParamViews& gradients)
      : store_(store), gradients_(gradients) {}

  // Where the next recorded step adds the gradient of `param`; absent if it is frozen or absent.
  Matrix gradient_of(Param param);
  // The projections' gradients hold stale values, so the first step to reach each overwrites it.
  void overwrite_projections();
  // Whether a backward step that is about to run adds to the gradient of `weight`.
  bool adds_to(Param weight);
  void record(std::function<void()> step);
  // Runs and drops the steps, so activations are freed as it goes.
  void backward(const Progress& progress = {});

 private:
  struct Step {
    std::function<void()> run;
    std::size_t earlier_steps_end = 0;  // steps recorded before it write gradients below this
  };

  const ParamStore& store_;
  const ParamViews& gradients_;
  std::vector<Step> steps_;
  std::vector<bool> stale_;  // by Param::index; empty if none is
  std::size_t recorded_end_ = 0;
  std::size_t claimed_end_ = 0;
};

}  // namespace onmt
