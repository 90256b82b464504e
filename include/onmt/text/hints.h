// The tokens that tell a model of a term's translation, and of a span to copy. They are
// OpenNMT-py's, so its models understand them too.
#pragma once

#include <string>
#include <string_view>

#include "onmt/text/codec.h"

namespace onmt {

inline constexpr std::string_view kTermStart = "｟src_term_start｠";
inline constexpr std::string_view kTermTarget = "｟tgt_term_start｠";
inline constexpr std::string_view kTermEnd = "｟tgt_term_end｠";

// What replaces a term in a source line.
std::string term_with_hint(std::string_view source, std::string_view target);

inline constexpr int kPlaceholderTokens = 12;

// "｟ph_1_std｠". It stands for one span on both sides, and the numbers rise along the source.
std::string placeholder_token(int number);

// Whether the codec reads each of the three term tokens as one token.
bool knows_term_tokens(const TextCodec& codec);
// How many placeholder tokens, from the first on, it reads as one token on both sides.
int known_placeholders(const TextCodec& codec);

// The tokens that a newly learned model needs for -teach_copying and -teach_terms.
Tokens taught_tokens(const LessonOptions& lessons);

}  // namespace onmt
