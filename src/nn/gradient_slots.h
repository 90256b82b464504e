// How operations hand the gradients of activations to each other.
#pragma once

#include <memory>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/nn/ops.h"

// A backward step captures the Tensors that it reads, and only those: whatever no step holds is
// free for reuse as soon as the forward pass lets go of it.
namespace onmt {

using GradientSlot = std::shared_ptr<Tensor>;

// Where the next recorded step adds the gradient of `param`; absent without a tape too.
inline Matrix claim_gradient(const Pass& pass, Param param) {
  return pass.tape != nullptr ? pass.tape->gradient_of(param) : Matrix{};
}

// The result of an operation over the rows of `input`. It gets a slot only if one of `reasons`,
// which are its inputs' slots and its parameters' gradients, is present.
template <typename... Reasons>
Var result_of(Tensor value, const Var& input, const Reasons&... reasons) {
  const bool differentiable = (static_cast<bool>(reasons) || ...);
  return {std::move(value), differentiable ? std::make_shared<Tensor>() : nullptr, input.row_keys};
}

inline Tensor take_gradient(const GradientSlot& slot) {
  require(static_cast<bool>(*slot), "a variable was never used, so it has no gradient");
  return std::exchange(*slot, {});
}

// Does nothing without a slot.
inline void give_gradient(const GradientSlot& slot, Tensor gradient) {
  if (!slot) return;
  require(!*slot, "a gradient would be overwritten");
  *slot = std::move(gradient);
}

// The gradient of `value`, allocated if this is its first writer; absent without a slot.
inline Matrix gradient_in(const Pass& pass, const GradientSlot& slot, const Matrix& value) {
  if (!slot) return {};
  if (!*slot) *slot = pass.tensor(value.rows, value.cols);
  return slot->matrix;
}

// Records the backward step of an activation that has been run, and returns its result `out`.
Var record_activation(const Pass& pass, const ActivationArgs& forward, Branch in, Tensor out);

}  // namespace onmt
