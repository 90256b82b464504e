// Checks that a model will read the corpora as their text is meant.
#include "onmt/data/misreading.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "data/loader/corpus_mix.h"
#include "onmt/base/error.h"
#include "onmt/base/error_context.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

// Tokenising is slow and reading is not, so most lines are tokenised only if they look suspect.
constexpr std::int64_t kPairsToScan = 50'000;
constexpr std::int64_t kPairsToEncode = 20;

bool may_hold_reserved_token(std::string_view line) {
  const auto holds = [&](std::string_view token) {
    return line.find(token) != std::string_view::npos;
  };
  return holds("<") &&
         (holds(kEndToken) || holds(kStartToken) || holds(kPaddingToken) || holds("<pad>"));
}

void warn_of_doubts(const TextCodec& codec, const Corpus& corpus) {
  // The loader reports unknown tokens, as a share of the whole corpus.
  std::set<Doubt::Kind> reported = {Doubt::kUnknownText};
  RawPair pair;
  std::int64_t scanned = 0;
  for (const std::int64_t line : sample_lines(corpus, kPairsToScan)) {
    corpus.read(line, pair);
    for (const Side side : kSides) {
      const bool suspect =
          !reported.contains(Doubt::kReservedToken) && may_hold_reserved_token(pair[side]);
      if (scanned >= kPairsToEncode && !suspect) continue;
      for (const Doubt& doubt : codec.doubts(side, pair[side], codec.encode(side, pair[side]))) {
        if (reported.insert(doubt.kind).second)
          log::warning(corpus.locate(line, side) + ": " + doubt.message);
      }
    }
    ++scanned;
  }
}

}  // namespace

TextCodec codec_of_corpus(const TextCodec& codec, const Corpus& corpus) {
  return with_context(fmt::format("corpus '{}'", corpus.name()), [&] {
    TextCodec own = codec.with_transforms(corpus.spec().resolve(codec.recipe().options.transforms));
    own.require_languages();
    return own;
  });
}

TextCodec with_corpus_languages(const TextCodec& codec, const Corpora& corpora) {
  CorpusTransforms top = codec.recipe().options.transforms;
  for (const Side side : kSides) {
    const auto has_own = [&](const Corpus& corpus) {
      return corpus.spec().language[side].has_value();
    };
    // While some corpus takes its language from the top level, that stays the model's default.
    const bool inherited =
        !top.language[side].empty() && !std::ranges::all_of(corpora.validation, has_own);
    if (inherited || !std::ranges::all_of(corpora.training, has_own)) continue;
    std::set<std::string> codes;
    for (const Corpus& corpus : corpora.training)
      codes.insert(corpus.spec().language[side].value_or(""));
    top.language[side] = codes.size() == 1 ? *codes.begin() : "";
  }
  TextCodec settled = codec.with_transforms(top);
  if (codec.languages().codes == Sided<Words>{}) return settled;
  for (const auto* list : {&corpora.training, &corpora.validation}) {
    for (const Corpus& corpus : *list) codec_of_corpus(settled, corpus);
  }
  return settled;
}

void warn_of_misread_text(const TextCodec& codec, const Corpora& corpora) {
  for (const auto* list : {&corpora.training, &corpora.validation}) {
    for (const Corpus& corpus : *list) warn_of_doubts(codec_of_corpus(codec, corpus), corpus);
  }
}

}  // namespace onmt
