#include "onmt/data/build_vocab.h"

#include <fmt/core.h>
#include <unistd.h>

#include "data/output_folder.h"
#include "onmt/base/error.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/data/corpora.h"

namespace onmt {
namespace {

void refuse_to_replace(const std::string& path, const BuildVocabOptions& options) {
  if (options.overwrite || access(path.c_str(), F_OK) != 0) return;
  throw UserError(fmt::format("{} exists; add -overwrite to replace it", path));
}

std::span<const Side> sides_with_a_file(const BuildVocabOptions& options) {
  return std::span(kSides).first(options.share_vocab ? 1 : 2);
}

void check_build_options(const BuildVocabOptions& options) {
  if (options.sample.n_sample == 0) {
    throw UserError("-n_sample must be a positive number of lines, or -1 for all");
  }
  if (options.vocab_path.source.empty()) throw UserError("give -src_vocab, the file to write");
  if (!options.share_vocab && options.vocab_path.target.empty()) {
    throw UserError("give -tgt_vocab, the target's file, or -share_vocab for one file");
  }
  if (!options.share_vocab && options.vocab_path.source == options.vocab_path.target) {
    throw UserError("-src_vocab and -tgt_vocab are the same file; add -share_vocab");
  }
  for (const Side side : sides_with_a_file(options)) {
    refuse_to_replace(options.vocab_path[side], options);
  }
}

void write_output(const std::string& path, std::string_view bytes) {
  create_folders_for(path);
  write_file_atomically(path, bytes);
}

}  // namespace

void BuildVocabOptions::declare(OptionTable& table) {
  corpus.declare(table);
  table.group("Vocabulary");
  table.add("src_vocab", &vocab_path.source, "The source vocabulary file to write");
  table.add("tgt_vocab", &vocab_path.target, "The target vocabulary file to write");
  table.add("share_vocab", &share_vocab, "Count both sides into -src_vocab");
  table.add("overwrite", &overwrite, "Replace files that exist");
  table.add("seed", &seed, "Seed of subword sampling and noise");
  sample.declare(table);
  table.add("dump_samples", &dump_samples, "Also write the transformed lines, under sample/");
  text.declare(table);
}

void build_vocab(const BuildVocabOptions& options) {
  check_build_options(options);
  const Corpora corpora = open_corpora(options.corpus, "");
  const TextRecipe recipe = TextRecipe::load(options.text, options.share_vocab);

  Sided<TokenCounter> counters;
  for (const Corpus& corpus : corpora.training) {
    const std::int64_t lines = options.sample.n_sample;
    if (lines > 0 && lines < corpus.pairs()) {
      log::warning(fmt::format("corpus '{}': counting {} of {} pairs; -n_sample -1 counts them all",
                               corpus.name(), lines, corpus.pairs()));
    }
    for_each_sample(corpus, recipe, lines, options.seed, [&](const Sided<Tokens>& tokens) {
      for (const Side side : kSides) counters[side].add(tokens[side]);
    });
  }
  if (options.dump_samples) dump_samples(corpora, recipe, options.sample, options.seed);
  log::info(fmt::format("Counters src: {}", counters.source.sorted().size()));
  log::info(fmt::format("Counters tgt: {}", counters.target.sorted().size()));
  if (options.share_vocab) counters.source.merge(counters.target);
  for (const Side side : sides_with_a_file(options)) {
    const std::vector<TokenCount> counts = counters[side].sorted();
    write_output(options.vocab_path[side], format_counts(counts));
    log::info(fmt::format("Wrote {} tokens to {}", counts.size(), options.vocab_path[side]));
  }
}

}  // namespace onmt
