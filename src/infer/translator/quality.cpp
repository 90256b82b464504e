// Signs that a translation has gone wrong.
#include "infer/translator/quality.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Whether some stretch of `ids` is one short phrase said several times over.
bool repeats_itself(const TokenIds& ids) {
  constexpr std::size_t kLongestPhrase = 12;
  constexpr std::size_t kRepeats = 3;
  constexpr std::size_t kFewestRepeatedTokens = 8;
  for (std::size_t period = 1; period <= kLongestPhrase; ++period) {
    std::size_t run = 0;
    for (std::size_t i = period; i < ids.size(); ++i) {
      run = ids[i] == ids[i - period] ? run + 1 : 0;
      if (run >= std::max(kRepeats * period, kFewestRepeatedTokens)) return true;
    }
  }
  return false;
}

}  // namespace

std::string quality_warning(const Segment& segment, const Hypothesis& best) {
  constexpr std::size_t kLongSource = 40;
  constexpr std::size_t kShrinkage = 3;
  const TokenIds& source = segment.encoded.ids;
  if (repeats_itself(best.ids) && !repeats_itself(source)) {
    return "the translation loops; -block_ngram_repeat forbids repeats";
  }
  if (best.cut) {
    return fmt::format(
        "the translation was cut after {} tokens; see -max_length and -max_length_ratio",
        best.ids.size());
  }
  if (source.size() >= kLongSource && kShrinkage * best.ids.size() < source.size()) {
    return fmt::format("{} tokens became {}, so text may be missing; see -split_sentences",
                       source.size(), best.ids.size());
  }
  return "";
}

bool hides_unknown_token(const Translation& line, const TextCodec& codec) {
  const TokenId unknown = codec.special_ids().unknown.target;
  const auto has_it = [&](const Hypotheses& found) {
    return !found.empty() && std::ranges::count(found.front().ids, unknown) > 0;
  };
  return std::ranges::any_of(line.hypotheses, has_it) && is_blank(codec.decode(TokenIds{unknown}));
}

std::string cut_warning(std::size_t tokens, int limit) {
  return fmt::format("only the first {} of its {} tokens are used; see -max_input_length", limit,
                     tokens);
}

}  // namespace onmt
