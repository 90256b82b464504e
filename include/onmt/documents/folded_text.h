// Text in a form in which case, spacing and Unicode's variants of a character do not matter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

struct FoldedText {
  // Valid UTF-8. A run of white space becomes one space.
  explicit FoldedText(std::string_view original);

  // Whether a word may start or end before this byte of `text`. In scripts without spaces that is
  // so between any two letters.
  bool is_word_boundary(std::size_t at) const;

  std::string text;
  // For each byte of `text` and for its end, where its character starts in the original.
  std::vector<std::uint32_t> offsets;
};

// Whether two neighbouring characters belong to one word.
bool in_one_word(char32_t left, char32_t right);

}  // namespace onmt
