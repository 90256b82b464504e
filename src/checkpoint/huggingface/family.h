// The families of Hugging Face models that can be read and written.
#pragma once

#include <map>
#include <string>

#include "checkpoint/huggingface/weights.h"
#include "onmt/checkpoint/checkpoint.h"
#include "onmt/text/codec_contents.h"
#include "text/codec/model_folder.h"

namespace onmt {

// What an export writes. Every folder also gets source.spm and target.spm.
struct FolderFiles {
  TensorMap tensors;                   // model.safetensors
  Json config, generation, tokenizer;  // config.json, generation_config.json, tokenizer_config.json
  // Any other files, by name.
  std::map<std::string, Json> settings;
  std::map<std::string, std::string> bytes;
};

// The file families/NAME.cpp defines `Family NAME_family()`, and family.cpp lists NAME. The
// functions throw UserError, and the caller adds the folder's name.
struct Family {
  Words model_types;         // of config.json
  std::string architecture;  // optional: a class in config.json that means this family too
  Checkpoint (*read)(const ModelFolder& folder) = nullptr;
  // These two are null for a family that is never written.
  TensorNames (*tensor_names)(const ModelConfig& model) = nullptr;
  // Completes `files`, whose `tensors` and `generation` are filled in already.
  void (*write)(const Checkpoint& checkpoint, const TextCodec& codec, FolderFiles& files) = nullptr;
};

// The family that can write this model; null if it was not imported as a translation model.
const Family* family_of(const ModelConfig& model);

// Our -pos_ffn_activation_fn for one of their activation names, and back.
void read_activation(const std::string& name, bool gated, ModelConfig& model);
std::string activation_name(const ModelConfig& model);

// `model` with its vocabulary sizes set. Throws UserError if it has a value out of range.
ModelConfig checked_model(ModelConfig model, const CodecContents& codec);
// Throws UserError unless an export's config.json gives `reread`, the checkpoint's own model.
void require_exportable(const Checkpoint& checkpoint, const ModelConfig& reread);
// The last value of one of the checkpoint's dropout options.
double dropout_rate(const Checkpoint& checkpoint, const std::string& option, double fallback);

}  // namespace onmt
