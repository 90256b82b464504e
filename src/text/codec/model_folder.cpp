// The files and JSON settings of a Hugging Face model folder.
#include "text/codec/model_folder.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <utility>

#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

// NLLB's tokenizer.json has 32 MB and under 2 million values.
constexpr std::size_t kMaxFolderFileBytes = std::size_t{1} << 26;
constexpr std::size_t kMaxFolderJsonValues = 4'000'000;

Settings overlaid(const Settings& base, const std::string& name, const Settings& top) {
  Json merged = base.json();
  for (const auto& entry : top.json().items()) {
    if (!entry.value().is_null()) merged[entry.key()] = entry.value();
  }
  return {name, std::move(merged)};
}

}  // namespace

Settings::Settings(std::string file, Json object)
    : file_(std::move(file)), json_(std::make_shared<const Json>(std::move(object))) {
  if (!json_->is_object()) throw UserError(file_ + " is not a JSON object; download it again");
}

const Json& Settings::operator[](const std::string& key) const {
  static const Json kAbsent;
  const auto found = json_->find(key);
  return found == json_->end() ? kAbsent : *found;
}

const Json& Settings::expect(const std::string& key, bool holds, const char* expected) const {
  if (!holds) throw UserError(fmt::format("{:.80} in {} should be {}", key, file_, expected));
  return (*this)[key];
}

Settings Settings::part(const std::string& key) const {
  if (!has(key)) return {file_, Json::object()};
  Settings inner = *this;
  inner.json_ = {json_, &expect(key, (*this)[key].is_object(), "an object")};
  return inner;
}

int Settings::integer(const std::string& key) const {
  if (!has(key)) throw UserError(fmt::format("{} gives no {}", file_, key));
  const Json& value = (*this)[key];
  const bool fits = value.is_number_integer() &&
                    std::abs(value.get<double>()) < std::numeric_limits<int>::max() / 2.0;
  return expect(key, fits, "a whole number").get<int>();
}

double Settings::real(const std::string& key, double fallback) const {
  return has(key) ? expect(key, (*this)[key].is_number(), "a number").get<double>() : fallback;
}

bool Settings::flag(const std::string& key, bool fallback) const {
  const Json& value = (*this)[key];
  if (value.is_number()) return value != 0;
  return has(key) ? expect(key, value.is_boolean(), "true or false").get<bool>() : fallback;
}

std::string Settings::text(const std::string& key, const std::string& fallback) const {
  return has(key) ? expect(key, (*this)[key].is_string(), "a text").get<std::string>() : fallback;
}

ModelFolder::ModelFolder(std::string path)
    : path_(std::move(path)),
      config_(optional_settings("config.json")),
      tokenizer_config_(overlaid(optional_settings("special_tokens_map.json"),
                                 "tokenizer_config.json",
                                 optional_settings("tokenizer_config.json"))),
      generation_(overlaid(config_, "generation_config.json or config.json",
                           optional_settings("generation_config.json"))) {}

bool ModelFolder::has(const std::string& name) const {
  return is_file(path_of(name));
}

std::string ModelFolder::bytes(const std::string& name) const {
  if (!has(name)) throw UserError(name + " is missing; download the whole model");
  return read_file(path_of(name), kMaxFolderFileBytes);
}

Json ModelFolder::json(const std::string& name) const {
  try {
    return read_json(bytes(name), kMaxFolderJsonValues);
  } catch (const InvalidJson& fault) {
    refuse_lfs_pointer(path_of(name));
    throw UserError(
        fmt::format("{} is not a JSON object ({}); download it again", name, fault.what()));
  }
}

Settings ModelFolder::settings(const std::string& name) const {
  return {name, json(name)};
}

Settings ModelFolder::optional_settings(const std::string& name) const {
  return has(name) ? settings(name) : Settings(name, Json::object());
}

void ModelFolder::warn(const std::string& message) const {
  log::warning(path_ + ": " + message);
}

}  // namespace onmt
