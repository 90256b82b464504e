// Makes or learns the codec of a new run, and gathers the text for changing a trained one.
#include "onmt/data/new_codec.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "data/lessons/lessons.h"
#include "data/loader/corpus_mix.h"
#include "onmt/base/parallel.h"
#include "onmt/data/misreading.h"
#include "onmt/data/mix.h"
#include "onmt/text/codec_contents.h"
#include "onmt/text/learn.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// Learning takes some ten times the memory of its text, and more text no longer changes the pieces.
constexpr double kBytesToLearnFrom = 24e6;

constexpr std::int64_t kPairsToTrimBy = 2'000'000;

// The sample of a corpus that has the weight `weight` of `weights` in the text to learn from.
std::vector<std::int64_t> pairs_to_learn_from(const Corpus& corpus, std::int64_t weight,
                                              std::int64_t weights) {
  const auto bytes =
      static_cast<double>(corpus.size(Side::kSource).bytes + corpus.size(Side::kTarget).bytes);
  const double pairs =
      std::min(kSentencesToLearnFrom / 2.0,
               kBytesToLearnFrom * static_cast<double>(corpus.filled_pairs()) / bytes);
  const auto share =
      static_cast<std::int64_t>(pairs * static_cast<double>(weight) / static_cast<double>(weights));
  return sample_numbers(corpus.filled_pairs(), share + 1);
}

// Both sides of a sample in which corpora have the shares that they have in training, except that
// no pair comes twice.
Words learning_sample(const Corpora& corpora, const DataOptions& options) {
  const TextOptions& text = options.text;
  const std::vector<std::int64_t> weights =
      mix_weights(corpora.training, text.transforms, options.batch.mix_temperature);
  const std::int64_t total = std::reduce(weights.begin(), weights.end());
  Words sentences;
  RawPair pair;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const Corpus& corpus = corpora.training[i];
    CorpusTransforms transforms = corpus.spec().resolve(text.transforms);
    const bool normalizes =
        std::ranges::count(std::exchange(transforms.names, {"normalize"}), "normalize") > 0;
    const Pipeline normalize({}, transforms);
    for (const std::int64_t number : pairs_to_learn_from(corpus, weights[i], total)) {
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
    return learn_codec(learning_sample(corpora, options), text, options.vocabulary, transforms);
  }
  return TextCodec::from_options(TextRecipe::load(text, options.vocabulary.share_vocab),
                                 options.vocabulary, transforms);
}

TextCodec new_codec(const Corpora& corpora, const DataOptions& options,
                    const Languages& languages) {
  if (languages.codes == Sided<Words>{}) return new_codec(corpora, options);
  const Tokens tags = language_tags(languages);
  DataOptions with_tags = options;
  std::ranges::copy(tags, std::back_inserter(with_tags.vocabulary.default_specials));
  CodecContents contents = new_codec(corpora, with_tags).contents();
  contents.languages = languages;
  for (const std::string& tag : tags)
    contents.ids.never_emit.push_back(contents.vocabularies.target.find(tag));
  return TextCodec::from_contents(std::move(contents));
}

std::vector<CorpusSample> corpus_samples(const Corpora& corpora, const CorpusTransforms& top_level,
                                         bool with_lines) {
  std::vector<CorpusSample> samples;
  for (const Corpus& corpus : corpora.training) {
    samples.push_back({corpus.name(), corpus.spec().resolve(top_level)});
    if (!with_lines) continue;
    RawPair pair;
    for (const std::int64_t number : pairs_to_learn_from(corpus, 1, std::ssize(corpora.training))) {
      corpus.read(corpus.filled_index(number), pair);
      for (const Side side : kSides) samples.back().lines[side].push_back(pair[side]);
    }
  }
  return samples;
}

UsedTokens used_tokens(const Corpora& corpora, const TextCodec& codec, int threads) {
  std::vector<UsedTokens> parts(threads, UsedTokens(codec));
  for (const Corpus& corpus : corpora.training) {
    const TextCodec own = codec_of_corpus(codec, corpus);
    const std::vector<std::int64_t> numbers = sample_numbers(corpus.filled_pairs(), kPairsToTrimBy);
    run_numbered_tasks(parts.size(), threads, [&](std::size_t part) {
      RawPair pair;
      const std::size_t end = numbers.size() * (part + 1) / parts.size();
      for (std::size_t i = numbers.size() * part / parts.size(); i < end; ++i) {
        corpus.read(corpus.filled_index(numbers[i]), pair);
        for (const Side side : kSides) parts[part].add(side, own.encode(side, pair[side]));
      }
    });
  }
  for (std::size_t part = 1; part < parts.size(); ++part) parts.front().merge(parts[part]);
  return parts.front();
}

}  // namespace onmt
