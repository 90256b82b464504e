// Splits text into words for onmt_tokenize.
#include <fmt/core.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include <algorithm>
#include <utility>

#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/onmt_tokenizer/word.h"

namespace onmt::onmttok {
namespace {

using Mode = OnmtTokSettings::Mode;

bool is_separator(char32_t character) {
  return (U_GET_GC_MASK(static_cast<UChar32>(character)) & U_GC_Z_MASK) != 0;
}

// The characters that have a meaning in tokenised text, and what stands in for them.
char32_t substitute(char32_t character) {
  const std::size_t index = std::u32string_view(U"▁￭￨％＃：").find(character);
  return index == std::u32string_view::npos ? character : U"_■│%#:"[index];
}

// A character that several scripts share belongs to the one in use, if that is among them.
int script_of(char32_t character, int previous) {
  UErrorCode status = U_ZERO_ERROR;
  const UScriptCode script = uscript_getScript(static_cast<UChar32>(character), &status);
  if (script == USCRIPT_INHERITED) return previous;
  if (script != USCRIPT_COMMON) return script;
  constexpr int kMostScripts = 64;
  UScriptCode sharing[kMostScripts];
  const int count =
      uscript_getScriptExtensions(static_cast<UChar32>(character), sharing, kMostScripts, &status);
  return std::count(sharing, sharing + count, previous) > 0 ? previous : sharing[0];
}

class Splitter {
 public:
  Splitter(std::string_view text, const OnmtTokSettings& settings)
      : settings_(settings), text_(to_characters(text)) {}

  // The modes none and space, which cut only at placeholders and spaces.
  std::vector<Word> split_coarsely() {
    for (; at_ < text_.size(); ++at_) {
      const char32_t character = text_[at_];
      if (character == kPlaceholderOpen) {
        if (!word_.text.empty()) {
          word_.joins_right = !is_separator(text_[at_ - 1]);
          word_.keeps_marks_apart = settings_.preserve_segmented_tokens;
        }
        finish_word();
        if (!take_placeholder(false)) break;
        word_.joins_right = at_ + 1 < text_.size() && !is_separator(text_[at_ + 1]);
        word_.keeps_marks_apart |= settings_.preserve_segmented_tokens;
        finish_word();
      } else if (settings_.mode == Mode::kSpace && is_separator(character)) {
        finish_word();
      } else {
        append(character);
      }
    }
    finish_word();
    return std::move(words_);
  }

  // The other modes, which cut where the kind of character changes.
  std::vector<Word> split_finely() {
    const bool needs_scripts =
        settings_.segment_alphabet_change || !settings_.segment_alphabet.empty();
    scripts_.assign(text_.size(), USCRIPT_INVALID_CODE);
    for (std::size_t at = 0; needs_scripts && at < text_.size(); ++at) {
      scripts_[at] = script_of(text_[at], at == 0 ? USCRIPT_INVALID_CODE : scripts_[at - 1]);
    }
    for (; at_ < text_.size(); ++at_) {
      if (!is_invisible(text_[at_])) take_character();
    }
    finish_word();
    return std::move(words_);
  }

 private:
  // What came last.
  enum class Kind { kSpace, kLetter, kNumber, kPlaceholder, kSymbol };

  // The script of the digits and connectors that the conservative mode counts as letters.
  static constexpr int kConnectorScript = -2;

  static bool is_invisible(char32_t character) { return character < ' ' || character == 0xFEFF; }

  void finish_word() {
    if (word_.text.empty()) return;
    words_.push_back(std::exchange(word_, {}));
    length_ = 0;
  }

  void append(char32_t character) {
    append_utf8(word_.text, settings_.no_substitution ? character : substitute(character));
    ++length_;
  }

  void append_protected(char32_t character) {
    if (is_separator(character) && !settings_.no_substitution) {
      word_.text += fmt::format("{}{:04X}", kEscape, static_cast<unsigned>(character));
    } else {
      append_utf8(word_.text, character);
    }
  }

  // Stops on the closing bracket; false if there is none.
  bool take_placeholder(bool skip_invisible) {
    for (; at_ < text_.size(); ++at_) {
      if (!skip_invisible || !is_invisible(text_[at_])) append_protected(text_[at_]);
      if (text_[at_] != kPlaceholderClose) continue;
      word_.keeps_marks_apart = settings_.preserve_placeholders;
      return true;
    }
    return false;
  }

  // Starts a word that touches the last one. The joiner goes on the side that is not a letter.
  void start_joined_word(bool joiner_on_new) {
    finish_word();
    (joiner_on_new ? word_.joins_left : words_.back().joins_right) = true;
  }

  std::size_t end_of_marks() const {
    std::size_t end = at_ + 1;
    while (end < text_.size() && is_mark(text_[end])) ++end;
    return end;
  }

  // Whether the conservative mode keeps the character inside a word: "3.5", "e-mail", "a_b".
  bool is_connector(char32_t character, std::size_t next) const {
    if (settings_.mode != Mode::kConservative) return false;
    if (is_number(character) || character == '_') return true;
    if (last_ != Kind::kLetter && last_ != Kind::kPlaceholder) return false;
    return character == '-' || ((character == '.' || character == ',') && next < text_.size() &&
                                (is_number(text_[next]) || is_letter(text_[next])));
  }

  void take_character() {
    const char32_t character = text_[at_];
    if (character == kPlaceholderOpen) {
      if (last_ != Kind::kSpace)
        start_joined_word(last_ == Kind::kLetter || last_ == Kind::kNumber);
      take_placeholder(true);
      last_ = Kind::kPlaceholder;
      return;
    }
    const std::size_t next = end_of_marks();
    const bool by_kind = settings_.mode != Mode::kChar;
    if (is_separator(character) && next == at_ + 1) {
      finish_word();
      last_ = Kind::kSpace;
    } else if (is_connector(character, next)) {
      take_letter(character, kConnectorScript);
    } else if (by_kind && is_letter(character)) {
      take_letter(character, scripts_[at_]);
    } else if (by_kind && is_number(character)) {
      take_digit(character);
    } else {
      take_symbol(character);
    }
    while (at_ + 1 < next) append(text_[++at_]);
  }

  bool starts_segment(char32_t letter, int script) const {
    if (settings_.segment_alphabet_change && script != script_) return true;
    if (script == script_ && std::ranges::count(settings_.segment_alphabet, script) > 0)
      return true;
    return settings_.segment_case && extend_casing(word_.casing, letter, length_) == Casing::kMixed;
  }

  void take_letter(char32_t letter, int script) {
    const bool segmented = last_ == Kind::kLetter && starts_segment(letter, script);
    const bool changed = last_ == Kind::kPlaceholder && settings_.segment_alphabet_change;
    if (segmented || changed) word_.keeps_marks_apart |= settings_.preserve_segmented_tokens;
    if (segmented || (last_ != Kind::kLetter && last_ != Kind::kSpace)) start_joined_word(false);
    word_.casing = extend_casing(word_.casing, letter, length_);
    append(letter);
    last_ = Kind::kLetter;
    script_ = script;
  }

  void take_digit(char32_t digit) {
    const bool segmented = last_ == Kind::kNumber && settings_.segment_numbers;
    if (segmented) word_.keeps_marks_apart |= settings_.preserve_segmented_tokens;
    if (segmented || (last_ != Kind::kNumber && last_ != Kind::kSpace)) {
      start_joined_word(last_ == Kind::kLetter);
    }
    append(digit);
    last_ = Kind::kNumber;
  }

  // Also a space that carries a combining mark.
  void take_symbol(char32_t symbol) {
    if (last_ != Kind::kSpace) {
      start_joined_word(true);
      word_.keeps_marks_apart = is_mark(symbol) && settings_.preserve_segmented_tokens;
    }
    if (is_separator(symbol)) {
      append_protected(symbol);
    } else {
      append(symbol);
    }
    last_ = Kind::kSymbol;
  }

  const OnmtTokSettings& settings_;
  std::u32string text_;
  std::vector<int> scripts_;
  std::size_t at_ = 0;
  std::vector<Word> words_;
  Word word_;
  std::size_t length_ = 0;  // of `word_`, in characters
  Kind last_ = Kind::kSpace;
  int script_ = USCRIPT_INVALID_CODE;  // of the last letter
};

}  // namespace

bool Word::is_placeholder() const {
  const std::size_t open = text.find("｟");
  return open != std::string::npos && text.find("｠", open) != std::string::npos;
}

std::vector<Word> split_text(std::string_view text, const OnmtTokSettings& settings) {
  Splitter splitter(text, settings);
  const bool coarse = settings.mode == Mode::kNone || settings.mode == Mode::kSpace;
  return coarse ? splitter.split_coarsely() : splitter.split_finely();
}

}  // namespace onmt::onmttok
