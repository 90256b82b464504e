// LoRA adapters in the files of Hugging Face's PEFT, in both directions.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "checkpoint/huggingface/family.h"
#include "checkpoint/malformed.h"
#include "checkpoint/native/safetensors.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/strings.h"
#include "onmt/checkpoint/adapter.h"
#include "onmt/model/transformer.h"

namespace onmt {
namespace {

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterTensors = "adapter_model.safetensors";

// Ours to theirs, for every projection. A model of no Hugging Face family keeps our names.
std::map<std::string, std::string> projection_names(const ModelConfig& model) {
  const Family* family = family_of(model);
  std::map<std::string, std::string> theirs;
  if (family != nullptr && family->tensor_names != nullptr)
    theirs = family->tensor_names(model).modules;
  const Transformer transformer(model);
  std::map<std::string, std::string> names;
  for (const TensorSpec& spec : transformer.store().tensors()) {
    if (!spec.is_projection()) continue;
    const std::string module = spec.name.substr(0, spec.name.rfind('.'));
    names[module] = theirs.contains(module) ? theirs.at(module) : module;
  }
  return names;
}

std::string peft_tensor_name(const std::string& module, const char* suffix) {
  return fmt::format("base_model.model.{}{}.weight", module, suffix);
}

void require_plain_lora(const Settings& config) {
  if (const std::string type = config.text("peft_type"); type != "LORA") {
    throw UserError(fmt::format("its peft_type is '{:.40}', and only LORA is read", type));
  }
  const auto refuse = [](const std::string& key) {
    return UserError(fmt::format(
        "it sets {}, which is more than plain LoRA; merge it with PEFT's merge_and_unload", key));
  };
  for (const char* key : {"use_dora", "fan_in_fan_out", "rank_pattern", "alpha_pattern",
                          "layer_replication", "alora_invocation_tokens"}) {
    if (!config[key].empty() && config[key] != false) throw refuse(key);
  }
  // These begin by changing the base model's weights, which the folder does not hold.
  const Json& start = config["init_lora_weights"];
  for (const char* method : {"pissa", "olora", "loftq", "corda"}) {
    if (start.is_string() && start.get<std::string>().starts_with(method)) {
      throw refuse("init_lora_weights");
    }
  }
}

// As -lora_layers: a last part where all modules with it are adapted, and else whole names.
Words layer_choice(const std::map<std::string, std::string>& projections, const Words& adapted) {
  const auto kind_of = [](const std::string& module) {
    return module.substr(module.rfind('.') + 1);
  };
  std::set<std::string> incomplete;
  for (const auto& [module, theirs] : projections) {
    if (std::ranges::count(adapted, module) == 0) incomplete.insert(kind_of(module));
  }
  if (incomplete.empty()) return {"all"};
  std::set<std::string> layers;
  for (const std::string& module : adapted) {
    layers.insert(incomplete.contains(kind_of(module)) ? module : kind_of(module));
  }
  return {layers.begin(), layers.end()};
}

void warn_of_second_adapter(const Checkpoint& model) {
  log::warning(fmt::format(
      "{} has an adapter of its own, and -adapter is added to that. If -adapter is that one, or "
      "was trained on from it, name the model without either",
      model.path));
}

void read_adapter(Checkpoint& model, const std::string& path) {
  if (!is_folder(path))
    throw UserError("it is not a folder, such as PEFT's save_pretrained writes");
  const ModelFolder folder(path);
  const Settings config = folder.settings(kAdapterConfig);
  require_plain_lora(config);
  const bool pickled = !folder.has(kAdapterTensors) && folder.has("adapter_model.bin");
  TensorMap theirs = file_tensors(folder.path_of(pickled ? "adapter_model.bin" : kAdapterTensors));
  const std::map<std::string, std::string> projections = projection_names(model.model);
  LoraAdapter adapter{.alpha = config.real("lora_alpha", 8)};
  for (const auto& [ours, module] : projections) {
    for (const char* suffix : {kLoraDownSuffix, kLoraUpSuffix}) {
      if (const auto found = theirs.extract(peft_tensor_name(module, suffix))) {
        adapter.tensors[ours + suffix] = found.mapped();
      }
    }
  }
  if (!theirs.empty()) {
    throw UserError(fmt::format(
        "its tensor {:.200} is no LoRA matrix of an attention or feed-forward layer of {}. Name "
        "the model that it was trained on, or merge it with PEFT's merge_and_unload",
        theirs.begin()->first, model.path));
  }
  if (config.flag("use_rslora", false)) adapter.alpha *= std::sqrt(adapter.rank());
  if (model.adapter) warn_of_second_adapter(model);
  merge_adapter(model);
  model.adapter = adapter;
  model.training.reset();
  require_matching_tensors(model);
  model.options["lora_layers"] = layer_choice(projections, adapter.modules());
  model.options["lora_dropout"] = {fmt::format("{}", config.real("lora_dropout", 0))};
}

std::string first_word(const OptionValues& options, const std::string& name) {
  const Words words = value_or_empty(options, name);
  return words.empty() ? "" : words.front();
}

// The model that the adapter belongs on. A run that went on with another run's adapter has that
// run's frozen weights, and so its base.
std::string base_model_name(const Checkpoint& model) {
  const std::string frozen = fingerprint(model.weights);
  std::string name = first_word(model.options, "train_from");
  try {
    for (std::set<std::string> seen; seen.insert(name).second;) {
      const std::string path = resolve_model("train_from", name);
      if (!is_file(path) || !load_model("train_from", path, LoadScope::kMetadata).adapter)
        return name;
      const Checkpoint earlier = load_model("train_from", path, LoadScope::kEverything);
      if (fingerprint(earlier.weights) != frozen) return name;
      name = first_word(earlier.options, "train_from");
    }
  } catch (const UserError&) {
    return name;  // it has been moved or deleted
  }
  return "";
}

}  // namespace

void attach_adapter(Checkpoint& model, const std::string& folder) {
  reading<UserError, UserError>("cannot use -adapter " + folder,
                                [&] { read_adapter(model, folder); });
}

Checkpoint load_adapted_model(const std::string& name, const std::string& adapter,
                              LoadScope scope) {
  Checkpoint model = load_model("model", name, scope);
  if (adapter.empty()) return model;
  // This scope has merged the model's own adapter already.
  if (scope == LoadScope::kModel && is_file(model.path) &&
      load_model("model", model.path, LoadScope::kMetadata).adapter) {
    warn_of_second_adapter(model);
  }
  attach_adapter(model, adapter);
  if (scope != LoadScope::kEverything) merge_adapter(model);
  return model;
}

void declare_adapter(OptionTable& table, std::string* folder) {
  table.add("adapter", folder, "A folder with a LoRA adapter for the model, as PEFT saves it.")
      .reads(FileKind::kModel);
}

void export_adapter(const Checkpoint& model, const std::string& folder) {
  if (!model.adapter) {
    throw UserError(fmt::format(
        "-format peft writes a LoRA adapter, and {} has none; train one with -lora_layers",
        model.path));
  }
  if (first_word(model.options, "lora_train_embeddings") == "true") {
    throw UserError(fmt::format(
        "-format peft: the embeddings of {} were trained too, so its adapter does not fit the "
        "model that it began with; write the whole model, as with -format huggingface",
        model.path));
  }
  const std::map<std::string, std::string> names = projection_names(model.model);
  Words targets;
  StoredTensors tensors;
  for (const std::string& module : model.adapter->modules()) {
    targets.push_back(names.at(module));
    for (const char* suffix : {kLoraDownSuffix, kLoraUpSuffix}) {
      tensors[peft_tensor_name(targets.back(), suffix)] =
          StoredTensor::of(model.adapter->tensors.at(module + suffix));
    }
  }
  const double alpha = model.adapter->alpha;
  const bool whole = alpha == std::round(alpha) && std::abs(alpha) < 1e9;
  const Json config = {{"peft_type", "LORA"},
                       {"task_type", "SEQ_2_SEQ_LM"},
                       {"base_model_name_or_path", base_model_name(model)},
                       {"r", model.adapter->rank()},
                       {"lora_alpha", whole ? Json(static_cast<int>(alpha)) : Json(alpha)},
                       {"lora_dropout", dropout_rate(model, "lora_dropout", 0)},
                       {"target_modules", targets},
                       {"bias", "none"},
                       {"inference_mode", true}};
  make_folder(folder);
  write_safetensors(fmt::format("{}/{}", folder, kAdapterTensors), {{"format", "pt"}}, tensors);
  write_file_atomically(fmt::format("{}/{}", folder, kAdapterConfig), json_text(config, 2) + "\n");
}

}  // namespace onmt
