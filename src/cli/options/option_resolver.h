// Decides what an option's name means to a command.
#pragma once

#include <optional>
#include <string>

#include "cli/options/foreign_option.h"
#include "cli/options/setting.h"
#include "cli/registry.h"

namespace onmt {

// How many words follow an option on the command line.
enum class Arity { kOptional, kOne, kList, kAny };

struct Spelling {
  std::string name;  // the main one, where the user typed an alias
  Arity arity;
};

// Decides what a name means to one command: its own option, one of OpenNMT's that it lacks,
// another command's, or a typo.
class OptionResolver {
 public:
  explicit OptionResolver(const Command& command)
      : command_(command), foreign_(foreign_names(command)) {}

  // None unless the command has the option, or knows it from OpenNMT.
  std::optional<Spelling> find(const std::string& typed) const;
  std::string unknown_option_message(const std::string& name) const;

  // Stores the winning setting of each option in `table`, and returns the notes to log. A config
  // file's keys for other commands are skipped. Throws UserError, with the setting's place.
  Words apply(const Settings& settings, OptionTable& table) const;

 private:
  const ForeignName* find_foreign(const std::string& name) const;
  Settings canonicalize(const Setting& setting) const;
  Settings winners(const Settings& settings, Words& notes) const;

  const Command& command_;
  std::vector<ForeignName> foreign_;
};

}  // namespace onmt
