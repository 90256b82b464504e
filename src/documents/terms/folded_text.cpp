// Text in a form in which case, spacing and Unicode's variants of a character do not matter.
#include "onmt/documents/folded_text.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include "onmt/base/error.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

void append_folded(std::string& text, char32_t character) {
  if (character < 0x80 || character == U'’') {
    text +=
        static_cast<char>(character == U'’' ? '\'' : u_tolower(static_cast<UChar32>(character)));
    return;
  }
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getNFKDInstance(status);
  require(U_SUCCESS(status) != 0, "ICU has no normalisation data");
  icu::UnicodeString parts;
  // The decomposition of a symbol such as ™ would join the word before it.
  if (is_symbol(character) ||
      normalizer->getDecomposition(static_cast<UChar32>(character), parts) == 0) {
    parts = static_cast<UChar32>(character);
  }
  for (std::int32_t at = 0; at < parts.length(); at = parts.moveIndex32(at, 1)) {
    append_utf8(text, u_foldCase(parts.char32At(at), U_FOLD_CASE_DEFAULT));
  }
}

}  // namespace

FoldedText::FoldedText(std::string_view original) {
  for (std::string_view rest = original; !rest.empty();) {
    const auto offset = static_cast<std::uint32_t>(original.size() - rest.size());
    const char32_t character = pop_character(rest);
    if (!is_space(character)) {
      append_folded(text, character);
    } else if (!text.ends_with(' ')) {
      text += ' ';
    }
    offsets.resize(text.size(), offset);
  }
  offsets.push_back(static_cast<std::uint32_t>(original.size()));
}

bool FoldedText::is_word_boundary(std::size_t at) const {
  if (at == 0 || at >= text.size()) return true;
  if (offsets[at] == offsets[at - 1]) return false;
  std::size_t before = at - 1;
  while (is_continuation_byte(text[before])) --before;
  std::string_view rest = std::string_view(text).substr(before);
  const char32_t left = pop_character(rest);
  return !in_one_word(left, pop_character(rest));
}

bool in_one_word(char32_t left, char32_t right) {
  constexpr char32_t kJoiner = 0x200D;
  if (left == kJoiner || right == kJoiner || is_mark(right))
    return !is_space(left) && !is_space(right);
  const auto is_spaced_letter = [](char32_t character) {
    return (is_letter(character) || is_mark(character) || is_decimal_digit(character)) &&
           (character < 0x80 || !is_unspaced_script(character));
  };
  return is_spaced_letter(left) && is_spaced_letter(right);
}

}  // namespace onmt
