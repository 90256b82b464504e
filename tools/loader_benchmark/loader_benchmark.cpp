// Measures the loader alone, with a learned vocabulary: loader_benchmark SOURCE TARGET

#include <fmt/core.h>

#include <ctime>
#include <stdexcept>

#include "onmt/data/new_codec.h"
#include "onmt/data/update_stream.h"

namespace onmt {
namespace {

constexpr double kSecondsPerCase = 3;

// Of all threads together, so that the consumer's work counts too.
double processor_seconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

// Target tokens per processor second, from the second epoch on.
double tokens_per_second(const Corpora& corpora, const TextCodec& codec, int token_cache_mb) {
  const BatchOptions options{
      .tokens_per_update = 4096, .loader_threads = 1, .token_cache_mb = token_cache_mb};
  UpdateStream stream(corpora, codec, options,
                      {.micro_batch_limit = largest_micro_batch(corpora, options, 1)});
  while (stream.next().value_or(Update{}).epoch == 1) {
  }
  const double start = processor_seconds();
  std::int64_t tokens = 0;
  while (processor_seconds() - start < kSecondsPerCase) {
    tokens += stream.next().value_or(Update{}).total.target_tokens;
  }
  return static_cast<double>(tokens) / (processor_seconds() - start);
}

void measure_loader(const std::string& source, const std::string& target) {
  const DataOptions options{.corpus = {.train_src = {source}, .train_tgt = {target}}};
  const Corpora corpora = open_corpora(options.corpus, "");
  const TextCodec codec = new_codec(corpora, options);
  fmt::print("reading and tokenising: {:.0f} target tokens/s\n",
             tokens_per_second(corpora, codec, 0));
  fmt::print("from the token cache:   {:.0f} target tokens/s\n",
             tokens_per_second(corpora, codec, options.batch.token_cache_mb));
  for (const LearnedSubwords type : {LearnedSubwords::kBpe, LearnedSubwords::kUnigram}) {
    DataOptions sampling = options;
    sampling.vocabulary.vocab_type = type;
    for (const Side side : kSides) sampling.text.subwords[side] = {.nbest = -1, .alpha = 0.1};
    fmt::print("{:23} {:.0f} target tokens/s\n",
               type == LearnedSubwords::kBpe ? "with BPE-dropout:" : "with unigram sampling:",
               tokens_per_second(corpora, new_codec(corpora, sampling), 0));
  }
}

}  // namespace
}  // namespace onmt

int main(int count, char** arguments) try {
  if (count != 3) throw std::invalid_argument("usage: loader_benchmark SOURCE TARGET");
  onmt::measure_loader(arguments[1], arguments[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
