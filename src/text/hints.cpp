// The tokens that tell a model of a term's translation, and of a span to copy.
#include "onmt/text/hints.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace onmt {
namespace {

constexpr std::array kTermTokens = {kTermStart, kTermTarget, kTermEnd};

bool reads_whole(const TextCodec& codec, Side side, std::string_view token) {
  const TokenId id = codec.vocabulary(side).find(token);
  if (id == kNoToken) return false;
  // Until its language is chosen, a side cannot be encoded.
  return !codec.chosen_languages().missing[side].empty() ||
         std::ranges::count(codec.encode(side, token), id) > 0;
}

}  // namespace

std::string term_with_hint(std::string_view source, std::string_view target) {
  return fmt::format("{} {} {} {} {}", kTermStart, source, kTermTarget, target, kTermEnd);
}

std::string placeholder_token(int number) {
  return fmt::format("｟ph_{}_std｠", number);
}

bool knows_term_tokens(const TextCodec& codec) {
  return std::ranges::all_of(kTermTokens,
                             [&](auto token) { return reads_whole(codec, Side::kSource, token); });
}

int known_placeholders(const TextCodec& codec) {
  int known = 0;
  const auto reads_next = [&](Side side) {
    return reads_whole(codec, side, placeholder_token(known + 1));
  };
  while (known < kPlaceholderTokens && std::ranges::all_of(kSides, reads_next)) ++known;
  return known;
}

Tokens taught_tokens(const LessonOptions& lessons) {
  Tokens tokens;
  for (int number = 1; lessons.copying > 0 && number <= kPlaceholderTokens; ++number) {
    tokens.push_back(placeholder_token(number));
  }
  if (lessons.terms > 0) tokens.insert(tokens.end(), kTermTokens.begin(), kTermTokens.end());
  return tokens;
}

}  // namespace onmt
