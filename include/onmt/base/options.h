// Options that are declared once and bound to fields.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <optional>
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

// Where a value came from, weakest first. This order is the precedence of options: a value
// replaces one from a source that is no stronger, whenever it is offered.
enum class OptionSource {
  kDefault,      // the declaration
  kPreset,       // a recipe
  kCheckpoint,   // the run that is continued, or the model that is loaded
  kImplied,      // a consequence of other options, as fp16 makes batches multiples of 8
  kConfig,       // the user, in -config
  kCommandLine,  // the user
  kFixed,        // the program, over the user's choice; whoever offers it tells the user
};

// What a file holds. An output may replace an existing file only of its own kind.
enum class FileKind {
  kText,  // lines or a document: a corpus, translations, scores, a glossary
  kConfig,
  kLog,    // appended to
  kModel,  // a file or a folder; when read, also a run's prefix
  kRun,    // the prefix of a run's files
  kVocabulary,
  kSubwordModel,
  kPage,     // HTML
  kVectors,  // .npy
  kFolder,   // one that files are added to
  kOther,    // a binary format of one command
};

struct NamedFile {
  std::string path;  // "-" is standard input or output
  FileKind kind = FileKind::kText;
  bool written = false;
};
using NamedFiles = std::vector<NamedFile>;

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

  // The role of an option whose value is a path or a list of paths. Every such option has one, so
  // that one guard can protect all of a command's files.
  Option& reads(FileKind kind = FileKind::kText);
  Option& writes(FileKind kind);
  // For a role that depends on other options, or paths that derive from the value.
  Option& files(std::function<NamedFiles()> list);
  // For text whose name or help suggests a path, though it is none.
  Option& names_no_file();

  // The option has no effect while `condition` holds. `why` ends the sentence "-NAME has no
  // effect ...", as in "without -optim adam". An option may have several conditions.
  Option& idle_if(std::function<bool()> condition, std::string why);

  // The value implied by a checkpoint that is older than the option, if that is not the default.
  Option& if_absent(Words value);
  // Though of class kFree, it keeps its saved value when a continued run leaves it out.
  Option& remembered();
  // It is chosen at a run's first start, and a change is refused.
  Option& settled();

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
  bool is_remembered() const { return remembered_; }
  bool is_settled() const { return settled_; }

  OptionSource source() const { return source_; }
  // "FILE:LINE" for a value from a config file, else empty.
  const std::string& place() const { return place_; }

  bool names_files() const { return role_ || list_files_; }
  bool declares_no_file() const { return names_no_file_; }
  // Those that the present value names.
  NamedFiles named_files() const;

  // The `why` of the first idle_if whose condition holds now.
  std::optional<std::string> why_idle() const;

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
  OptionSource source_ = OptionSource::kDefault;
  std::string place_;
  std::optional<NamedFile> role_;  // without a path
  std::function<NamedFiles()> list_files_;
  bool names_no_file_ = false;
  std::vector<std::pair<std::function<bool()>, std::string>> idle_conditions_;
  bool idleness_logged_ = false;
  std::optional<Words> if_absent_;
  bool remembered_ = false;
  bool settled_ = false;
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

  // For a command that takes only some of a struct's options. References to options become invalid.
  void remove(const Words& names);

  // By name or alias; null if there is none.
  const Option* find(const std::string& name) const;
  const std::deque<Option>& options() const { return options_; }

  // An option that must exist; to add to the declaration of another struct's option.
  Option& at(const std::string& name);
  const Option& at(const std::string& name) const;

  // Stores the value unless the option has one from a stronger source, and returns whether it did.
  // In a path from the user, ~ is expanded, and in one from a config file, $VARIABLE too.
  bool offer(const std::string& name, const Words& words, OptionSource source,
             const std::string& place = "");
  // Stores the user's choice as it is, whatever came before.
  void set(const std::string& name, const Words& words);
  // Offers a preset's value.
  void set_default(const std::string& name, const Words& words);
  OptionSource source(const std::string& name) const { return at(name).source(); }
  // Whether the value is the user's.
  bool given(const std::string& name) const;

  // A checkpoint's values, with the if_absent values of the options that it lacks.
  OptionValues completed(OptionValues saved) const;

  // Logs each option that the user gave and that is idle, once however often this is called: as a
  // warning, or as a note if it only spells out the default. Call it when all values are in.
  void warn_of_idle_options();

  OptionValues values() const;
  OptionValues values(OptionClass kind) const;

 private:
  std::size_t index_of(const std::string& name) const;

  std::deque<Option> options_;
  std::string group_;
  OptionClass kind_ = OptionClass::kFree;
};

// "90", "90s", "10m", "4h", "2d", "1h30m", or Slurm's "4:00:00" and "1-12:00:00", in seconds.
// Throws UserError naming `option`.
double parse_duration(const std::string& option, const std::string& text);

}  // namespace onmt
