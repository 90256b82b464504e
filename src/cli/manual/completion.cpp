// Generates the bash completion.
#include <fmt/format.h>

#include "build_info.h"
#include "cli/manual/manual.h"
#include "cli/registry.h"

namespace onmt {
namespace {

// A `case` arm that sets `options`, and `choices` after an option that has some.
std::string completion_arm(const Command& command) {
  Words names;
  std::string choices;
  for (const Option& option : command.table.options()) {
    names.push_back("-" + option.name());
    if (option.allowed().empty()) continue;
    choices += fmt::format("        -{}) choices='{}' ;;\n", option.name(),
                           fmt::join(option.allowed(), " "));
  }
  return fmt::format("    {})\n      options='{}'\n      case $previous in\n{}      esac ;;\n",
                     command.name, fmt::join(names, " "), choices);
}

}  // namespace

std::string bash_completion() {
  std::string arms;
  for (const std::string& name : command_names()) arms += completion_arm(*make_command(name));
  return fmt::format(R"(# Bash completion for onmt, written by `onmt manual -format bash`.
_onmt() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]/#--/-}}
  local command=${{COMP_WORDS[0]##*/}} options='' choices=''
  if [[ $command != onmt ]]; then
    command=${{command#onmt?}}
  elif ((COMP_CWORD > 1)); then
    command=${{COMP_WORDS[1]}}
  else
    choices='{}'
  fi
  command=${{command//_/-}}
  command=${{command/#server/serve}}
  case ${{command%-models}} in
{}  esac
  case $word in
    --*) choices=-${{options// -/ --}} ;;
    -*) choices=$options ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}}
complete -o default -F _onmt onmt {}
)",
                     fmt::join(command_names(), " "), arms, kLinks);
}

}  // namespace onmt
