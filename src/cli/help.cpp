// The text of -help and -version.
#include "cli/help.h"

#include <fmt/format.h>

#include <algorithm>

#include "build_info.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

constexpr std::size_t kHelpWidth = 100;
constexpr std::size_t kHelpIndent = 32;

// `term`, then `description` filled into the right-hand column.
std::string help_entry(const std::string& term, const std::string& description) {
  std::string text;
  std::string line = "  " + term;
  if (line.size() >= kHelpIndent - 1) text = std::exchange(line, "") + "\n";
  line.resize(kHelpIndent - 1, ' ');
  for (const std::string_view word : split_words(description)) {
    if (line.size() >= kHelpIndent && line.size() + word.size() >= kHelpWidth) {
      text += std::exchange(line, std::string(kHelpIndent - 1, ' ')) + "\n";
    }
    line.append(" ").append(word);
  }
  return text + line + "\n";
}

std::string value_placeholder(const Option& option) {
  std::string placeholder = option.is_structured() ? "YAML" : "TEXT";
  if (option.type_name() == "int") placeholder = "N";
  if (option.type_name() == "float") placeholder = "X";
  if (!option.allowed().empty()) {
    Words choices = option.allowed();
    std::erase(choices, "");
    placeholder = fmt::to_string(fmt::join(choices, "|"));
  }
  return option.is_list() ? placeholder + "..." : placeholder;
}

}  // namespace

std::vector<OptionGroup> option_groups(const OptionTable& table) {
  std::vector<OptionGroup> groups;
  for (const Option& option : table.options()) {
    const std::string title = option.group().empty() ? "Options" : option.group();
    auto group = std::ranges::find(groups, title, &OptionGroup::title);
    if (group == groups.end()) group = groups.insert(group, {title});
    group->options.push_back(&option);
  }
  return groups;
}

std::string default_text(const Option& option) {
  if (option.is_flag() && option.default_value() == Words{"false"}) return "";
  return fmt::to_string(fmt::join(option.default_value(), " "));
}

std::string option_synopsis(const Option& option) {
  std::string synopsis = "-" + option.name();
  for (const std::string& alias : option.aliases()) synopsis += ", -" + alias;
  return option.is_flag() ? synopsis : synopsis + " " + value_placeholder(option);
}

std::string meaning_of(const Option& option) {
  return option.help().ends_with('.') ? option.help() : option.help() + ".";
}

std::string described(const Option& option) {
  const std::string initial = default_text(option);
  return meaning_of(option) + (initial.empty() ? "" : " [" + initial + "]");
}

std::string syntax_rules() {
  return "Options take one dash or two, and '=' or a space. The last repetition wins, and the "
         "command\n"
         "line wins over -config. Lists take commas or spaces, and [] is the empty list. A flag "
         "may be\n"
         "followed by true or false.\n";
}

std::string exit_statuses() {
  return "0 finished, 1 failed, 2 bad options or input, 3 GPU unusable, 75 paused and saved.\n";
}

std::string backslashed(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

Words split_lines(const std::string& text) {
  Words lines;
  for (std::string_view rest = text; !rest.empty();) lines.emplace_back(pop_until(rest, '\n'));
  return lines;
}

std::string program_help() {
  std::string text =
      "Usage: onmt COMMAND [OPTION...]\n\nTrains and runs Transformer translation models.\n\n"
      "Commands:\n";
  for (const std::string& name : command_names()) {
    text += fmt::format("  {:<15}{}\n", name, make_command(name)->summary);
  }
  return text + R"(
Examples:
  onmt-train -train_src train.en -train_tgt train.de -valid_src val.en -valid_tgt val.de \
             -save_model run/ende -gpuid 1,2
  onmt-translate -model run/ende -src test.en -output test.de -gpuid 1

'onmt COMMAND -help' lists a command's options. -gpuid counts from 1; without it the CPU is used.
Exit status: )" +
         exit_statuses();
}

std::string command_help(const Command& command) {
  std::string text =
      fmt::format("Usage: onmt {} [OPTION...]\n\n{}\n\nExamples:\n", command.name, command.summary);
  for (const std::string& line : split_lines(command.examples)) text += "  " + line + "\n";
  for (const OptionGroup& group : option_groups(command.table)) {
    text += fmt::format("\n{}:\n", group.title);
    for (const Option* option : group.options) {
      text += help_entry(option_synopsis(*option), described(*option));
    }
  }
  return text + "\nDefaults are in brackets.\n" + syntax_rules();
}

std::string version_text() {
  return fmt::format("onmt {}\nBuild: {}, {}\nGPU support: {}; 'onmt devices' lists usable cards\n",
                     kVersion, kBuildType, kCompiler, kCudaBuild);
}

}  // namespace onmt
