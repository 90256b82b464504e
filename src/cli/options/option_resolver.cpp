// Decides what an option's name means to a command.
#include "cli/options/option_resolver.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cli/options/shorthands.h"
#include "onmt/base/error_context.h"
#include "onmt/base/strings.h"
#include "onmt/base/suggest.h"

namespace onmt {
namespace {

// --beam-size is -beam_size.
std::string with_underscores(const std::string& name) {
  return replace_all(name, "-", "_");
}

Words commands_that_declare(const std::string& option) {
  Words commands = command_names();
  std::erase_if(commands, [&](const std::string& name) {
    return make_command(name)->table.find(option) == nullptr;
  });
  return commands;
}

bool belongs_to_some_command(const std::string& option) {
  return std::ranges::any_of(command_names(), [&](const std::string& name) {
    const auto command = make_command(name);
    return OptionResolver(*command).find(option).has_value();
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
  for (const Setting& setting : settings) with_context(setting.place, [&] { action(setting); });
}

void store_setting(const Setting& setting, OptionTable& table) {
  if (setting.structured && !table.find(setting.name)->is_structured()) {
    throw UserError(
        fmt::format("-{} takes plain values, not a mapping or a nested list; check "
                    "the indentation",
                    setting.name));
  }
  table.offer(setting.name, setting.words, setting.source(), setting.place);
}

// Whether `later` replaces `earlier`, a setting of the same option. The last mention wins, except
// that a config's keys have no order, so there the current name wins over an older one.
bool supersedes(const Setting& later, const Setting& earlier, Words& notes) {
  if (later.source() != OptionSource::kConfig ||
      later.older_name.empty() == earlier.older_name.empty()) {
    return true;
  }
  const Setting& older = later.older_name.empty() ? earlier : later;
  if (later.words != earlier.words) {
    notes.push_back(fmt::format("{}: -{} has no effect: the config also gives {}", older.place,
                                older.older_name, older.name));
  }
  return &older == &earlier;
}

}  // namespace

std::optional<Spelling> OptionResolver::find(const std::string& typed) const {
  const std::string name = with_underscores(typed);
  if (const Option* option = command_.table.find(name)) {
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
  std::string hint = did_you_mean(name, spellings_in(command_.table), "-");
  if (const Words owners = commands_that_declare(with_underscores(name)); !owners.empty()) {
    return fmt::format("-{} is an option of {}, not of {}{}", name, fmt::join(owners, ", "),
                       command_.name, hint);
  }
  if (hint.empty()) hint = fmt::format("; 'onmt {} -help' lists the options", command_.name);
  return fmt::format("unknown option -{}{}", name, hint);
}

// Nothing for another command's key, several settings for some older spellings.
Settings OptionResolver::canonicalize(const Setting& setting) const {
  Setting named = setting;
  named.name = with_underscores(setting.name);
  if (const Option* option = command_.table.find(named.name)) {
    if (option->name() != named.name) named.older_name = std::exchange(named.name, option->name());
    return {named};
  }
  if (const ForeignName* foreign = find_foreign(named.name)) return foreign->canonicalize(named);
  if (belongs_to_some_command(named.name)) return {};
  throw UserError(unknown_option_message(setting.name));
}

// One setting of each name. The config's come before the command line's.
Settings OptionResolver::winners(const Settings& settings, Words& notes) const {
  Settings kept;
  for_each_setting(settings, [&](const Setting& given) {
    for (const Setting& setting : canonicalize(given)) {
      const bool unset = given.unset || is_opennmt_unset(setting);
      if (unset && setting.source() == OptionSource::kConfig) continue;
      const auto earlier = std::ranges::find(kept, setting.name, &Setting::name);
      if (earlier != kept.end()) {
        if (!supersedes(setting, *earlier, notes)) continue;
        kept.erase(earlier);
      }
      if (!unset) kept.push_back(setting);
    }
  });
  settle_shorthands(kept);
  return kept;
}

Words OptionResolver::apply(const Settings& settings, OptionTable& table) const {
  Words notes;
  for_each_setting(winners(settings, notes), [&](const Setting& setting) {
    if (const ForeignName* foreign = find_foreign(setting.name)) {
      notes.push_back(foreign->note_or_refuse(setting));
    } else {
      store_setting(setting, table);
    }
  });
  return notes;
}

}  // namespace onmt
