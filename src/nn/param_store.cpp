// The layout of a model's parameters in flat buffers.
#include "onmt/nn/param_store.h"

#include "onmt/base/error.h"

namespace onmt {
namespace {

// 256 bytes in 16 bits: cuBLASLt's fastest algorithms assume that alignment.
constexpr std::size_t kParamAlignment = 128;

}  // namespace

std::vector<std::int64_t> TensorSpec::shape() const {
  if (is_vector()) return {cols.logical_size()};
  return {rows.logical_size(), cols.logical_size()};
}

std::size_t TensorSpec::logical_elements() const {
  return static_cast<std::size_t>(rows.logical_size()) * cols.logical_size();
}

std::size_t TensorSpec::padded_elements() const {
  return static_cast<std::size_t>(rows.padded_size()) * cols.padded_size();
}

Param ParamStore::declare(std::vector<TensorSpec> parts, bool trainable) {
  ParamLayout layout{
      .trainable = trainable, .first_tensor = tensors_.size(), .tensor_count = parts.size()};
  for (TensorSpec& part : parts) {
    if (part.is_vector()) {
      layout.rows = 1;
      layout.cols += part.cols.padded_size();
    } else {
      require(layout.rows == 0 || layout.cols == part.cols.padded_size(),
              "stacked matrices differ in width");
      layout.rows += part.rows.padded_size();
      layout.cols = part.cols.padded_size();
    }
    part.trainable = trainable;
    tensors_.push_back(std::move(part));
  }
  params_.push_back(layout);
  return {static_cast<int>(params_.size()) - 1};
}

void ParamStore::finish() {
  size_ = 0;
  for (const bool trainable : {true, false}) {
    for (ParamLayout& param : params_) {
      if (param.trainable != trainable) continue;
      param.offset = size_;
      for (std::size_t part = 0; part < param.tensor_count; ++part) {
        TensorSpec& tensor = tensors_[param.first_tensor + part];
        tensor.offset = size_;
        size_ += tensor.padded_elements();
      }
      size_ = round_up(size_, kParamAlignment);
    }
    if (trainable) trainable_size_ = size_;
  }
}

std::size_t ParamStore::logical_size() const {
  std::size_t total = 0;
  for (const TensorSpec& tensor : tensors_) total += tensor.logical_elements();
  return total;
}

std::size_t ParamStore::logical_trainable_size() const {
  std::size_t total = 0;
  for (const TensorSpec& tensor : tensors_)
    total += tensor.trainable ? tensor.logical_elements() : 0;
  return total;
}

}  // namespace onmt
