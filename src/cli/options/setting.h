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
  std::string place;        // "FILE:LINE"; empty on the command line
  bool structured = false;  // a mapping or a nested list, held as one word of YAML
  bool unset = false;       // a key without a value, which leaves the default
};

using Settings = std::vector<Setting>;

// Null if there is none of that name.
inline const Setting* last_setting(const Settings& settings, const std::string& name) {
  const Setting* last = nullptr;
  for (const Setting& setting : settings) {
    if (setting.name == name) last = &setting;
  }
  return last;
}

}  // namespace onmt
