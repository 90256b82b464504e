// Records the backward pass.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "onmt/backend/arena.h"
#include "onmt/nn/weights.h"

namespace onmt {

// An activation. In training it also has a slot for its gradient, which stays empty until the
// first backward step that writes it; later ones add to it, so nothing is ever zero-filled.
struct Var {
  Tensor value;
  std::shared_ptr<Tensor> gradient;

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
  std::size_t recorded_end_ = 0;
  std::size_t claimed_end_ = 0;
};

}  // namespace onmt
