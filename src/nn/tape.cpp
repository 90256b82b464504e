// Records the backward pass.
#include "onmt/nn/tape.h"

#include <algorithm>

namespace onmt {

Matrix Tape::gradient_of(Param param) {
  const Matrix gradient = gradients_[param];
  if (gradient) {
    const ParamLayout& layout = store_.params()[param.index];
    claimed_end_ = std::max(claimed_end_, layout.offset + layout.elements());
  }
  return gradient;
}

void Tape::overwrite_projections() {
  stale_.clear();
  for (const ParamLayout& param : store_.params()) {
    stale_.push_back(store_.tensors()[param.first_tensor].is_projection());
  }
}

bool Tape::adds_to(Param weight) {
  if (stale_.empty() || !stale_[weight.index]) return true;
  stale_[weight.index] = false;
  return false;
}

void Tape::record(std::function<void()> step) {
  steps_.push_back({std::move(step), recorded_end_});
  recorded_end_ = claimed_end_;
}

void Tape::backward(const Progress& progress) {
  while (!steps_.empty()) {
    steps_.back().run();
    const std::size_t complete_from = steps_.back().earlier_steps_end;
    steps_.pop_back();
    if (progress) progress(complete_from);
  }
  recorded_end_ = claimed_end_ = 0;
}

}  // namespace onmt
