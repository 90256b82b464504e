// sacreBLEU's tokenisers, and the choice of one for a text.
#include "text/metrics/bleu_tokenizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

using CharacterTest = bool (*)(char32_t);

bool is_ascii_digit(char32_t character) {
  return character >= '0' && character <= '9';
}
bool is_period_or_comma(char32_t character) {
  return character == '.' || character == ',';
}
bool is_hyphen(char32_t character) {
  return character == '-';
}

bool always_separate(char32_t character) {
  return std::u32string_view(UR"(!"#$%&()*+/:;<=>?@[\]^_`{|}~)").find(character) !=
         std::u32string_view::npos;
}

template <CharacterTest kTest>
bool is_not(char32_t character) {
  return !kTest(character);
}

using CharacterRange = std::pair<char32_t, char32_t>;

bool is_within(char32_t character, std::span<const CharacterRange> ranges) {
  return std::ranges::any_of(ranges, [&](const CharacterRange& range) {
    return character >= range.first && character <= range.second;
  });
}

// What sacreBLEU's zh treats as Chinese. Its list has the first range by mistake and lacks the
// ideographs beyond U+FFFF, but equal scores need both quirks.
bool is_chinese_for_bleu(char32_t character) {
  constexpr CharacterRange kRanges[] = {
      {0x2001, 0x2A6D}, {0x2E80, 0x2FDF}, {0x2FF0, 0x303F}, {0x3100, 0x312F}, {0x31A0, 0x31EF},
      {0x3200, 0x4DB5}, {0x4E00, 0x9FBB}, {0xF900, 0xFA2D}, {0xFA30, 0xFA6A}, {0xFA70, 0xFAD9},
      {0xFE10, 0xFE1F}, {0xFE30, 0xFE4F}, {0xFF00, 0xFFEF}};
  return is_within(character, kRanges);
}

// Ideographs and full-width punctuation. Kana stay together, as in sacreBLEU.
bool is_asian_for_ter(char32_t character) {
  constexpr CharacterRange kRanges[] = {
      {0x2E80, 0x2EFF}, {0x3001, 0x3002}, {0x3008, 0x3011}, {0x3014, 0x301F}, {0x30FB, 0x30FB},
      {0x31C0, 0x31EF}, {0x3200, 0x4DBF}, {0x4E00, 0x9FFF}, {0xF900, 0xFAFF}, {0xFE30, 0xFE4F},
      {0xFF01, 0xFF02}, {0xFF08, 0xFF09}, {0xFF0C, 0xFF0C}, {0xFF0E, 0xFF0E}, {0xFF1A, 0xFF1B},
      {0xFF1F, 0xFF1F}, {0xFF61, 0xFF65}};
  return is_within(character, kRanges);
}

std::string isolate_each(std::string_view text, CharacterTest test) {
  std::string spaced;
  for (const char32_t character : to_characters(text)) {
    (test(character) ? append_isolated : append_utf8)(spaced, character);
  }
  return spaced;
}

// Isolates one character of each matching pair. Matches do not overlap, as in a regular expression.
std::string isolate_in_pairs(std::string_view text, CharacterTest first, CharacterTest second,
                             bool isolate_first) {
  const std::u32string characters = to_characters(text);
  std::string spaced;
  for (std::size_t at = 0; at < characters.size(); ++at) {
    if (at + 1 < characters.size() && first(characters[at]) && second(characters[at + 1])) {
      (isolate_first ? append_isolated : append_utf8)(spaced, characters[at]);
      (isolate_first ? append_utf8 : append_isolated)(spaced, characters[++at]);
    } else {
      append_utf8(spaced, characters[at]);
    }
  }
  return spaced;
}

// Splits off full stops and commas that are not inside a number, and a hyphen after one.
std::string separate_around_numbers(std::string_view line) {
  std::string text = isolate_in_pairs(line, is_not<is_ascii_digit>, is_period_or_comma, false);
  text = isolate_in_pairs(text, is_period_or_comma, is_not<is_ascii_digit>, true);
  return isolate_in_pairs(text, is_ascii_digit, is_hyphen, false);
}

// The rules of mteval-v13a.
std::string separate_ascii_punctuation(std::string_view line) {
  return separate_around_numbers(isolate_each(line, always_separate));
}

std::string without_entities(std::string text) {
  constexpr std::pair<const char*, const char*> kEntities[] = {
      {"&quot;", "\""}, {"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}};
  for (const auto& [from, to] : kEntities) text = replace_all(text, from, to);
  return text;
}

// The rules of mteval-v14's international mode.
std::string separate_unicode_punctuation(std::string_view line) {
  const std::string text = isolate_in_pairs(line, is_not<is_number>, is_punctuation, false);
  return isolate_each(isolate_in_pairs(text, is_punctuation, is_not<is_number>, true), is_symbol);
}

// Letters and marks by kind of script.
struct ScriptCounts {
  std::int64_t han = 0;
  std::int64_t unspaced = 0;  // Han included
  std::int64_t spaced = 0;
  std::int64_t spaces_in_unspaced = 0;

  void add(std::string_view line) {
    bool after_unspaced = false;
    bool after_space = false;
    while (!line.empty()) {
      const char32_t character = pop_character(line);
      if (is_letter(character) || is_mark(character)) {
        const bool is_unspaced = is_unspaced_script(character);
        ++(is_unspaced ? unspaced : spaced);
        if (is_han(character)) ++han;
        if (is_unspaced && after_unspaced && after_space) ++spaces_in_unspaced;
        after_unspaced = is_unspaced;
      }
      after_space = is_space(character);
    }
  }
};

}  // namespace

BleuTokenizer fitting_bleu_tokenizer(std::span<const std::string> references) {
  ScriptCounts counts;
  for (const std::string& line : references) counts.add(line);
  // A Chinese character says about as much as three letters. A quarter of the text decides.
  const std::int64_t weight = counts.unspaced + 2 * counts.han;
  // Thai or Burmese has a space between phrases; a word segmenter leaves one in every few letters.
  const bool is_segmented = 7 * counts.spaces_in_unspaced >= counts.unspaced;
  if (3 * weight < counts.spaced || is_segmented) return BleuTokenizer::k13a;
  return 10 * counts.han >= 9 * counts.unspaced ? BleuTokenizer::kZh : BleuTokenizer::kChar;
}

std::string bleu_tokenizer_warning(BleuTokenizer given, std::span<const std::string> references) {
  const BleuTokenizer fitting = fitting_bleu_tokenizer(references);
  if (fitting == BleuTokenizer::k13a || given == fitting || given == BleuTokenizer::kChar)
    return "";
  return fmt::format(
      "the references are written without spaces between words, so BLEU's tokeniser {} takes "
      "whole phrases for words and scores near 0; the tokeniser that fits is {}",
      kBleuTokenizerNames[static_cast<int>(given)], kBleuTokenizerNames[static_cast<int>(fitting)]);
}

std::string separate_for_bleu(std::string_view line, BleuTokenizer tokenizer) {
  switch (tokenizer) {
    case BleuTokenizer::k13a:
      return separate_ascii_punctuation(" " + without_entities(replace_all(line, "<skipped>", "")) +
                                        " ");
    case BleuTokenizer::kIntl:
      return separate_unicode_punctuation(line);
    case BleuTokenizer::kChar:
      return isolate_each(line, is_not<is_space>);
    case BleuTokenizer::kZh:
      return separate_ascii_punctuation(isolate_each(trim(line), is_chinese_for_bleu));
    case BleuTokenizer::kNone:
      break;
  }
  return std::string(line);
}

std::string separate_for_ter(std::string_view line, TerTokenizer tokenizer) {
  if (tokenizer == TerTokenizer::kSpaces) return std::string(line);
  std::string text = isolate_each(" " + without_entities(std::string(line)) + " ", always_separate);
  text = separate_around_numbers(replace_all(text, "'s ", " 's "));
  if (tokenizer == TerTokenizer::kAsian) text = isolate_each(text, is_asian_for_ter);
  std::string single_spaced;
  for (const std::string_view word : split_words(text)) single_spaced.append(word) += ' ';
  return single_spaced;
}

}  // namespace onmt
