// Reads the settings and tensors of a Hugging Face folder.
#include "checkpoint/huggingface/folder.h"

#include <fmt/core.h>

#include "checkpoint/importers.h"
#include "checkpoint/native/safetensors.h"
#include "checkpoint/torch/torch_file.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

TensorMap torch_state_dict(const std::string& path) {
  TorchFile file(path);
  TensorMap tensors;
  for (const auto& [name, record] : file.root().entries()) {
    if (name.text().size() > 256 || tensors.size() > 20'000) {
      throw Malformed("it is no model's list of tensors");
    }
    if (TorchFile::is_float_tensor(record)) tensors[name.text()] = file.tensor(record);
  }
  return tensors;
}

}  // namespace

std::string required_file(const std::string& folder, const std::string& name) {
  if (!is_file(folder + "/" + name)) throw Malformed(fmt::format("it has no {}", name));
  return folder + "/" + name;
}

Value optional_settings(const std::string& folder, const std::string& name) {
  return is_file(folder + "/" + name) ? read_json_file(folder + "/" + name) : Value::dict();
}

TensorMap folder_tensors(const std::string& folder) {
  for (const std::string name : {"model.safetensors", "pytorch_model.bin"}) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (is_file(path + ".index.json") && !is_file(path)) {
      throw Malformed("its weights are in several shards; save them as one model.safetensors");
    }
    if (!is_file(path)) continue;
    refuse_lfs_pointer(path);
    if (name.ends_with(".safetensors")) return SafetensorsFile(path).load_floats();
    return reading("cannot use " + path, [&] { return torch_state_dict(path); });
  }
  throw Malformed(fmt::format("there is no model.safetensors or pytorch_model.bin in {}", folder));
}

const HostTensor& required_tensor(const TensorMap& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) throw Malformed("its weights lack " + name);
  return found->second;
}

Words size_setting(const Value& config, const std::string& key) {
  if (config.get(key).kind() != Value::Kind::kInteger) {
    throw Malformed("its config.json gives no " + key);
  }
  return {std::to_string(config.at(key).integer())};
}

Words activation_setting(const std::string& name) {
  if (name == "relu" || name == "gelu") return {name};
  if (name == "swish" || name == "silu") return {"swish"};
  throw Malformed(fmt::format("its activation '{:.40}' is not relu, gelu or swish", name));
}

Checkpoint load_hugging_face(const std::string& folder) {
  return reading("cannot use the model folder " + folder, [&] {
    if (is_file(folder + "/model.bin") && is_file(folder + "/config.json")) {
      throw Malformed("it is a CTranslate2 export; name the model that it was made from");
    }
    const Value config = read_json_file(required_file(folder, "config.json"));
    const std::string type = config.get("model_type", "").text();
    if (type != "marian" && type != "bert" && type != "xlm-roberta") {
      throw Malformed(fmt::format(
          "its model_type is '{:.40}'; onmt imports marian (OPUS-MT), and bert and xlm-roberta "
          "sentence encoders",
          type));
    }
    Checkpoint checkpoint =
        type == "marian" ? import_marian(folder, config) : import_sentence_encoder(folder, config);
    require_matching_tensors(checkpoint);
    checkpoint.origin = CheckpointOrigin::kHuggingFace;
    checkpoint.path = folder;
    return checkpoint;
  });
}

}  // namespace onmt
