// Loads and batches the validation sets.
#include "onmt/data/validation_set.h"

#include <fmt/core.h>

#include "data/loader/batching.h"
#include "data/loader/corpus_encoder.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

constexpr std::int64_t kLeftOutPairsToName = 20;
// Recipes that count tokens usually leave -valid_batch_size at a number meant for sentences.
constexpr int kLeastValidationTokens = 256;

ValidationSet load_validation_set(const Corpus& corpus, const TextCodec& codec, int max_length) {
  const CorpusEncoder encoder(corpus, codec, max_length);
  ValidationSet set{.name = corpus.name(), .codec = codec.with_transforms(encoder.transforms())};
  DropCounts drop_counts;
  Words left_out;
  for (std::int64_t line = 0; line < corpus.pairs(); ++line) {
    RawPair text;
    Sided<TokenIds> ids;
    const DropReason reason = encoder.encode(line, nullptr, text, ids);
    drop_counts.add(reason, line);
    if (reason == DropReason::kKept) {
      set.total += BatchSize::of({ids.source, ids.target});
      set.pairs.push_back({std::move(text), std::move(ids.source), std::move(ids.target)});
    } else if (drop_counts.dropped() <= kLeftOutPairsToName) {
      left_out.push_back(fmt::format("{} is left out of validation: {}",
                                     corpus.locate(line, side_at_fault(reason)), describe(reason)));
    }
  }
  if (set.pairs.empty()) throw UserError(drop_counts.refusal(corpus));
  for (const std::string& message : left_out) log::warning(message);
  if (drop_counts.dropped() > kLeftOutPairsToName) log::warning(drop_counts.report(corpus));
  return set;
}

}  // namespace

std::vector<MicroBatch> ValidationSet::batches(const BatchOptions& options,
                                               const BatchSize& limit) const {
  std::vector<SentencePair> numbered;
  for (const ValidationPair& pair : pairs) {
    numbered.push_back({pair.source, pair.target, static_cast<std::uint32_t>(numbered.size())});
  }
  const bool by_tokens = options.batch_type == BatchType::kTokens &&
                         options.valid_batch_size >= kLeastValidationTokens;
  const BatchList sorted =
      sorted_batches(std::move(numbered),
                     {by_tokens ? BatchRecipe::Unit::kPaddedTokens : BatchRecipe::Unit::kSentences,
                      options.valid_batch_size});
  std::vector<MicroBatch> micro_batches;
  for (std::size_t batch = 0; batch < sorted.size(); ++batch) {
    append_micro_batches(sorted[batch], limit, 1, micro_batches);
  }
  return micro_batches;
}

std::vector<ValidationSet> load_validation_sets(const Corpora& corpora, const TextCodec& codec,
                                                const BatchOptions& options) {
  std::vector<ValidationSet> sets;
  for (const Corpus& corpus : corpora.validation) {
    sets.push_back(load_validation_set(corpus, codec, options.max_train_length));
  }
  return sets;
}

}  // namespace onmt
