// Options that are declared once and bound to fields.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace onmt {

// Option values as text, by name. A scalar has one word and a list any number.
using Words = std::vector<std::string>;
using OptionValues = std::map<std::string, Words>;

// What a change of the option between two jobs of one run means.
enum class OptionClass {
  kFree,        // nothing: devices, logging, paths
  kTrajectory,  // later updates differ, which is reported
  kModel,       // the weights no longer fit, which is an error
};

// One option, bound to a field that outlives it. The field's value when bound is the default.
class Option {
 public:
  // An enumeration: its field is read and written as an index into `choices`.
  struct EnumField {
    std::function<int()> get;
    std::function<void(int)> set;
  };
  using Field = std::variant<bool*, int*, std::int64_t*, double*, std::string*, EnumField,
                             std::vector<int>*, std::vector<double>*, Words*>;

  Option(std::string name, Field field, std::string help, std::string group, OptionClass kind);

  // Another spelling, such as an older OpenNMT's.
  Option& alias(std::string name);
  // Inclusive bounds, for each element of a list.
  Option& range(double low, double high = std::numeric_limits<double>::infinity());
  Option& choices(Words allowed);
  // A string that holds YAML: a config file may give it as a mapping.
  Option& structured();
  // A list of paths or tokens, in which a comma is not a separator.
  Option& keep_commas();
  Option& of_class(OptionClass kind);

  // Parses, checks and stores a value. Throws UserError naming the option.
  void assign(const Words& words);
  Words value() const;

  const std::string& name() const { return name_; }
  const Words& aliases() const { return aliases_; }
  const std::string& help() const { return help_; }
  const std::string& group() const { return group_; }
  const Words& allowed() const { return choices_; }
  const Words& default_value() const { return default_; }
  OptionClass kind() const { return kind_; }
  // "flag", "int", "float" or "text"; for a list, its element's.
  std::string type_name() const;
  bool is_flag() const { return std::holds_alternative<bool*>(field_); }
  bool is_list() const;
  bool is_structured() const { return structured_; }

 private:
  friend class OptionTable;

  template <typename T>
  T parse(const std::string& word) const;
  Words split_commas(const Words& words) const;

  std::string name_;
  Field field_;
  std::string help_;
  std::string group_;
  OptionClass kind_;
  Words aliases_;
  Words choices_;
  Words default_;
  double low_ = -std::numeric_limits<double>::infinity();
  double high_ = std::numeric_limits<double>::infinity();
  bool structured_ = false;
  bool keep_commas_ = false;
  bool given_ = false;
};

// The options of one command. Each module binds its struct's fields in a `declare` function; the
// parser, the help, the reference page and the copy in checkpoints all derive from the table.
class OptionTable {
 public:
  // Starts a section of the help. Options added after it belong to it and have class `kind`.
  void group(std::string title, OptionClass kind = OptionClass::kFree);

  Option& add(std::string name, Option::Field field, std::string help);

  // `names[i]` spells the enumerator whose value is i.
  template <typename Enum>
  Option& add_enum(std::string name, Enum* field, Words names, std::string help) {
    Option::EnumField access{[field] { return static_cast<int>(*field); },
                             [field](int index) { *field = static_cast<Enum>(index); }};
    return add(std::move(name), std::move(access), std::move(help)).choices(std::move(names));
  }

  // By name or alias; null if there is none.
  const Option* find(const std::string& name) const;
  const std::deque<Option>& options() const { return options_; }

  // Stores the user's choice.
  void set(const std::string& name, const Words& words);
  // Stores a preset's or a checkpoint's value, unless the user chose one.
  void set_default(const std::string& name, const Words& words);
  // Whether the user chose a value.
  bool given(const std::string& name) const;

  OptionValues values() const;
  OptionValues values(OptionClass kind) const;

 private:
  std::size_t index_of(const std::string& name) const;

  std::deque<Option> options_;
  std::string group_;
  OptionClass kind_ = OptionClass::kFree;
};

// "90", "90s", "10m", "4h", "2d" or "1h30m", in seconds. Throws UserError naming `option`.
double parse_duration(const std::string& option, const std::string& text);

}  // namespace onmt
