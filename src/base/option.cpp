// Parses, checks and prints one option's value.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <type_traits>

#include "onmt/base/error.h"
#include "onmt/base/options.h"
#include "onmt/base/strings.h"

namespace onmt {
namespace {

std::optional<bool> parse_flag(const std::string& word) {
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

// Accepts a plus sign and digit groups (100_000), as Python and YAML do. A whole number may be
// written as 1e3 or 1000.0.
template <typename Number>
std::optional<Number> parse_number(std::string word) {
  if (word.starts_with('+')) word.erase(0, 1);
  std::erase(word, '_');
  Number number{};
  const char* end = word.data() + word.size();
  const auto [stop, status] = std::from_chars(word.data(), end, number);
  if (status == std::errc() && stop == end && std::isfinite(static_cast<double>(number))) {
    return number;
  }
  if constexpr (std::is_integral_v<Number>) {
    // Up to 2^53, a double holds every whole number.
    const double largest = std::min<double>(std::numeric_limits<Number>::max(), 0x1p53 - 1);
    const std::optional<double> real = parse_number<double>(word);
    if (real && *real == std::trunc(*real) && std::abs(*real) <= largest) {
      return static_cast<Number>(*real);
    }
  }
  return std::nullopt;
}

template <typename T>
constexpr bool kIsList = false;
template <typename T>
constexpr bool kIsList<std::vector<T>*> = true;

}  // namespace

Option::Option(std::string name, Field field, std::string help, std::string group, OptionClass kind)
    : name_(std::move(name)),
      field_(std::move(field)),
      help_(std::move(help)),
      group_(std::move(group)),
      kind_(kind) {
  // An enumeration has no spelling until it has its choices.
  if (!std::holds_alternative<EnumField>(field_)) default_ = value();
}

Option& Option::alias(std::string name) {
  aliases_.push_back(std::move(name));
  return *this;
}

Option& Option::range(double low, double high) {
  low_ = low;
  high_ = high;
  return *this;
}

Option& Option::choices(Words allowed) {
  choices_ = std::move(allowed);
  default_ = value();
  return *this;
}

Option& Option::structured() {
  structured_ = true;
  return *this;
}

Option& Option::keep_commas() {
  keep_commas_ = true;
  return *this;
}

Option& Option::of_class(OptionClass kind) {
  kind_ = kind;
  return *this;
}

Option& Option::reads(FileKind kind) {
  role_ = {.kind = kind};
  return *this;
}

Option& Option::writes(FileKind kind) {
  role_ = {.kind = kind, .written = true};
  return *this;
}

Option& Option::files(std::function<NamedFiles()> list) {
  list_files_ = std::move(list);
  return *this;
}

Option& Option::names_no_file() {
  names_no_file_ = true;
  return *this;
}

Option& Option::idle_if(std::function<bool()> condition, std::string why) {
  idle_conditions_.emplace_back(std::move(condition), std::move(why));
  return *this;
}

Option& Option::if_absent(Words value) {
  if_absent_ = std::move(value);
  return *this;
}

Option& Option::remembered() {
  remembered_ = true;
  return *this;
}

Option& Option::settled() {
  settled_ = true;
  return *this;
}

NamedFiles Option::named_files() const {
  NamedFiles named;
  if (list_files_) {
    named = list_files_();
  } else if (role_) {
    for (const std::string& path : value()) named.push_back({path, role_->kind, role_->written});
  }
  std::erase_if(named, [](const NamedFile& file) { return file.path.empty(); });
  return named;
}

std::optional<std::string> Option::why_idle() const {
  for (const auto& [condition, why] : idle_conditions_) {
    if (condition()) return why;
  }
  return std::nullopt;
}

template <typename T>
T Option::parse(const std::string& word) const {
  const auto refusal = [&](const std::string& expected) {
    return UserError(fmt::format("-{} must be {}, not '{}'", name_, expected, word));
  };
  if constexpr (std::is_same_v<T, bool>) {
    const std::optional<bool> flag = parse_flag(ascii_lower(word));
    if (!flag) throw refusal("true or false");
    return *flag;
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!choices_.empty() && std::ranges::find(choices_, word) == choices_.end()) {
      throw refusal(fmt::format("one of {}", fmt::join(choices_, ", ")));
    }
    return word;
  } else {
    const std::optional<T> number = parse_number<T>(word);
    if (!number) throw refusal(std::is_integral_v<T> ? "a whole number" : "a number");
    if (static_cast<double>(*number) < low_ || static_cast<double>(*number) > high_) {
      throw refusal(std::isinf(high_) ? fmt::format("at least {}", low_)
                                      : fmt::format("between {} and {}", low_, high_));
    }
    return *number;
  }
}

Words Option::split_commas(const Words& words) const {
  if (keep_commas_) return words;
  Words items;
  for (const std::string& word : words) {
    for (const std::string_view item : split(word, ",")) items.emplace_back(item);
  }
  return items;
}

void Option::assign(const Words& words) {
  if (!is_list() && words.size() != 1) {
    throw UserError(fmt::format("-{} takes one value, not {}", name_, words.size()));
  }
  const auto store = [&]<typename Target>(const Target& field) {
    if constexpr (std::is_same_v<Target, EnumField>) {
      const auto chosen = std::ranges::find(choices_, parse<std::string>(words[0]));
      field.set(static_cast<int>(chosen - choices_.begin()));
    } else if constexpr (kIsList<Target>) {
      using List = std::remove_pointer_t<Target>;
      List items;
      for (const std::string& word : split_commas(words)) {
        items.push_back(parse<typename List::value_type>(word));
      }
      *field = std::move(items);
    } else {
      *field = parse<std::remove_pointer_t<Target>>(words[0]);
    }
  };
  std::visit(store, field_);
}

Words Option::value() const {
  const auto spell = [&]<typename Source>(const Source& field) {
    Words words;
    if constexpr (std::is_same_v<Source, EnumField>) {
      words.push_back(choices_.at(field.get()));
    } else if constexpr (kIsList<Source>) {
      for (const auto& item : *field) words.push_back(fmt::to_string(item));
    } else {
      words.push_back(fmt::to_string(*field));
    }
    return words;
  };
  return std::visit(spell, field_);
}

bool Option::is_list() const {
  return std::visit([]<typename Source>(const Source&) { return kIsList<Source>; }, field_);
}

std::string Option::type_name() const {
  using std::holds_alternative;
  if (is_flag()) return "flag";
  if (holds_alternative<double*>(field_) || holds_alternative<std::vector<double>*>(field_)) {
    return "float";
  }
  const bool whole = holds_alternative<int*>(field_) || holds_alternative<std::int64_t*>(field_) ||
                     holds_alternative<std::vector<int>*>(field_);
  return whole ? "int" : "text";
}

}  // namespace onmt
