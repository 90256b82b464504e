// The files and JSON settings of a Hugging Face model folder.
#pragma once

#include <memory>
#include <string>

#include "base/json.h"

// Everything here throws UserError. A message names the file, and the caller names the folder.
namespace onmt {

// A JSON object that knows its file. Copies share it. A null value counts as absent.
class Settings {
 public:
  Settings() : Settings("", Json::object()) {}
  Settings(std::string file, Json object);

  const Json& json() const { return *json_; }
  // Null if absent.
  const Json& operator[](const std::string& key) const;
  bool has(const std::string& key) const { return !(*this)[key].is_null(); }
  // The object at `key`; empty if absent.
  Settings part(const std::string& key) const;

  int integer(const std::string& key) const;
  int integer(const std::string& key, int fallback) const {
    return has(key) ? integer(key) : fallback;
  }
  double real(const std::string& key, double fallback) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::string& fallback = "") const;

 private:
  const Json& expect(const std::string& key, bool holds, const char* expected) const;

  std::string file_;
  std::shared_ptr<const Json> json_;
};

class ModelFolder {
 public:
  // Reads the three files of settings below, each of which may be absent.
  explicit ModelFolder(std::string path);

  const std::string& path() const { return path_; }
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }
  bool has(const std::string& name) const;

  // These three require the file.
  std::string bytes(const std::string& name) const;
  Json json(const std::string& name) const;
  Settings settings(const std::string& name) const;
  Settings optional_settings(const std::string& name) const;

  const Settings& config() const { return config_; }
  // tokenizer_config.json over special_tokens_map.json.
  const Settings& tokenizer_config() const { return tokenizer_config_; }
  // generation_config.json over config.json, where older models keep these settings.
  const Settings& generation() const { return generation_; }

  // Logs a warning about this folder.
  void warn(const std::string& message) const;

 private:
  std::string path_;
  Settings config_, tokenizer_config_, generation_;
};

}  // namespace onmt
