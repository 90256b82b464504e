// The options of one command, by name.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "onmt/base/error.h"
#include "onmt/base/options.h"

namespace onmt {

void OptionTable::group(std::string title, OptionClass kind) {
  group_ = std::move(title);
  kind_ = kind;
}

Option& OptionTable::add(std::string name, Option::Field field, std::string help) {
  if (find(name) != nullptr) throw InternalError("option declared twice: " + name);
  return options_.emplace_back(std::move(name), std::move(field), std::move(help), group_, kind_);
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

void OptionTable::set(const std::string& name, const Words& words) {
  if (find(name) == nullptr) throw InternalError("undeclared option: " + name);
  Option& option = options_[index_of(name)];
  option.assign(words);
  option.given_ = true;
}

void OptionTable::set_default(const std::string& name, const Words& words) {
  if (!given(name)) options_[index_of(name)].assign(words);
}

bool OptionTable::given(const std::string& name) const {
  const Option* option = find(name);
  if (option == nullptr) throw InternalError("undeclared option: " + name);
  return option->given_;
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
      throw UserError(
          fmt::format("-{} must be a time such as 90s, 10m, 4h or 1h30m, not '{}'", option, text));
    }
    seconds += has_unit ? amount * seconds_per_unit.at(*stop) : amount;
    cursor = has_unit ? stop + 1 : stop;
  } while (cursor != end);
  return seconds;
}

}  // namespace onmt
