#pragma once

#include <string>

#include "onmt/base/random.h"
#include "onmt/data/corpora.h"
#include "onmt/text/codec.h"
#include "support/temp_dir.h"

namespace onmt::testing {

inline constexpr int kNumberedPairs = 2000;

// The token "7" has the id 7.
inline TextCodec numbers_codec(const TextRecipe& recipe = {}) {
  Tokens tokens;
  for (int id = 0; id < kNumberedPairs; ++id) tokens.push_back(std::to_string(id));
  tokens.insert(tokens.end(), {"<unk>", "<blank>", "<s>", "</s>"});
  return TextCodec::from_vocabularies(tokens, tokens, "<s>", recipe);
}

// Each side of pair n is the number n, from 1 to 20 times. Returns a `data:` entry's path keys.
inline std::string write_numbered(const TempDir& folder, int first, int count) {
  Sided<std::string> text;
  for (int number = first; number < first + count; ++number) {
    Random random(1, "lengths", number);
    for (const Side side : kSides) {
      for (auto left = 1 + random.below(20); left > 0; --left) {
        text[side] += std::to_string(number) + (left > 1 ? " " : "\n");
      }
    }
  }
  const std::string name = std::to_string(first);
  return "path_src: " + folder.write(name + ".src", text.source) +
         ", path_tgt: " + folder.write(name + ".tgt", text.target);
}

// The message of the error that `action` throws.
template <typename Thrown = UserError, typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace onmt::testing
