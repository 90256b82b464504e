// The list of model families, and the reading and writing of their folders.
#include "checkpoint/huggingface/family.h"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/huggingface/settings_files.h"
#include "checkpoint/malformed.h"
#include "checkpoint/native/safetensors.h"
#include "checkpoint/other_formats.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/paths.h"
#include "onmt/base/strings.h"

namespace onmt {

#define ONMT_FAMILIES(X) X(marian) X(m2m_100) X(mbart) X(t5) X(sentence_encoder)

#define ONMT_DECLARE_FAMILY(name) Family name##_family();
ONMT_FAMILIES(ONMT_DECLARE_FAMILY)

namespace {

const std::vector<Family>& families() {
#define ONMT_LIST_FAMILY(name) name##_family(),
  static const std::vector<Family> kFamilies = {ONMT_FAMILIES(ONMT_LIST_FAMILY)};
  return kFamilies;
}

const Family* find_family(const std::string& model_type) {
  for (const Family& family : families()) {
    if (std::ranges::count(family.model_types, model_type) > 0) return &family;
  }
  return nullptr;
}

const Family& family_in(const Settings& config) {
  const std::string type = config.text("model_type");
  if (const Family* family = find_family(type)) return *family;
  Words known;
  for (const Family& family : families()) {
    if (config["architectures"] == Json::array({family.architecture})) return family;
    known.insert(known.end(), family.model_types.begin(), family.model_types.end());
  }
  throw UserError(
      fmt::format("its model_type is '{:.40}'; onmt imports {}", type, fmt::join(known, ", ")));
}

Checkpoint read_folder(const std::string& path) {
  if (is_file(path + "/model.bin") && is_file(path + "/config.json")) {
    throw UserError("it is a CTranslate2 export; name the model that it was made from");
  }
  const ModelFolder folder(path);
  if (!folder.has("config.json") && folder.has("adapter_config.json")) {
    throw UserError(
        "it holds only an adapter; give it as -adapter, beside the model that it adapts");
  }
  if (!folder.has("config.json")) throw UserError("it has no config.json");
  Checkpoint checkpoint = family_in(folder.config()).read(folder);
  require_matching_tensors(checkpoint);
  checkpoint.origin = CheckpointOrigin::kHuggingFace;
  checkpoint.path = path;
  return checkpoint;
}

}  // namespace

const Family* family_of(const ModelConfig& model) {
  // The first release stored no family, and could fine-tune only Marian.
  const bool marian =
      model.position_encoding && model.position_encoding_type == PositionTable::kMarian;
  return find_family(model.family.empty() && marian ? "marian" : model.family);
}

void read_activation(const std::string& name, bool gated, ModelConfig& model) {
  using enum FeedForwardKind;
  model.tanh_gelu = name == "gelu_new" || name == "gelu_pytorch_tanh";
  if (name == "gelu" || model.tanh_gelu) {
    model.pos_ffn_activation_fn = gated ? kGatedGelu : kGelu;
  } else if (name == "swish" || name == "silu") {
    model.pos_ffn_activation_fn = gated ? kGatedSilu : kSwish;
  } else if (name == "relu" && !gated) {
    model.pos_ffn_activation_fn = kRelu;
  } else {
    throw UserError(fmt::format("its activation '{}{:.40}' is not relu, gelu, gelu_new or swish",
                                gated ? "gated-" : "", name));
  }
}

std::string activation_name(const ModelConfig& model) {
  if (model.activation() == Activation::kRelu) return "relu";
  if (model.activation() == Activation::kSilu) return "swish";
  return model.tanh_gelu ? "gelu_new" : "gelu";
}

ModelConfig checked_model(ModelConfig model, const CodecContents& codec) {
  model.src_vocab_size = codec.vocabularies.source.size();
  if (model.dec_layers > 0) model.tgt_vocab_size = codec.vocabularies.target.size();
  return ModelConfig::from_values(model.to_values());
}

void require_exportable(const Checkpoint& checkpoint, const ModelConfig& reread) {
  const OptionValues kept = reread.to_values();
  for (const auto& [name, words] : checkpoint.model.to_values()) {
    if (name.ends_with("_vocab_size") || (kept.contains(name) && kept.at(name) == words)) continue;
    throw UserError(
        fmt::format("-format huggingface: {} has {} {}, which its family cannot express; use "
                    "-format ctranslate2",
                    checkpoint.path, name, fmt::join(words, " ")));
  }
}

double dropout_rate(const Checkpoint& checkpoint, const std::string& option, double fallback) {
  const Words rates = value_or_empty(checkpoint.options, option);
  return rates.empty() ? fallback : std::strtod(rates.back().c_str(), nullptr);
}

Checkpoint load_hugging_face(const std::string& folder) {
  return reading<UserError, UserError>("cannot use the model folder " + folder,
                                       [&] { return read_folder(folder); });
}

void export_hugging_face(const Checkpoint& checkpoint, const std::string& folder) {
  const TextCodec codec = TextCodec::from_blobs(checkpoint.text);
  const Family* family = family_of(checkpoint.model);
  if (family == nullptr || codec.kind() == CodecKind::kOpenNmt) {
    throw UserError(fmt::format(
        "-format huggingface writes MarianMT, NLLB, M2M-100, mBART-50 and T5 models, imported or "
        "fine-tuned from a folder, and {} is not one; use -format ctranslate2 or pytorch",
        checkpoint.path));
  }
  FolderFiles files;
  reading("cannot export " + checkpoint.path, [&] {
    files.tensors = their_weights(checkpoint, family->tensor_names(checkpoint.model));
    files.generation = generation_settings(checkpoint, codec);
    family->write(checkpoint, codec, files);
  });
  files.settings["config.json"] = files.config;
  files.settings["generation_config.json"] = files.generation;
  files.settings["tokenizer_config.json"] = files.tokenizer;
  make_folder(folder);
  write_safetensors(folder + "/model.safetensors", {{"format", "pt"}},
                    stored_tensors(files.tensors));
  for (const auto& [name, bytes] : files.bytes) {
    write_file_atomically(fmt::format("{}/{}", folder, name), bytes);
  }
  write_subword_models(codec, folder);
  for (const auto& [name, settings] : files.settings) {
    write_file_atomically(fmt::format("{}/{}", folder, name), json_text(settings, 2) + "\n");
  }
}

}  // namespace onmt
