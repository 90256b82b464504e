// Parses a command's arguments into settings.
#include "cli/options/command_line.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cctype>
#include <map>

namespace onmt {
namespace {

// Below the size at which CLI11 starts to treat a count as unlimited and brackets as syntax.
constexpr int kMostListItems = 1 << 20;

struct OptionWord {
  std::string name;
  std::optional<std::string> value;  // what follows `=`
};

// A negative number and a lone dash are values.
std::optional<OptionWord> as_option(const std::string& word) {
  const std::size_t start = word.starts_with("--") ? 2 : 1;
  if (!word.starts_with('-') || word.size() <= start) return std::nullopt;
  if (std::isalpha(word[start] & 0xFF) == 0) return std::nullopt;
  const std::size_t equals = word.find('=');
  if (equals == std::string::npos) return OptionWord{word.substr(start)};
  return OptionWord{word.substr(start, equals - start), word.substr(equals + 1)};
}

// CLI11 reads `-gpuid` as `-g puid`, so it is given every option as `--name`.
class DoubleDashArguments {
 public:
  DoubleDashArguments(const Words& arguments, const OptionResolver& resolver)
      : resolver_(resolver) {
    for (auto word = arguments.begin(); word != arguments.end(); ++word) {
      const std::optional<OptionWord> option = as_option(*word);
      if (!option) {
        refuse_typographic_dash(*word);
        words_.push_back(*word);
      } else if (add_option(*option)) {
        ++word;
        if (word == arguments.end() || is_known_option(*word)) {
          throw UserError(fmt::format("-{} needs a value", option->name));
        }
        words_.push_back(*word);
      }
    }
  }

  const Words& words() const { return words_; }
  const std::map<std::string, Arity>& options() const { return options_; }

 private:
  // Returns whether the next argument is the option's value.
  bool add_option(const OptionWord& option) {
    const std::optional<Spelling> spelling = resolver_.find(option.name);
    if (!spelling) throw UserError(resolver_.unknown_option_message(option.name));
    options_[spelling->name] = spelling->arity;
    words_.push_back("--" + spelling->name);
    if (!option.value) return spelling->arity == Arity::kOne || spelling->arity == Arity::kList;
    // CLI11 would take the next argument for the value of a bare `--name=`.
    if (option.value->empty()) {
      words_.emplace_back();
    } else {
      words_.back() += "=" + *option.value;
    }
    return false;
  }

  // A command pasted from a document. After a list, the word would be taken for an item.
  void refuse_typographic_dash(const std::string& word) const {
    for (const std::string dash : {"–", "—", "−"}) {
      if (word.starts_with(dash) && is_known_option("-" + word.substr(dash.size()))) {
        throw UserError(fmt::format("'{}' begins with a typographic dash; type a hyphen", word));
      }
    }
  }

  bool is_known_option(const std::string& word) const {
    const std::optional<OptionWord> option = as_option(word);
    return option && resolver_.find(option->name);
  }

  const OptionResolver& resolver_;
  Words words_;
  std::map<std::string, Arity> options_;
};

void register_option(CLI::App& parser, const std::string& name, Arity arity, Settings& settings) {
  CLI::Option* option = parser.add_option(
      "--" + name,
      [&settings, name, arity](Words words) {
        if (arity != Arity::kOne && words == Words{"[]"}) words.clear();
        settings.push_back({name, std::move(words)});
        return true;
      },
      "");
  option->trigger_on_parse()->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (arity == Arity::kOptional) option->expected(0, 1)->default_str("true");
  if (arity == Arity::kList) option->expected(1, kMostListItems);
  if (arity == Arity::kAny) option->expected(0, kMostListItems)->default_str("true");
}

}  // namespace

Settings parse_command_line(const Words& arguments, const OptionResolver& resolver) {
  const DoubleDashArguments rewritten(arguments, resolver);
  Settings settings;
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  for (const auto& [name, arity] : rewritten.options()) {
    register_option(parser, name, arity, settings);
  }
  try {
    parser.parse(Words(rewritten.words().rbegin(), rewritten.words().rend()));
  } catch (const CLI::Error& error) {
    throw UserError(error.what());
  }
  if (const Words stray = parser.remaining(); !stray.empty()) {
    throw UserError(fmt::format("'{}' belongs to no option; a value that has spaces needs quotes",
                                stray.front()));
  }
  return settings;
}

}  // namespace onmt
