// Reads the nested sections of an Eole config as plain options. Keys that are merely renamed are
// aliases in opennmt_options.cpp.
#include "cli/options/eole_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "onmt/base/log.h"
#include "onmt/base/strings.h"

namespace onmt {
namespace {

std::string word_of(const Setting& setting) {
  return join(setting.words, " ");
}

[[noreturn]] void refuse_eole_key(const Setting& key, const std::string& reason) {
  throw UserError(
      fmt::format("{}: {}: {} is not supported: {}", key.place, key.name, word_of(key), reason));
}

// Replaces the value by ours, if it is among `ours`.
Setting translated(Setting key, const std::map<std::string, std::string>& ours) {
  if (const auto found = ours.find(word_of(key)); found != ours.end()) key.words = {found->second};
  return key;
}

// Keys whose values Eole spells in its own way, wherever they stand.
void add_eole_key(const Setting& key, Settings& flat) {
  if (key.name == "compute_dtype") {
    Setting dtype = key;
    if (word_of(key).starts_with("torch.")) dtype.words = {word_of(key).substr(6)};
    flat.push_back(
        translated(dtype, {{"float32", "fp32"}, {"float16", "fp16"}, {"bfloat16", "bf16"}}));
  } else if (key.name == "model_path" && word_of(key).ends_with('/')) {
    // Eole's folder is our prefix.
    flat.push_back({key.name, {word_of(key).substr(0, word_of(key).size() - 1)}, key.place});
  } else {
    flat.push_back(key);
  }
}

void add_training_section(const Settings& keys, Settings& flat) {
  for (const Setting& key : keys) {
    if (key.name == "optim") {
      // Our Adam decays weights as AdamW does.
      flat.push_back(translated(key, {{"adamw", "adam"}}));
    } else if (key.name != "param_init_method") {
      add_eole_key(key, flat);
    }
  }
  const Setting* method = last_setting(keys, "param_init_method");
  if (method == nullptr || method->unset || word_of(*method) == "uniform") return;
  if (word_of(*method) != "xavier_uniform")
    refuse_eole_key(*method, "use xavier_uniform or uniform");
  flat.push_back({"param_init", {"0"}, method->place});
  flat.push_back({"param_init_glorot", {"true"}, method->place});
}

// Our encoder and decoder differ only in depth. A key of the whole model wins, as in Eole.
void add_stack_keys(const Setting& stack, const Settings& model, Settings& keys) {
  const bool is_encoder = stack.name == "encoder";
  const Setting* other = last_setting(model, is_encoder ? "decoder" : "encoder");
  for (Setting key : stack.keys) {
    if (last_setting(model, key.name) != nullptr) continue;
    const Setting* twin = other != nullptr ? last_setting(other->keys, key.name) : nullptr;
    if (key.name == "layers") {
      key.name = is_encoder ? "enc_layers" : "dec_layers";
    } else if (twin != nullptr && twin->words != key.words) {
      refuse_eole_key(key, "the encoder and the decoder must have the same value");
    } else if (twin == nullptr && key.name != stack.name + "_type" &&
               !key.name.ends_with("word_vec_size")) {
      log::warning(
          fmt::format("{}: {} applies to both the encoder and the decoder", key.place, key.name));
    }
    keys.push_back(std::move(key));
  }
}

// The keys of `model` and of its subsections, side by side.
Settings model_keys(const Settings& model) {
  Settings level;
  for (const Setting& key : model) {
    if (key.name == "encoder" || key.name == "decoder") {
      add_stack_keys(key, model, level);
    } else {
      level.push_back(key);
    }
  }
  Settings keys;
  for (const Setting& key : level) {
    if (key.name == "embeddings" || key.name == "rope_config") {
      keys.insert(keys.end(), key.keys.begin(), key.keys.end());
    } else {
      keys.push_back(key);
    }
  }
  return keys;
}

// In Eole, position_encoding_type alone chooses among all kinds of positions.
void add_positions(const Setting& type, const Settings& keys, Settings& flat) {
  const std::string kind = word_of(type);
  const bool sinusoids = kind.starts_with("Sinusoidal");
  flat.push_back({"position_encoding", {sinusoids ? "true" : "false"}, type.place});
  const Setting* distance = last_setting(keys, "n_positions");
  if (sinusoids) {
    flat.push_back(type);
  } else if (kind == "Rotary" || kind == "Alibi") {
    flat.push_back({"max_relative_positions", {kind == "Rotary" ? "-1" : "-2"}, type.place});
  } else if (kind == "Relative" && distance != nullptr) {
    flat.push_back({"max_relative_positions", distance->words, distance->place});
  } else if (!type.unset) {
    refuse_eole_key(type, "use a Sinusoidal type, Rotary, Alibi, or Relative with n_positions");
  }
}

// Eole's defaults that differ from OpenNMT-py's. A model that is trained on keeps its own values.
void add_eole_defaults(const std::string& place, Settings& keys) {
  const auto assume = [&](const char* name, const char* value) {
    if (last_setting(keys, name) == nullptr) keys.insert(keys.begin(), {name, {value}, place});
  };
  assume("architecture", "transformer");
  assume("norm_eps", "1e-5");
  assume("position_encoding_type", "SinusoidalInterleaved");
  if (word_of(*last_setting(keys, "position_encoding_type")) == "Rotary") {
    assume("rotary_interleave", "true");
  }
  const auto is_width = [](const Setting& key) { return key.name.ends_with("word_vec_size"); };
  if (std::ranges::none_of(keys, is_width)) assume("hidden_size", "512");
}

void add_model_section(const Setting& section, bool is_new_model, Settings& flat) {
  Settings keys = model_keys(section.keys);
  if (is_new_model) add_eole_defaults(section.place, keys);
  for (Setting key : keys) {
    if (key.name == "architecture") {
      if (word_of(key) != "transformer" && word_of(key) != "custom") {
        refuse_eole_key(key, "the model is always a Transformer with an encoder and a decoder");
      }
      flat.push_back({"encoder_type", {"transformer"}, key.place});
    } else if (key.name == "mlp_activation_fn") {
      key.name = "pos_ffn_activation_fn";
      flat.push_back(translated(key, {{"silu", "swish"}, {"gated-silu", "silu"}}));
    } else if (key.name == "position_encoding_type") {
      add_positions(key, keys, flat);
    } else if (key.name != "n_positions" && key.name != "position_encoding") {
      flat.push_back(translated(key, {{"standardFP32", "standard"}}));
    }
  }
}

bool starts_from_a_model(const Settings& settings) {
  return std::ranges::any_of(settings, [](const Setting& setting) {
    if (setting.name == "training") return starts_from_a_model(setting.keys);
    return setting.name == "train_from" && !word_of(setting).empty();
  });
}

}  // namespace

Settings without_eole_sections(const Settings& config, const Settings& typed,
                               const Command& command) {
  const bool trains = command.table.find("train_steps") != nullptr;
  const bool is_new_model = !starts_from_a_model(config) && !starts_from_a_model(typed);
  Settings flat;
  for (const Setting& key : config) {
    const bool is_section = !key.keys.empty() || key.unset;
    if (is_section && key.name == "transforms_configs") {
      for (const Setting& transform : key.keys) {
        if (transform.keys.empty() && !transform.unset && !transform.structured) {
          refuse_eole_key(transform, "put it under its transform's name");
        }
        flat.insert(flat.end(), transform.keys.begin(), transform.keys.end());
      }
    } else if (is_section && key.name == "training") {
      if (trains) add_training_section(key.keys, flat);
    } else if (!key.keys.empty() && key.name == "model") {
      if (trains) add_model_section(key, is_new_model, flat);
    } else {
      add_eole_key(key, flat);
    }
  }
  return flat;
}

}  // namespace onmt
