// Cuts, joins and compares text in any writing system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// A grapheme is what a reader takes for one character: a letter with its marks, an Indic conjunct,
// a flag, a joined emoji (Unicode Standard Annex 29). Text is one line of valid UTF-8, and all
// functions are thread-safe.
namespace onmt {

// Views into `text`.
std::vector<std::string_view> split_graphemes(std::string_view text);

// The start of the grapheme that holds byte `offset`, so `text.substr(0, result)` is a safe cut to
// at most `offset` bytes. The size of `text` if `offset` is beyond it.
std::size_t grapheme_start(std::string_view text, std::size_t offset);

// The offset at which to halve a trimmed `text`: a space near the middle, else a boundary between
// words there (by dictionary in Chinese, Japanese and Thai), else one between graphemes. 0 if
// `text` is a single grapheme.
std::size_t middle_break(std::string_view text);

// Appends `sentence` to `line`, after a space unless the script writes none between sentences, as
// Chinese and Japanese do where they are not split into words.
void append_sentence(std::string& line, std::string_view sentence);

// Normalisation form C, in which canonically equal texts have equal bytes.
std::string to_nfc(std::string_view text);
bool is_nfc(std::string_view text);

// Private-use characters count as letters.
bool has_letter_or_digit(std::string_view text);

// Whether the character's script has no spaces between words: Han, kana, Thai, Lao, Khmer,
// Burmese, Tibetan and others.
bool is_unspaced_script(char32_t character);
// Whether it is a Chinese character, or kanji.
bool is_han(char32_t character);

// A number for the script of a letter, the same for Han and kana; 0 for any other character.
int letter_script(char32_t character);
// "Latin"
std::string script_name(int script);
// Of a decimal digit in any script; -1 for any other character.
int digit_value(char32_t character);

// Views of the words and numbers, without the punctuation around them. "T-shirt", "it's" and "3.5"
// are one each. A dictionary finds them where the script has no spaces.
std::vector<std::string_view> find_words(std::string_view text);

// The runs between spaces, or an estimate from the length where the script has no spaces.
std::int64_t estimate_words(std::string_view line);

// Whether a word is a language's ISO 639 code, or its name in English or in itself.
bool is_language_name(std::string_view word);

}  // namespace onmt
