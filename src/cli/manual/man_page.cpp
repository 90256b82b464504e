// Generates the man page.
#include <fmt/format.h>

#include <map>

#include "build_info.h"
#include "cli/help.h"
#include "cli/manual/manual.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// Lines of literal text. `\&` keeps a leading dot or quote from starting a request.
std::string roff_lines(const std::string& text) {
  std::string lines;
  for (const std::string& line : split_lines(text)) {
    lines += "\\&" + backslashed(line, "\\-") + "\n";
  }
  return lines;
}

std::string roff_options(const OptionGroup& group) {
  std::string text;
  for (const Option* option : group.options) {
    // `\:` lets a long list of choices wrap.
    const std::string synopsis = replace_all(roff_lines(option_synopsis(*option)), "|", "|\\:");
    text += ".TP\n.B\n" + synopsis + roff_lines(described(*option));
  }
  return text;
}

}  // namespace

std::string man_page() {
  std::string page = fmt::format(
      ".TH ONMT 1 \"\" \"onmt {}\"\n.ad l\n.nh\n"
      ".SH NAME\nonmt \\- train and run Transformer translation models\n"
      ".SH SYNOPSIS\n.B onmt\n.I COMMAND\n[\\fIOPTION\\fR...]\n"
      ".SH DESCRIPTION\n{}.SH \"EXIT STATUS\"\n{}",
      kVersion, roff_lines(syntax_rules()), roff_lines(exit_statuses()));
  std::map<std::string, std::string> shown;  // each list of options, and its first command
  for (const std::string& name : command_names()) {
    const auto command = make_command(name);
    page += fmt::format(".SH \"onmt {}\"\n{}.PP\n.nf\n{}.fi\n", name, roff_lines(command->summary),
                        roff_lines(command->examples));
    for (const OptionGroup& group : option_groups(command->table)) {
      const auto [options, is_new] = shown.try_emplace(roff_options(group), name);
      page += fmt::format(".SS \"{}\"\n{}", group.title,
                          is_new ? options->first : "As for " + options->second + ".\n");
    }
  }
  return page;
}

}  // namespace onmt
