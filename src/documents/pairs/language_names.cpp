// Compares a user's language with what a file calls its languages, columns or keys.
#include "documents/pairs/language_names.h"

#include <unicode/locid.h>

#include <algorithm>
#include <cctype>

#include "onmt/documents/pair_file.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kLongestTitle = 48;

constexpr std::string_view kSourceTitles = "source src input original msgid term";
constexpr std::string_view kTargetTitles = "target tgt trg output translation reference msgstr";
constexpr std::string_view kTextTitles = "text sentence segment string";

// In lower case: "source", "en" and "us" for "Source (en-US)".
Words title_words(std::string_view title) {
  title = trim(title);
  if (title.size() > kLongestTitle || title.ends_with('.')) return {};
  std::string spaced = to_lower(title);
  std::ranges::replace_if(
      spaced,
      [](char byte) { return std::string_view("_-()[].:@").find(byte) != std::string::npos; }, ' ');
  const std::vector<std::string_view> words = split_words(spaced);
  return {words.begin(), words.end()};
}

Words language_words(std::string_view title) {
  Words words = title_words(title);
  std::erase_if(words, [](const std::string& word) {
    return is_listed(word, kSourceTitles) || is_listed(word, kTargetTitles) ||
           is_listed(word, kTextTitles);
  });
  return words;
}

// mBART's codes have the region XX.
icu::Locale locale_of_words(Words words) {
  std::erase(words, "xx");
  return icu::Locale::createCanonical(join(words, "_").c_str());
}

// The script that a code states or, through its region, implies; empty for a bare language.
std::string implied_script(icu::Locale locale) {
  UErrorCode status = U_ZERO_ERROR;
  if (*locale.getCountry() != 0) locale.addLikelySubtags(status);
  return locale.getScript();
}

bool contradict(std::string_view left, std::string_view right) {
  return !left.empty() && !right.empty() && left != right;
}

bool spells_language(const icu::Locale& language, const icu::Locale& in, const Words& words) {
  icu::UnicodeString name;
  std::string bytes;
  const Words spelled = title_words(language.getDisplayLanguage(in, name).toUTF8String(bytes));
  return !spelled.empty() && std::ranges::mismatch(spelled, words).in1 == spelled.end();
}

}  // namespace

bool is_same_name(std::string_view left, std::string_view right) {
  const auto plain = [](char byte) { return byte == '_' ? '-' : std::tolower(byte & 0xFF); };
  return std::ranges::equal(trim(left), trim(right), {}, plain, plain);
}

LanguageFit language_fit(std::string_view asked, std::string_view name, std::string_view other) {
  if (is_same_name(asked, name)) return LanguageFit::kExact;
  const Words words = language_words(name);
  const icu::Locale language = locale_of_words(title_words(asked));
  if (words.empty() || *language.getLanguage() == 0) return LanguageFit::kNone;
  const icu::Locale named = locale_of_words(words);
  if (std::string_view(language.getLanguage()) == named.getLanguage()) {
    // A column like "de_comment" holds notes on the German text, not that text.
    const bool differs = words.size() == 2 && words[1].size() > 4 && words[1] != "latin";
    return differs || contradict(language.getCountry(), named.getCountry()) ||
                   contradict(implied_script(language), implied_script(named))
               ? LanguageFit::kNone
               : LanguageFit::kLoose;
  }
  if (words.size() > 1 && name.find('(') == std::string_view::npos) return LanguageFit::kNone;
  for (const icu::Locale& in :
       {icu::Locale::getEnglish(), language, locale_of_words(title_words(other))}) {
    if (spells_language(language, in, words)) return LanguageFit::kLoose;
  }
  return LanguageFit::kNone;
}

bool is_language_title(std::string_view title) {
  const Words words = language_words(title);
  if (words.empty() || words.size() > 3 || !is_language_name(words[0])) return false;
  // "It is" and "English people" are text.
  return trim(title).find(' ') == std::string_view::npos || words.size() == 1 ||
         title.find('(') != std::string_view::npos;
}

std::optional<Side> side_of_title(std::string_view title) {
  const Words words = title_words(title);
  if (words.empty() || !(language_words(title).empty() || is_language_title(title))) {
    return std::nullopt;
  }
  const auto has_one_of = [&](std::string_view titles) {
    return std::ranges::any_of(
        words, [&](const std::string& it) { return it != "term" && is_listed(it, titles); });
  };
  // A title like "original_target" or "translation_source" is neither, but "target_term" is.
  if (is_listed(words[0], kSourceTitles) && !has_one_of(kTargetTitles)) return Side::kSource;
  if (is_listed(words[0], kTargetTitles) && !has_one_of(kSourceTitles)) return Side::kTarget;
  return std::nullopt;
}

bool is_column_title(std::string_view title) {
  if (title.size() > 1 && (title.back() == '1' || title.back() == '2')) title.remove_suffix(1);
  return is_language_title(title) || (!title_words(title).empty() && language_words(title).empty());
}

bool looks_like_header(const Sided<std::string>& row) {
  return row.source != row.target && is_column_title(replace_all(row.source, "\"", "")) &&
         is_column_title(replace_all(row.target, "\"", ""));
}

}  // namespace onmt
