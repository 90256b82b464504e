// The layout of a model's parameters in flat buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "onmt/backend/matrix.h"

namespace onmt {

// One dimension of a parameter: `groups` runs (heads, say) of `logical` entries, each padded.
struct Axis {
  int groups = 1;
  int logical = 1;
  int padded = 1;

  static Axis of(int logical, int groups = 1) {
    return {groups, logical, round_up(logical, kPadMultiple)};
  }
  int logical_size() const { return groups * logical; }
  int padded_size() const { return groups * padded; }
  int padded_index(int index) const { return index / logical * padded + index % logical; }
};

enum class ParamRole { kMatrix, kEmbedding, kBias, kGain };

// A tensor as files hold it: [rows, cols] at logical sizes, or [cols] for a bias or a gain.
struct TensorSpec {
  std::string name;
  ParamRole role = ParamRole::kMatrix;
  Axis rows, cols;
  std::size_t offset = 0;  // elements from the start of a flat buffer; the store sets it
  bool trainable = true;   // likewise

  bool is_vector() const { return role == ParamRole::kBias || role == ParamRole::kGain; }
  std::vector<std::int64_t> shape() const;
  std::size_t padded_elements() const;
};

// A handle to what one operation reads: one tensor, or several stacked (query, key and value).
struct Param {
  int index = -1;
  explicit operator bool() const { return index >= 0; }
};

// A parameter's dense, padded matrix within a flat buffer, and the tensors that it is made of.
struct ParamLayout {
  std::size_t offset = 0;
  int rows = 0;
  int cols = 0;
  bool trainable = true;
  std::size_t first_tensor = 0;
  std::size_t tensor_count = 0;

  std::size_t elements() const { return static_cast<std::size_t>(rows) * cols; }
};

// The layout that all flat parameter buffers share: weights, gradients, moments and averages.
// Trainable parameters come first, in order of declaration, so that frozen ones need no gradient.
class ParamStore {
 public:
  // Matrices are stacked by rows and vectors end to end.
  Param declare(std::vector<TensorSpec> parts, bool trainable);
  // Assigns the offsets, after the last declaration.
  void finish();

  // By Param::index.
  const std::vector<ParamLayout>& params() const { return params_; }
  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  // Padded elements of a whole buffer, and of its trainable start.
  std::size_t size() const { return size_; }
  std::size_t trainable_size() const { return trainable_size_; }
  // Without padding, as the log reports it.
  std::size_t logical_size() const;

 private:
  std::vector<TensorSpec> tensors_;
  std::vector<ParamLayout> params_;
  std::size_t size_ = 0;
  std::size_t trainable_size_ = 0;
};

}  // namespace onmt
