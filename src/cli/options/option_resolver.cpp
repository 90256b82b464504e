// Decides what an option's name means to a command.
#include "cli/options/option_resolver.h"

#include <fmt/format.h>

#include <algorithm>

#include "onmt/base/suggest.h"

namespace onmt {
namespace {

Words commands_that_declare(const std::string& option) {
  Words commands = command_names();
  std::erase_if(commands, [&](const std::string& name) {
    return DeclaredCommand(name).table().find(option) == nullptr;
  });
  return commands;
}

bool belongs_to_some_command(const std::string& option) {
  return std::ranges::any_of(command_names(), [&](const std::string& name) {
    const DeclaredCommand command(name);
    return OptionResolver(command).find(option).has_value();
  });
}

Words spellings_in(const OptionTable& table) {
  Words names;
  for (const Option& option : table.options()) names.push_back(option.name());
  for (const Option& option : table.options()) {
    names.insert(names.end(), option.aliases().begin(), option.aliases().end());
  }
  return names;
}

// OpenNMT-py's default, which its saved configs spell out: the width comes from other options.
bool is_opennmt_unset(const Setting& setting) {
  return setting.name == "hidden_size" && setting.words == Words{"-1"};
}

// An error gains the file and line of the setting that caused it.
void for_each_setting(const Settings& settings, const std::function<void(const Setting&)>& action) {
  for (const Setting& setting : settings) {
    try {
      action(setting);
    } catch (const UserError& error) {
      if (setting.place.empty()) throw;
      throw UserError(setting.place + ": " + error.what());
    }
  }
}

void store_setting(const Setting& setting, OptionTable& table) {
  if (setting.structured && !table.find(setting.name)->is_structured()) {
    throw UserError(
        fmt::format("-{} takes plain values, not a mapping or a nested list; check "
                    "the indentation",
                    setting.name));
  }
  table.offer(setting.name, setting.words,
              setting.place.empty() ? OptionSource::kCommandLine : OptionSource::kConfig,
              setting.place);
}

}  // namespace

std::optional<Spelling> OptionResolver::find(const std::string& name) const {
  if (const Option* option = command_.table().find(name)) {
    const Arity valued = option->is_list() ? Arity::kList : Arity::kOne;
    return Spelling{option->name(), option->is_flag() ? Arity::kOptional : valued};
  }
  if (find_foreign(name) != nullptr) return Spelling{name, Arity::kAny};
  return std::nullopt;
}

const ForeignName* OptionResolver::find_foreign(const std::string& name) const {
  const auto found = std::ranges::find_if(foreign_, [&](const ForeignName& foreign) {
    if (!foreign.name.ends_with('*')) return foreign.name == name;
    return name.starts_with(foreign.name.substr(0, foreign.name.size() - 1));
  });
  return found == foreign_.end() ? nullptr : &*found;
}

std::string OptionResolver::unknown_option_message(const std::string& name) const {
  std::string hint = did_you_mean(name, spellings_in(command_.table()), "-");
  if (const Words owners = commands_that_declare(name); !owners.empty()) {
    return fmt::format("-{} is an option of {}, not of {}{}", name, fmt::join(owners, ", "),
                       command_.name(), hint);
  }
  if (hint.empty()) hint = fmt::format("; 'onmt {} -help' lists the options", command_.name());
  return fmt::format("unknown option -{}{}", name, hint);
}

// Nothing for another command's key, several settings for some older spellings.
Settings OptionResolver::canonicalize(const Setting& setting) const {
  if (const Option* option = command_.table().find(setting.name)) {
    return {{option->name(), setting.words, setting.place, setting.structured}};
  }
  if (const ForeignName* foreign = find_foreign(setting.name))
    return foreign->canonicalize(setting);
  if (belongs_to_some_command(setting.name)) return {};
  throw UserError(unknown_option_message(setting.name));
}

Settings OptionResolver::effective(const Settings& settings) const {
  Settings kept;
  for_each_setting(settings, [&](const Setting& given) {
    for (const Setting& setting : canonicalize(given)) {
      std::erase_if(kept, [&](const Setting& earlier) { return earlier.name == setting.name; });
      if (!given.unset && !is_opennmt_unset(setting)) kept.push_back(setting);
    }
  });
  return kept;
}

Words OptionResolver::apply(const Settings& settings, OptionTable& table) const {
  Words notes;
  for_each_setting(effective(settings), [&](const Setting& setting) {
    if (const ForeignName* foreign = find_foreign(setting.name)) {
      notes.push_back(foreign->note_or_refuse(setting));
    } else {
      store_setting(setting, table);
    }
  });
  return notes;
}

}  // namespace onmt
