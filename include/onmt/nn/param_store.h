// The layout of a model's parameters in flat buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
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

enum class ParamRole { kMatrix, kEmbedding, kBias, kGain, kAdapterDown, kAdapterUp };

// A tensor as files hold it: [rows, cols] at logical sizes, or [cols] for a bias or a gain.
struct TensorSpec {
  std::string name;
  ParamRole role = ParamRole::kMatrix;
  Axis rows, cols;
  std::size_t offset = 0;  // elements from the start of a flat buffer; the store sets it
  bool trainable = true;   // likewise

  bool is_vector() const { return role == ParamRole::kBias || role == ParamRole::kGain; }
  bool is_adapter() const {
    return role == ParamRole::kAdapterDown || role == ParamRole::kAdapterUp;
  }
  // Whether it is the weight of a linear layer in an attention or feed-forward sublayer.
  bool is_projection() const;
  std::vector<std::int64_t> shape() const;
  std::size_t logical_elements() const;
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

// LoRA (Hu et al. 2021): the model is frozen, and each chosen projection W acts as
// W + alpha / rank * B A. Its module M gains the tensors M.lora_A [rank, in] and M.lora_B [out,
// rank].
struct LoraOptions {
  // "all", or endings of module names, such as linear_query or context_attn.linear_values. The last
  // part may be Hugging Face's name for it. Empty turns LoRA off.
  std::vector<std::string> layers;
  int rank = 2;
  double alpha = 1;
  double dropout = 0;  // of the input to A
  bool train_embeddings = false;
};

inline constexpr const char* kLoraDownSuffix = ".lora_A";
inline constexpr const char* kLoraUpSuffix = ".lora_B";

// The adapters of one weight, which may stack several projections.
struct Adapter {
  struct Up {
    Param weight;          // B
    int first_output = 0;  // the projection's first row in the stacked weight
  };

  Param down;  // the adapted projections' A, stacked in the order of `ups`
  std::vector<Up> ups;
  float scale = 1;
  float dropout = 0;
  std::uint32_t site = 0;
};

// The layout that all flat parameter buffers share: weights, gradients, moments and averages.
// Trainable parameters come first, in order of declaration, so that frozen ones need no gradient.
class ParamStore {
 public:
  // Matrices are stacked by rows and vectors end to end.
  Param declare(std::vector<TensorSpec> parts, bool trainable);
  // Assigns the offsets, after the last declaration.
  void finish();
  // The same, after adding adapters to those of the chosen projections that are trainable and
  // freezing the rest. Throws UserError if a name chooses nothing.
  void finish(const LoraOptions& lora);

  // By Param::index.
  const std::vector<ParamLayout>& params() const { return params_; }
  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  // By the Param::index of the adapted weight.
  const std::map<int, Adapter>& adapters() const { return adapters_; }
  // Padded elements of a whole buffer, and of its trainable start.
  std::size_t size() const { return size_; }
  std::size_t trainable_size() const { return trainable_size_; }
  // Without padding, as the log reports it.
  std::size_t logical_size() const;
  std::size_t logical_trainable_size() const;

 private:
  std::map<int, Adapter> adapters_;
  std::vector<TensorSpec> tensors_;
  std::vector<ParamLayout> params_;
  std::size_t size_ = 0;
  std::size_t trainable_size_ = 0;
};

}  // namespace onmt
