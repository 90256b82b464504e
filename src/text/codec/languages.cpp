// The languages of a model, and how it is told which ones to translate between.
#include "onmt/text/languages.h"

#include <fmt/format.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/base/suggest.h"
#include "onmt/text/unicode.h"
#include "text/codec/language_codes.h"

namespace onmt {
namespace {

constexpr std::size_t kCodesShown = 6;

std::string_view placeholder(Side side) {
  return side == Side::kSource ? "{src}" : "{tgt}";
}

// The script that a code states or, through its region, implies; empty for a bare language.
std::string script_of(const std::string& code) {
  icu::Locale locale = locale_of(code);
  UErrorCode status = U_ZERO_ERROR;
  if (*locale.getCountry() != 0) locale.addLikelySubtags(status);
  return locale.getScript();
}

std::string nearest_codes(Words codes, const std::string& asked) {
  if (codes.size() <= kCodesShown) return fmt::format("it has {}", fmt::join(codes, ", "));
  const std::string typed = to_lower(asked.substr(0, kLongestLanguageCode));
  // A bare code is compared with the language part of each code.
  const bool bare = typed.find_first_of("_-") == std::string::npos;
  const auto distance = [&](const std::string& code) {
    const std::string own = to_lower(bare ? code.substr(0, code.find('_')) : code);
    return std::tuple(!is_same_language(code, asked), edit_distance(typed, own),
                      own[0] != typed[0]);
  };
  std::ranges::stable_sort(codes, {}, distance);
  codes.resize(kCodesShown);
  return fmt::format("the nearest are {}, and `onmt info` lists all", fmt::join(codes, ", "));
}

std::string missing_language(const Languages& languages, Side side) {
  const Words& codes = languages.codes[side];
  return fmt::format("the model has {} {} languages; choose one with -{} (`onmt info` lists them)",
                     codes.size(), side_name(side), side_option(side, "lang"));
}

}  // namespace

icu::Locale locale_of(const std::string& code) {
  if (code.size() > kLongestLanguageCode) return icu::Locale::getRoot();
  return icu::Locale::createCanonical(replace_all(code, "-", "_").c_str());
}

Words codes_for(const Words& codes, const std::string& asked) {
  const std::string script = script_of(asked);
  Words found;
  for (const std::string& code : codes) {
    if (to_lower(replace_all(code, "-", "_")) == to_lower(replace_all(asked, "-", "_")))
      return {code};
    if (!is_same_language(code, asked)) continue;
    const std::string own_script = locale_of(code).getScript();
    if (script.empty() || own_script.empty() || own_script == script) found.push_back(code);
  }
  return found;
}

bool is_same_language(const std::string& left, const std::string& right) {
  const std::string language = locale_of(left).getLanguage();
  return left == right || (!language.empty() && language == locale_of(right).getLanguage());
}

void Languages::add(Side side, const std::string& code, const std::string& name) {
  if (std::ranges::count(codes[side], code) > 0) return;
  codes[side].push_back(code);
  names[side].push_back(name);
}

bool Languages::is_marked(Side side) const {
  if (marks != LanguageMarks::kSourcePrefix) return marks != LanguageMarks::kNone;
  return pattern.find(placeholder(side)) != std::string::npos;
}

std::size_t Languages::find(Side side, const std::string& asked) const {
  const Words& own = codes[side];
  const Words found = std::ranges::count(own, asked) > 0 ? Words{asked} : codes_for(own, asked);
  if (found.size() == 1) return std::ranges::find(own, found[0]) - own.begin();
  const std::string option = fmt::format("-{} {:.40}", side_option(side, "lang"), asked);
  if (!found.empty()) {
    throw UserError(fmt::format("{} is ambiguous; give one of {}", option, fmt::join(found, ", ")));
  }
  throw UserError(fmt::format("{}: the model has no such {} language; {}", option, side_name(side),
                              nearest_codes(own, asked)));
}

std::string Languages::prefix(const Sided<std::string>& chosen) const {
  std::string text = pattern;
  for (const Side side : kSides) text = replace_all(text, placeholder(side), chosen[side]);
  return text;
}

// A name is one word, and ends where the pattern's next character stands.
std::optional<Languages::Prefix> Languages::prefix_of(std::string_view line) const {
  if (pattern.empty()) return std::nullopt;
  Prefix found;
  std::size_t at = 0;
  for (std::string_view rest = pattern; !rest.empty();) {
    const Side side = rest.starts_with(placeholder(Side::kSource)) ? Side::kSource : Side::kTarget;
    if (!rest.starts_with(placeholder(side))) {
      if (at == line.size() || line[at++] != rest.front()) return std::nullopt;
      rest.remove_prefix(1);
      continue;
    }
    rest.remove_prefix(placeholder(side).size());
    const std::string stops = " " + std::string(rest.substr(0, 1));
    const std::size_t end = std::min(line.find_first_of(stops, at), line.size());
    if (end == at) return std::nullopt;
    found.names[side] = line.substr(at, end - at);
    at = end;
  }
  found.text = line.substr(0, at);
  return found;
}

LanguageChoice choose_languages(const Languages& languages, const Sided<std::string>& asked) {
  const bool by_prefix = languages.marks == LanguageMarks::kSourcePrefix;
  LanguageChoice choice{.codes = asked};
  Sided<std::string> names;
  for (const Side side : kSides) {
    // A model may list languages that it is not told, such as the sources of our own.
    if (!languages.is_marked(side) && (asked[side].empty() || languages.codes[side].empty()))
      continue;
    // Users may type a prefix themselves, so only -tgt_lang adds one.
    const bool needed = !by_prefix || !asked.target.empty();
    if (asked[side].empty() && (!needed || languages.codes[side].size() != 1)) {
      if (needed) choice.missing[side] = missing_language(languages, side);
      continue;
    }
    const std::size_t index = asked[side].empty() ? 0 : languages.find(side, asked[side]);
    choice.codes[side] = languages.codes[side][index];
    if (languages.is_marked(side)) names[side] = languages.names[side][index];
  }
  if (!by_prefix) {
    choice.marks = names;
  } else if (!asked.target.empty()) {
    choice.marks.source = languages.prefix(names);
  }
  return choice;
}

}  // namespace onmt
