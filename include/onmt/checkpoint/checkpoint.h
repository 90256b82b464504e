// A model with everything that goes with it, and its loading and saving.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "onmt/base/error.h"
#include "onmt/base/host_tensor.h"
#include "onmt/base/options.h"
#include "onmt/model/config.h"

namespace onmt {

// The program that trained the weights. Converting and averaging keep it.
enum class CheckpointOrigin { kOnmt, kOpenNmtPy, kHuggingFace };

// How an imported sentence encoder turns its hidden states into one vector.
struct SentenceHead {
  enum class Pooling { kMean, kCls };

  Pooling pooling = Pooling::kMean;
  // Applied after pooling: "weight" [outputs, hidden_size] and an optional "bias". Empty if none.
  // An optional "residual" of the same shape projects the input, which is added after the tanh.
  TensorMap dense;
  bool dense_tanh = false;
  bool normalize = false;  // to unit length, last
  int max_tokens = 0;      // longer input is cut to this, special tokens included
  int kept_dims = 0;       // if positive, the vector is cut to this many at the very end
};

// What training needs, beyond the weights, to go on exactly where it stopped.
struct TrainingState {
  std::int64_t step = 0;        // updates done
  std::int64_t adam_steps = 0;  // those of them that Adam applied, for its bias correction
  TensorMap first_moments;      // by weight name; empty for SGD, and without frozen weights
  TensorMap second_moments;
  TensorMap raw_weights;     // those being trained, when Checkpoint::weights is their average
  std::string trainer_json;  // belongs to the trainer; empty when another program wrote the file
  // The state of optimisers other than Adam, by its name and then the weight's.
  std::map<std::string, TensorMap> other_states;

  // An optimiser's state by name, Adam's "exp_avg" and "exp_avg_sq" included; null if unknown.
  const TensorMap* find(const std::string& state) const;
  void clear_optimizer_states();
};

// LoRA: for a module M, `tensors` has M.lora_A [rank, in] and M.lora_B [out, rank], and the model's
// real weight is M.weight + alpha / rank * B A. All modules have the same rank.
struct LoraAdapter {
  double alpha = 1;
  TensorMap tensors;

  int rank() const;
  Words modules() const;
};

// The names of a checkpoint's sets of tensors. Any other name is that of an optimiser's state.
inline constexpr const char* kWeightSection = "model";
inline constexpr const char* kAdapterSection = "adapter";
inline constexpr const char* kRawWeightSection = "weights";

// The next values of an fp32 tensor. All pieces of one tensor come together, and in order.
struct TensorPiece {
  std::string section;
  std::string name;
  std::vector<float> values;
};

// A model and everything that goes with it. Copies share the tensors' bytes.
struct Checkpoint {
  ModelConfig model;
  // Under OpenNMT-py's names, at logical shapes, in any dtype. A tied tensor appears once, under
  // the first of: the encoder's embedding, the decoder's, `generator.weight`. A loaded tensor is
  // usually mapped from its file, and its pages leave memory when its last copy is destroyed.
  TensorMap weights;
  // The vocabularies and subword models, as TextCodec stores them.
  std::map<std::string, std::string> text;
  // The training options. Those of a .pt file include names that this program does not declare.
  OptionValues options;
  // Values of `translate` options that an imported model asks for, such as beam_size.
  OptionValues decoding_defaults;
  std::optional<SentenceHead> sentence_head;
  std::optional<TrainingState> training;
  CheckpointOrigin origin = CheckpointOrigin::kOnmt;
  // The file or folder that it was loaded from. Not saved.
  std::string path;
  // Only LoadScope::kEverything keeps it apart. Otherwise loading merges it into `weights`.
  std::optional<LoraAdapter> adapter;
  // For save_checkpoint, so that a large model need not be in host memory at once: tensors may then
  // have a shape and no data. It gives their pieces, in any order of tensors, and then nothing.
  std::function<std::optional<TensorPiece>()> feed;
  // As Shortlist::to_bytes gives it; empty if the model has none.
  std::string shortlist;

  // Makes the section if it is absent.
  TensorMap& section(const std::string& name);
  std::vector<std::pair<std::string, const TensorMap*>> sections() const;
};

// Takes pieces, and gives them to the tensors of `checkpoint` that have a shape and no data.
std::function<void(TensorPiece)> collect_into(Checkpoint& checkpoint);

// Adds the adapter, if there is one, to the weights. What the optimiser knew goes with it.
void merge_adapter(Checkpoint& checkpoint);

enum class LoadScope {
  kMetadata,  // no tensor is read or verified: `weights`, `text` and the state's maps may be empty
  kModel,     // for inference: `training` is absent, and its bytes are never touched
  kEverything,  // `training` too, if the file has it
};

// A file that is cut short or fails its checksum, as opposed to one of a foreign or newer kind.
struct DamagedFile : UserError {
  using UserError::UserError;
};

// Loads what -model or -train_from names: one of our files, a run's prefix (best, else last), an
// OpenNMT-py .pt (if missing, the .safetensors beside it) or a Hugging Face folder. The weights
// are checked against `model`. Throws UserError, naming `option`, if there is no such model.
Checkpoint load_model(const std::string& option, const std::string& name,
                      LoadScope scope = LoadScope::kModel);

// The file or folder that `load_model` would try first.
std::string resolve_model(const std::string& option, const std::string& name);

// Our own format (docs/reference/formats.md). Saving is atomic, and equal checkpoints give equal
// bytes.
Checkpoint load_checkpoint(const std::string& path, LoadScope scope);
void save_checkpoint(const Checkpoint& checkpoint, const std::string& path);

// Writes a .pt that OpenNMT-py 3.5 translates with and trains on from, atomically.
void save_pytorch(const Checkpoint& checkpoint, const std::string& path);
// Throws UserError, naming the option, if OpenNMT-py has no such model.
void require_pytorch_can_express(const ModelConfig& model);

// 16 hex digits that identify the tensors' names, shapes and bytes, whichever file held them.
std::string fingerprint(const TensorMap& tensors);

}  // namespace onmt
