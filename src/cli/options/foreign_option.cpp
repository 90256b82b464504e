// Accepts, translates or refuses OpenNMT's options that no command declares.
#include "cli/options/foreign_option.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <sstream>

namespace onmt {
namespace {

using Treatment = ForeignOption::Treatment;

Words words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

int scope_of(const std::string& command) {
  const auto among = [&](const Words& names) { return std::ranges::count(names, command) > 0; };
  if (among({"train", "check", "bench", "tune"})) return ForeignOption::kTrain;
  if (among({"translate", "score", "embed"})) return ForeignOption::kTranslate;
  return command == "build-vocab" ? ForeignOption::kBuildVocab : 0;
}

bool has_value(const Setting& setting, const std::string& value) {
  if (setting.words.empty() || setting.words == Words{value}) return true;
  if (value == "false") return !value_as<bool>(setting);
  const bool numeric = value.find_first_of("0123456789") == 0;
  return numeric && value_as<double>(setting) == value_as<double>({setting.name, {value}});
}

// An older spelling is as good as unknown to a command that lacks the newer one.
bool applies_to(const ForeignOption& option, const Command& command) {
  if ((option.scope & scope_of(command.name)) == 0) return false;
  return option.treatment != Treatment::kAlias ||
         command.table.find(words_of(option.text)[0].substr(1)) != nullptr;
}

}  // namespace

Settings ForeignName::canonicalize(const Setting& setting) const {
  if (option->treatment != Treatment::kAlias) return {setting};
  const Words meaning = words_of(option->text);
  if (meaning[1] != "VALUE" && has_value(setting, "false")) return {setting};
  Settings settings;
  for (std::size_t i = 0; i < meaning.size(); i += 2) {
    const Words words = meaning[i + 1] == "VALUE" ? setting.words : Words{meaning[i + 1]};
    settings.push_back(
        {meaning[i].substr(1), words, setting.place, setting.structured, false, setting.name});
  }
  return settings;
}

std::string ForeignName::note_or_refuse(const Setting& setting) const {
  if (option->treatment == Treatment::kNoEffect) {
    return fmt::format("-{} has no effect: {}", setting.name, option->text);
  }
  const auto given = [&](const std::string& value) { return has_value(setting, value); };
  const bool is_off = given("") || std::ranges::any_of(harmless_values, given);
  if (option->treatment == Treatment::kRefused && !is_off) {
    throw UserError(fmt::format("-{} {} is not supported: {}", setting.name,
                                fmt::join(setting.words, " "), option->text));
  }
  return fmt::format("-{} has no effect with the value given", setting.name);
}

std::vector<ForeignName> foreign_names(const Command& command) {
  std::vector<ForeignName> names;
  for (const ForeignOption& option : foreign_options()) {
    if (!applies_to(option, command)) continue;
    for (std::string entry : words_of(option.names)) {
      std::ranges::replace_if(
          entry, [](char letter) { return letter == '=' || letter == '|'; }, ' ');
      const Words parts = words_of(entry);
      if (command.table.find(parts[0]) != nullptr) continue;
      names.push_back({parts[0], {parts.begin() + 1, parts.end()}, &option});
    }
  }
  return names;
}

}  // namespace onmt
