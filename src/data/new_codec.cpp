// Makes or learns the codec of a new run.
#include "onmt/data/new_codec.h"

#include <algorithm>
#include <utility>

#include "data/lessons/lessons.h"
#include "data/loader/corpus_mix.h"
#include "onmt/text/learn.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// Learning takes some ten times the memory of its text, and more text no longer changes the pieces.
constexpr double kBytesToLearnFrom = 24e6;

// Both sides of a sample in which corpora have the shares that they have in training, except that
// no pair comes twice.
Words learning_sample(const Corpora& corpora, const TextOptions& text) {
  double weights = 0;
  for (const Corpus& corpus : corpora.training) weights += corpus.spec().weight;
  Words sentences;
  RawPair pair;
  for (const Corpus& corpus : corpora.training) {
    const auto bytes =
        static_cast<double>(corpus.size(Side::kSource).bytes + corpus.size(Side::kTarget).bytes);
    const double pairs =
        std::min(kSentencesToLearnFrom / 2.0,
                 kBytesToLearnFrom * static_cast<double>(corpus.filled_pairs()) / bytes);
    const auto share = static_cast<std::int64_t>(pairs * corpus.spec().weight / weights);
    CorpusTransforms transforms = corpus.spec().resolve(text.transforms);
    const bool normalizes =
        std::ranges::count(std::exchange(transforms.names, {"normalize"}), "normalize") > 0;
    const Pipeline normalize({}, transforms);
    for (const std::int64_t number : sample_numbers(corpus.filled_pairs(), share + 1)) {
      corpus.read(corpus.filled_index(number), pair);
      if (normalizes) {
        for (const Side side : kSides) pair[side] = join(normalize.apply(side, pair[side]), " ");
      }
      if (Random(0, "capitals", number).uniform() < text.lessons.capitals) {
        pair = in_capitals(pair).value_or(pair);
      }
      sentences.push_back(learned_source(pair.source, text));
      sentences.push_back(pair.target);
    }
  }
  return sentences;
}

}  // namespace

TextCodec new_codec(const Corpora& corpora, const DataOptions& options) {
  const TextOptions& text = options.text;
  std::vector<CorpusTransforms> transforms;
  for (const auto* list : {&corpora.training, &corpora.validation}) {
    for (const Corpus& corpus : *list) transforms.push_back(corpus.spec().resolve(text.transforms));
  }
  if (needs_learning(text, options.vocabulary)) {
    return learn_codec(learning_sample(corpora, text), text, options.vocabulary, transforms);
  }
  return TextCodec::from_options(TextRecipe::load(text, options.vocabulary.share_vocab),
                                 options.vocabulary, transforms);
}

}  // namespace onmt
