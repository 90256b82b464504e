// The options of one command, by name, and the precedence of their values.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/options.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

bool is_users(OptionSource source) {
  return source == OptionSource::kConfig || source == OptionSource::kCommandLine;
}

// The length of the variable's name that `text` begins with.
std::size_t variable_name_length(std::string_view text) {
  if (text.empty() || std::isdigit(text.front() & 0xFF) != 0) return 0;
  const auto in_name = [](char letter) {
    return letter == '_' || std::isalnum(letter & 0xFF) != 0;
  };
  return std::ranges::find_if_not(text, in_name) - text.begin();
}

// Replaces a leading ~ and, with `variables`, each $NAME and ${NAME}; $$ is a dollar sign. A name
// that exists as it is written stays, since a run may have been started there.
std::string expanded_path(const std::string& option, const std::string& path, bool variables) {
  const bool tilde = path == "~" || path.starts_with("~/");
  const std::size_t first = tilde ? 0 : variables ? path.find('$') : std::string::npos;
  if (first == std::string::npos) return path;
  if (const std::string literal = path.substr(0, path.find('/', first)); path_exists(literal)) {
    log::warning(fmt::format("-{} {} is taken literally, because '{}' exists under that name",
                             option, path, literal));
    return path;
  }
  const auto value_of = [&](const std::string& variable) {
    const char* value = std::getenv(variable.c_str());
    if (value != nullptr && *value != '\0') return value;
    throw UserError(
        fmt::format("-{} {}: the environment variable {} is not set; export it, or "
                    "write the path out",
                    option, path, variable));
  };
  std::string result = tilde ? value_of("HOME") : "";
  for (std::string_view rest = std::string_view(path).substr(tilde ? 1 : 0); !rest.empty();) {
    const std::size_t start = rest.starts_with("${") ? 2 : 1;
    const std::size_t length =
        variables && rest.front() == '$' ? variable_name_length(rest.substr(start)) : 0;
    if (length == 0 || (start == 2 && !rest.substr(start + length).starts_with('}'))) {
      result += rest.front();
      rest.remove_prefix(variables && rest.starts_with("$$") ? 2 : 1);
    } else {
      result += value_of(std::string(rest.substr(start, length)));
      rest.remove_prefix(start == 2 ? length + 3 : length + 1);
    }
  }
  return result;
}

// The shell has expanded the command line's variables, but not the ~ of -option=~/path.
Words expanded_paths(const Option& option, Words paths, OptionSource source) {
  for (std::string& path : paths) {
    path = expanded_path(option.name(), path, source == OptionSource::kConfig);
  }
  return paths;
}

// Slurm's HOURS:MINUTES:SECONDS and DAYS-HOURS[:MINUTES[:SECONDS]]. Two numbers alone are not
// taken, because Slurm reads 1:30 as minutes and seconds, and most people as hours and minutes.
std::optional<double> parse_clock_time(const std::string& text) {
  const bool has_days = text.find('-') != std::string::npos;
  const char* cursor = text.data();
  const char* end = cursor + text.size();
  double seconds = 0;
  for (const int unit : {86400, 3600, 60, 1}) {
    if (unit == 86400 && !has_days) continue;
    unsigned amount = 0;
    const auto [stop, status] = std::from_chars(cursor, end, amount);
    if (status != std::errc()) break;
    seconds += static_cast<double>(amount) * unit;
    if (stop == end && (has_days || unit == 1)) return seconds;
    if (stop == end || *stop != (unit == 86400 ? '-' : ':')) break;
    cursor = stop + 1;
  }
  return std::nullopt;
}

}  // namespace

void OptionTable::group(std::string title, OptionClass kind) {
  group_ = std::move(title);
  kind_ = kind;
}

Option& OptionTable::add(std::string name, Option::Field field, std::string help) {
  if (find(name) != nullptr) throw InternalError("option declared twice: " + name);
  return options_.emplace_back(std::move(name), std::move(field), std::move(help), group_, kind_);
}

void OptionTable::remove(const Words& names) {
  for (const std::string& name : names) {
    options_.erase(std::next(options_.begin(), static_cast<int>(index_of(at(name).name()))));
  }
}

std::size_t OptionTable::index_of(const std::string& name) const {
  const auto found = std::ranges::find_if(options_, [&](const Option& option) {
    return option.name() == name || std::ranges::count(option.aliases(), name) > 0;
  });
  return found - options_.begin();
}

const Option* OptionTable::find(const std::string& name) const {
  const std::size_t index = index_of(name);
  return index < options_.size() ? &options_[index] : nullptr;
}

const Option& OptionTable::at(const std::string& name) const {
  const Option* option = find(name);
  if (option == nullptr) throw InternalError("undeclared option: " + name);
  return *option;
}

Option& OptionTable::at(const std::string& name) {
  return const_cast<Option&>(std::as_const(*this).at(name));
}

bool OptionTable::offer(const std::string& name, const Words& words, OptionSource source,
                        const std::string& place) {
  Option& option = at(name);
  if (source < option.source_) return false;
  const bool paths = is_users(source) && option.names_files() && !option.is_structured();
  option.assign(
      paths ? expanded_paths(option, option.is_list() ? option.split_commas(words) : words, source)
            : words);
  option.source_ = source;
  option.place_ = place;
  return true;
}

void OptionTable::set(const std::string& name, const Words& words) {
  Option& option = at(name);
  option.assign(words);
  option.source_ = OptionSource::kCommandLine;
  option.place_.clear();
}

void OptionTable::set_default(const std::string& name, const Words& words) {
  offer(name, words, OptionSource::kPreset);
}

bool OptionTable::given(const std::string& name) const {
  return is_users(source(name));
}

OptionValues OptionTable::completed(OptionValues saved) const {
  for (const Option& option : options_) {
    if (option.if_absent_) saved.try_emplace(option.name(), *option.if_absent_);
  }
  return saved;
}

void OptionTable::warn_of_idle_options() {
  for (Option& option : options_) {
    if (!is_users(option.source_) || option.idleness_logged_) continue;
    const std::optional<std::string> why = option.why_idle();
    if (!why) continue;
    option.idleness_logged_ = true;
    const auto say = option.value() == option.default_value() ? log::info : log::warning;
    say(fmt::format("-{} has no effect {}", option.name(), *why));
  }
}

OptionValues OptionTable::values() const {
  OptionValues all;
  for (const Option& option : options_) all[option.name()] = option.value();
  return all;
}

OptionValues OptionTable::values(OptionClass kind) const {
  OptionValues chosen;
  for (const Option& option : options_) {
    if (option.kind() == kind) chosen[option.name()] = option.value();
  }
  return chosen;
}

double parse_duration(const std::string& option, const std::string& text) {
  if (const std::optional<double> seconds = parse_clock_time(text)) return *seconds;
  const std::map<char, double> seconds_per_unit = {{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}};
  const char* cursor = text.data();
  const char* end = cursor + text.size();
  double seconds = 0;
  do {
    double amount = 0;
    const auto [stop, status] = std::from_chars(cursor, end, amount);
    const bool bare_seconds = stop == end && cursor == text.data();
    const bool has_unit = stop != end && seconds_per_unit.contains(*stop);
    if (status != std::errc() || !std::isfinite(amount) || amount < 0 ||
        !(bare_seconds || has_unit)) {
      throw UserError(fmt::format(
          "-{} must be a time such as 90s, 10m, 4h, 1h30m or 1:30:00, not '{}'", option, text));
    }
    seconds += has_unit ? amount * seconds_per_unit.at(*stop) : amount;
    cursor = has_unit ? stop + 1 : stop;
  } while (cursor != end);
  return seconds;
}

}  // namespace onmt
