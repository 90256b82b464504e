// One mention of an option, before it is checked.
#pragma once

#include <string>
#include <vector>

#include "onmt/base/options.h"

namespace onmt {

// One mention of an option, on the command line or in a config file, not yet checked.
struct Setting {
  std::string name;
  Words words;
  std::string place;          // "FILE:LINE"; empty on the command line
  bool structured = false;    // a mapping or a nested list, held as one word of YAML
  bool unset = false;         // a key without a value, which leaves the default
  std::string older_name;     // what the user wrote, if that was an alias of `name`
  std::vector<Setting> keys;  // of a mapping at or near the top of a config

  OptionSource source() const {
    return place.empty() ? OptionSource::kCommandLine : OptionSource::kConfig;
  }
};

using Settings = std::vector<Setting>;

// Reads the words as a declared option of that type would. Throws UserError.
template <typename Value>
Value value_as(const Setting& setting) {
  Value value{};
  OptionTable table;
  table.add(setting.name, &value, "").assign(setting.words);
  return value;
}

// Null if there is none of that name.
inline const Setting* last_setting(const Settings& settings, const std::string& name) {
  const Setting* last = nullptr;
  for (const Setting& setting : settings) {
    if (setting.name == name) last = &setting;
  }
  return last;
}

}  // namespace onmt
