// Cuts, joins and compares text in any writing system.
#include "onmt/text/scripts.h"

#include <unicode/bytestream.h>
#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>
#include <unicode/utext.h>

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "onmt/text/vocabulary.h"
#include "text/boundaries.h"

namespace onmt {
namespace {

// Below U+0300 every character is a grapheme and is in NFC, so most Latin text needs no table.
bool is_below_combining_marks(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return (byte & 0xFF) < 0xCC; });
}

const icu::Normalizer2& nfc_normalizer() {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getNFCInstance(status);
  require(U_SUCCESS(status) != 0, "ICU's normalisation data is missing");
  return *normalizer;
}

UScriptCode script_code(char32_t character) {
  UErrorCode status = U_ZERO_ERROR;
  return uscript_getScript(static_cast<UChar32>(character), &status);
}

// A Chinese or Japanese letter, or the punctuation that goes with them, such as 。 and ！.
bool is_wide(char32_t character) {
  const int width = u_getIntPropertyValue(static_cast<UChar32>(character), UCHAR_EAST_ASIAN_WIDTH);
  return (width == U_EA_WIDE || width == U_EA_FULLWIDTH || width == U_EA_HALFWIDTH) &&
         !is_symbol(character) && script_code(character) != USCRIPT_HANGUL;
}

// Quotation marks, brackets, an ellipsis or an emoji, which may follow a sentence in any script.
bool trails_sentence(char32_t character) {
  const std::uint32_t category = U_GET_GC_MASK(static_cast<UChar32>(character));
  constexpr std::uint32_t kTrailing =
      U_GC_PF_MASK | U_GC_PE_MASK | U_GC_SO_MASK | U_GC_SK_MASK | U_GC_M_MASK | U_GC_CF_MASK;
  return !is_wide(character) &&
         ((category & kTrailing) != 0 || character == U'"' || character == U'…');
}

// Whether a segmenter has put spaces between the words of Chinese or Japanese text.
bool has_spaced_wide_words(std::u32string_view text) {
  std::size_t wide = 0;
  std::size_t spaces = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!is_wide(text[at])) continue;
    ++wide;
    if (at >= 2 && text[at - 1] == U' ' && is_wide(text[at - 2])) ++spaces;
  }
  return 5 * spaces >= wide;
}

bool needs_space(std::string_view before, std::string_view after) {
  constexpr std::size_t kTellingBytes = 400;
  const std::u32string end =
      to_characters(before.substr(before.size() - std::min(before.size(), kTellingBytes)));
  const auto last = std::find_if_not(end.rbegin(), end.rend(), trails_sentence);
  if (last == end.rend() || !is_wide(*last) || has_spaced_wide_words(end)) return true;
  return !is_punctuation(*last) && !is_wide(pop_character(after));
}

// The space nearest `middle` and within `reach` of it that carries no combining mark, or 0.
std::size_t space_near(std::string_view text, std::size_t middle, std::size_t reach) {
  const auto is_break = [&](std::size_t at) {
    return at < text.size() && text[at] == ' ' && grapheme_start(text, at) == at &&
           grapheme_start(text, at + 1) == at + 1;
  };
  for (std::size_t distance = 0; distance <= reach; ++distance) {
    if (is_break(middle - distance)) return middle - distance;
    if (is_break(middle + distance)) return middle + distance;
  }
  return 0;
}

}  // namespace

icu::BreakIterator& boundaries(TextUnit unit, std::string_view text, const std::string& locale) {
  // Making an iterator takes far longer than walking a line.
  thread_local std::map<std::pair<TextUnit, std::string>, std::unique_ptr<icu::BreakIterator>> made;
  std::unique_ptr<icu::BreakIterator>& iterator = made[{unit, locale}];
  UErrorCode status = U_ZERO_ERROR;
  if (!iterator) {
    const auto make = unit == TextUnit::kGrapheme ? icu::BreakIterator::createCharacterInstance
                      : unit == TextUnit::kWord   ? icu::BreakIterator::createWordInstance
                                                  : icu::BreakIterator::createSentenceInstance;
    iterator.reset(make(icu::Locale(locale.c_str()), status));
  }
  const icu::LocalUTextPointer view(
      utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  require(U_SUCCESS(status) != 0, "ICU's rules for text boundaries are missing");
  iterator->setText(view.getAlias(), status);
  return *iterator;
}

std::vector<std::string_view> split_graphemes(std::string_view text) {
  std::vector<std::string_view> graphemes;
  if (is_below_combining_marks(text)) {
    while (!text.empty()) graphemes.push_back(pop_character_bytes(text));
    return graphemes;
  }
  icu::BreakIterator& breaks = boundaries(TextUnit::kGrapheme, text);
  for (int start = 0, end = breaks.next(); end != icu::BreakIterator::DONE;
       start = end, end = breaks.next()) {
    graphemes.push_back(text.substr(start, end - start));
  }
  return graphemes;
}

std::size_t grapheme_start(std::string_view text, std::size_t offset) {
  if (offset >= text.size()) return text.size();
  while (offset > 0 && is_continuation_byte(text[offset])) --offset;
  icu::BreakIterator& breaks = boundaries(TextUnit::kGrapheme, text);
  const auto at = static_cast<std::int32_t>(offset);
  return breaks.isBoundary(at) != 0 ? offset : breaks.preceding(at);
}

std::size_t middle_break(std::string_view text) {
  if (text.empty()) return 0;
  const std::size_t middle = text.size() / 2;
  const std::size_t reach = text.size() / 4;
  if (const std::size_t space = space_near(text, middle, reach)) return space;
  const auto after_middle = static_cast<std::int32_t>(middle);
  const std::size_t word =
      grapheme_start(text, boundaries(TextUnit::kWord, text).following(after_middle));
  if (word > 0 && word < text.size() && word <= middle + reach) return word;
  if (const std::size_t start = grapheme_start(text, middle)) return start;
  const std::size_t second = boundaries(TextUnit::kGrapheme, text).next();
  return second < text.size() ? second : 0;
}

void append_sentence(std::string& line, std::string_view sentence) {
  if (!line.empty() && !sentence.empty() && needs_space(line, sentence)) line += ' ';
  line += sentence;
}

std::string to_nfc(std::string_view text) {
  if (is_below_combining_marks(text)) return std::string(text);
  std::string composed;
  icu::StringByteSink<std::string> sink(&composed, static_cast<std::int32_t>(text.size()));
  UErrorCode status = U_ZERO_ERROR;
  nfc_normalizer().normalizeUTF8(0, {text.data(), static_cast<std::int32_t>(text.size())}, sink,
                                 nullptr, status);
  return composed;
}

bool is_nfc(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  return is_below_combining_marks(text) ||
         nfc_normalizer().isNormalizedUTF8({text.data(), static_cast<std::int32_t>(text.size())},
                                           status) != 0;
}

bool has_letter_or_digit(std::string_view text) {
  while (!text.empty()) {
    const auto character = static_cast<UChar32>(pop_character(text));
    if ((U_GET_GC_MASK(character) & (U_GC_L_MASK | U_GC_N_MASK | U_GC_CO_MASK)) != 0) return true;
  }
  return false;
}

bool is_unspaced_script(char32_t character) {
  const UScriptCode script = script_code(character);
  return uscript_breaksBetweenLetters(script) != 0 || script == USCRIPT_TIBETAN ||
         script == USCRIPT_JAVANESE || script == USCRIPT_BALINESE;
}

bool is_han(char32_t character) {
  return script_code(character) == USCRIPT_HAN;
}

std::int64_t estimate_words(std::string_view line) {
  constexpr std::int64_t kBytesPerWideWord = 5;
  constexpr std::int64_t kBytesPerThaiWord = 13;  // and about as many in Lao, Khmer and Burmese
  const std::int64_t runs = 1 + std::ranges::count(line, ' ');
  if (std::ssize(line) < 2 * kBytesPerThaiWord * runs) return runs;
  std::size_t middle = line.size() / 2;
  while (middle > 0 && is_continuation_byte(line[middle])) --middle;
  std::string_view rest = line.substr(middle);
  const char32_t character = pop_character(rest);
  if (is_wide(character)) return std::ssize(line) / kBytesPerWideWord;
  return is_unspaced_script(character) ? std::ssize(line) / kBytesPerThaiWord : runs;
}

bool is_language_name(std::string_view word) {
  static const Vocabulary names = [] {
    Tokens all;
    for (const char* const* code = icu::Locale::getISOLanguages(); *code != nullptr; ++code) {
      const icu::Locale language(*code);
      all.insert(all.end(), {*code, language.getISO3Language()});
      const auto add_name = [&](const icu::Locale& in) {
        icu::UnicodeString name;
        language.getDisplayLanguage(in, name).toLower(in).toUTF8String(all.emplace_back());
      };
      add_name(icu::Locale::getEnglish());
      if (std::string_view(*code).size() == 2) add_name(language);
    }
    return Vocabulary(std::move(all));
  }();
  return !word.empty() && names.find(to_lower(word)) != kNoToken;
}

}  // namespace onmt
