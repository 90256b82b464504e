// Accepts, translates or refuses OpenNMT's options that no command declares.
#pragma once

#include <string>
#include <vector>

#include "cli/options/opennmt_options.h"
#include "cli/options/setting.h"
#include "cli/registry.h"

namespace onmt {

// One name of a ForeignOption.
struct ForeignName {
  std::string name;
  Words harmless_values;  // empty if only leaving the option out is harmless
  const ForeignOption* option;

  // The settings meant by one of this name: itself, unless it is an older spelling.
  Settings canonicalize(const Setting& setting) const;
  // The note for the log. Throws UserError if the setting asks for something that is missing.
  std::string note_or_refuse(const Setting& setting) const;
};

// OpenNMT's names that `command` answers to without declaring them.
std::vector<ForeignName> foreign_names(const Command& command);

}  // namespace onmt
