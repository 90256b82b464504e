// Generates the option reference in Markdown.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "cli/help.h"
#include "cli/manual/manual.h"
#include "cli/options/foreign_option.h"

namespace onmt {
namespace {

std::string prose_cell(std::string_view text) {
  return backslashed(text, "\\|<*");
}

std::string code_cell(const std::string& text) {
  return text.empty() ? "" : "`" + backslashed(text, "|") + "`";
}

std::string option_rows(const OptionGroup& group) {
  std::string rows = "| Option | Default | Meaning |\n|---|---|---|\n";
  for (const Option* option : group.options) {
    rows += fmt::format("| {} | {} | {} |\n", code_cell(option_synopsis(*option)),
                        code_cell(default_text(*option)), prose_cell(meaning_of(*option)));
  }
  return rows;
}

// `shown` maps each table printed so far to the command under which it stands.
std::string command_section(const Command& command, std::map<std::string, std::string>& shown) {
  std::string text = fmt::format("\n## {}\n\n{}\n\n```sh\n{}\n```\n", command.name, command.summary,
                                 fmt::join(split_lines(command.examples), "\n"));
  std::map<std::string, Words> repeated;
  for (const OptionGroup& group : option_groups(command.table)) {
    const auto [table, is_new] = shown.try_emplace(option_rows(group), command.name);
    if (is_new) {
      text += fmt::format("\n### {}\n\n{}", group.title, table->first);
    } else {
      repeated[table->second].push_back(group.title);
    }
  }
  for (const auto& [owner, titles] : repeated) {
    text += fmt::format("\nAs for [{0}](#{0}): {1}.\n", owner, fmt::join(titles, "; "));
  }
  return text;
}

std::string foreign_rows(ForeignOption::Treatment treatment) {
  std::map<const ForeignOption*, Words> spellings;  // in the order of the table
  for (const std::string& command : command_names()) {
    for (const ForeignName& foreign : foreign_names(*make_command(command))) {
      if (foreign.option->treatment != treatment) continue;
      std::string spelling = code_cell("-" + foreign.name);
      if (!foreign.harmless_values.empty()) {
        spelling += fmt::format(" ({})", fmt::join(foreign.harmless_values, ", "));
      }
      Words& known = spellings[foreign.option];
      if (std::ranges::count(known, spelling) == 0) known.push_back(spelling);
    }
  }
  std::string rows;
  for (const auto& [option, names] : spellings) {
    Words commands;
    if ((option->scope & ForeignOption::kTrain) != 0) commands.emplace_back("train");
    if ((option->scope & ForeignOption::kTranslate) != 0) commands.emplace_back("translate");
    if ((option->scope & ForeignOption::kBuildVocab) != 0) commands.emplace_back("build-vocab");
    const bool is_code = treatment == ForeignOption::Treatment::kAlias;
    rows += fmt::format("| {} | {} | {} |\n", fmt::join(names, ", "), fmt::join(commands, ", "),
                        is_code ? code_cell(std::string(option->text)) : prose_cell(option->text));
  }
  return rows;
}

}  // namespace

std::string options_page() {
  std::string page = fmt::format(R"(# Options

`tools/update-docs` writes this page from the program's option tables. `onmt COMMAND -help` prints the same.

{}

A config file is a YAML mapping from option names to values, in UTF-8 or UTF-16, of at most 1 MiB and 16 levels.
One file may serve several commands: each skips the keys of the others.
A key that no command has is an error, and an empty value leaves the default.
A preset or a checkpoint replaces some of the defaults below; [training.md](../guides/training.md) says which.
[configuration.md](configuration.md) gives the rules of precedence, and [migration.md](../guides/migration.md) lists the names of OpenNMT that are not here.

| Command | Job |
|---|---|
)",
                                 fmt::join(split_lines(syntax_rules()), "\n"));
  std::string sections;
  std::map<std::string, std::string> shown;
  for (const std::string& name : command_names()) {
    const auto command = make_command(name);
    page += fmt::format("| [{0}](#{0}) | {1} |\n", name, prose_cell(command->summary));
    sections += command_section(*command, shown);
  }
  return page + sections;
}

std::string opennmt_status_tables() {
  using enum ForeignOption::Treatment;
  return fmt::format(R"(
### Older spellings

| Option | In | Stands for |
|---|---|---|
{}
### Accepted, with a note that they have no effect

| Options | In | Why |
|---|---|---|
{}
### Refused

A value in brackets leaves the feature off, and is accepted.

| Options | In | Why, or what to use |
|---|---|---|
{})",
                     foreign_rows(kAlias), foreign_rows(kNoEffect), foreign_rows(kRefused));
}

}  // namespace onmt
