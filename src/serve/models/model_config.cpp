// Reads OpenNMT-py's conf.json.
#include "serve/models/model_config.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "onmt/base/error_context.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/suggest.h"
#include "onmt/serve/serve.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxConfigBytes = std::size_t{1} << 20;

std::string word_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// The value of an optional key.
template <typename Value>
Value config_value(const Json& object, const char* key, Value fallback, const char* expected) {
  if (!object.contains(key) || object[key].is_null()) return fallback;
  try {
    return object[key].get<Value>();
  } catch (const Json::exception&) {
    throw UserError(fmt::format("\"{}\" must be {}", key, expected));
  }
}

std::string config_text(const Json& object, const char* key, const std::string& fallback = "") {
  return config_value(object, key, fallback, "a string");
}

std::string under_root(const std::string& root, const std::string& path) {
  return std::filesystem::path(root) / path;
}

// In the terms of the transform onmt_tokenize, which has the subword model in options of its own.
void add_pyonmttok(const Json& tokenizer, Side side, const std::string& root,
                   OptionValues& options) {
  Json params = config_value(tokenizer, "params", Json::object(), "an object");
  if (!params.is_object()) throw UserError("\"params\" must be an object");
  const auto take = [&](const char* key, const char* option) {
    if (!params.contains(key)) return false;
    const std::string word = word_of(params[key]);
    const bool is_path = std::string_view(key).ends_with("path");
    options[side_option(side, option)] = {is_path ? under_root(root, word) : word};
    params.erase(key);
    return true;
  };
  if (take("bpe_model_path", "subword_model")) options[side_option(side, "subword_type")] = {"bpe"};
  if (take("sp_model_path", "subword_model")) {
    options[side_option(side, "subword_type")] = {"sentencepiece"};
  }
  take("vocabulary_path", "subword_vocab");
  take("vocabulary_threshold", "vocab_threshold");
  params["mode"] = config_text(tokenizer, "mode", "conservative");
  options[side_option(side, "onmttok_kwargs")] = {params.dump()};
}

void add_tokenizers(const Json& tokenizers, const std::string& root, OptionValues& options) {
  const Sided<Json> sides{tokenizers["src"], tokenizers["tgt"]};
  const auto is_sentencepiece = [&](Side side) {
    const std::string type = config_text(sides[side], "type");
    if (type != "sentencepiece" && type != "pyonmttok") {
      throw UserError(R"(a tokenizer's "type" must be "sentencepiece" or "pyonmttok")");
    }
    return type == "sentencepiece";
  };
  const bool only_sentencepiece =
      is_sentencepiece(Side::kSource) && is_sentencepiece(Side::kTarget);
  options["transforms"] = {only_sentencepiece ? "sentencepiece" : "onmt_tokenize"};
  for (const Side side : kSides) {
    if (!is_sentencepiece(side)) {
      add_pyonmttok(sides[side], side, root, options);
      continue;
    }
    const std::string model = config_text(sides[side], "model");
    if (model.empty()) throw UserError("a SentencePiece tokenizer needs its \"model\"");
    options[side_option(side, "subword_model")] = {under_root(root, model)};
    if (!only_sentencepiece) options[side_option(side, "subword_type")] = {"sentencepiece"};
  }
}

void warn_of_unknown_key(const std::string& key, const Words& known, const std::string& place) {
  if (std::ranges::count(known, key) > 0) return;
  log::warning(fmt::format("{}: \"{}\" has no effect{}", place, key, did_you_mean(key, known)));
}

void check_model_keys(const Json& entry, const std::string& place) {
  const Words known = {"id",      "models",     "model",      "opt",      "load",
                       "timeout", "on_timeout", "model_root", "tokenizer"};
  const std::map<std::string, const char*> refused = {
      {"preprocess", "this server runs no Python; do that work in the client"},
      {"postprocess", "this server runs no Python; do that work in the client"},
      {"features", "models with source features cannot be loaded"},
      {"ct2_model", "remove it, and the checkpoint under \"models\" is served"}};
  for (const auto& [key, value] : entry.items()) {
    if (value.empty()) continue;
    if (refused.contains(key)) {
      throw UserError(fmt::format("\"{}\" is not supported: {}", key, refused.at(key)));
    }
    warn_of_unknown_key(key, known, place);
  }
}

ServedModel read_model_entry(const Json& entry, const std::string& models_root,
                             const std::string& place) {
  if (!entry.is_object()) throw UserError("it must be an object");
  check_model_keys(entry, place);
  if (entry.contains("id") && entry["id"].is_number_float()) {
    throw UserError("\"id\" must be a whole number");
  }
  ServedModel model{.id = config_value(entry, "id", -1, "a whole number"), .place = place};
  const std::string root = config_text(entry, "model_root", models_root);
  const char* key = entry.contains("models") ? "models" : "model";
  model.files = entry.contains(key) && entry[key].is_string()
                    ? Words{config_text(entry, key)}
                    : config_value(entry, key, Words(), "a list of files");
  if (model.files.empty()) throw UserError("\"models\" is missing");
  for (std::string& file : model.files) file = under_root(root, file);
  model.load = config_value(entry, "load", false, "true or false");
  model.timeout = config_value(entry, "timeout", -1.0, "a number of seconds");
  const std::string on_timeout = config_text(entry, "on_timeout", "to_cpu");
  model.unload_on_timeout = on_timeout == "unload";
  if (!model.unload_on_timeout && on_timeout != "to_cpu") {
    throw UserError(R"("on_timeout" must be "to_cpu" or "unload")");
  }
  const Json opt = config_value(entry, "opt", Json::object(), "an object");
  model.options = options_of_json(opt);
  model.opt_json = opt.dump();
  if (Json tokenizer = config_value(entry, "tokenizer", Json(), ""); !tokenizer.is_null()) {
    if (!tokenizer.contains("src") || !tokenizer.contains("tgt")) {
      tokenizer = {{"src", tokenizer}, {"tgt", tokenizer}};
    }
    add_tokenizers(tokenizer, root, model.options);
    model.tokenizer_json = tokenizer.dump();
  }
  return model;
}

std::vector<ServedModel> read_model_entries(const Json& config, const std::string& path) {
  const Json entries = config_value(config, "models", Json(), "");
  if (!entries.is_array() || entries.empty()) throw UserError("it needs a list of \"models\"");
  for (const auto& item : config.items()) {
    warn_of_unknown_key(item.key(), {"models_root", "models"}, path);
  }
  const std::string root = config_text(config, "models_root", "./available_models");
  std::vector<ServedModel> models;
  std::set<int> ids;
  for (const Json& entry : entries) {
    const std::string place = fmt::format("model {}", models.size() + 1);
    with_context(place, [&] {
      ServedModel& model = models.emplace_back(read_model_entry(entry, root, path + ", " + place));
      if (model.id < 0) {
        for (model.id = 0; ids.contains(model.id);) ++model.id;
      }
      if (!ids.insert(model.id).second) {
        throw UserError(fmt::format("an earlier model has the id {}", model.id));
      }
    });
  }
  return models;
}

}  // namespace

OptionValues options_of_json(const Json& opt) {
  if (!opt.is_object()) throw UserError("\"opt\" must be an object");
  OptionValues options;
  for (const auto& [name, value] : opt.items()) {
    if (value.is_null()) continue;
    Words& words = options[name];
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      words.push_back(word_of(item));
    }
  }
  return options;
}

std::vector<ServedModel> read_model_config(const std::string& path) {
  const std::string text = read_file(path, kMaxConfigBytes);
  return with_context("-model_config " + path,
                      [&] { return read_model_entries(read_json(text), path); });
}

}  // namespace onmt
