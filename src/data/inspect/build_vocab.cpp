// Counts tokens and writes vocabulary files.
#include "onmt/data/build_vocab.h"

#include <fmt/format.h>
#include <unistd.h>

#include "onmt/base/error.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/strings.h"
#include "onmt/base/whole_output.h"
#include "onmt/data/corpora.h"
#include "onmt/text/learn.h"

namespace onmt {
namespace {

void refuse_to_replace(const std::string& path, const BuildVocabOptions& options) {
  if (options.overwrite || access(path.c_str(), F_OK) != 0) return;
  throw UserError(fmt::format("{} exists; add -overwrite to replace it", path));
}

std::span<const Side> sides_with_a_file(const BuildVocabOptions& options) {
  return std::span(kSides).first(options.share_vocab ? 1 : 2);
}

std::string learned_model_path(const BuildVocabOptions& options) {
  const SubwordOptions& subwords = options.text.subwords.source;
  if (subwords.type == SubwordType::kNone) {
    throw UserError("-learn_subwords needs -src_subword_type bpe or sentencepiece");
  }
  if (!subwords.model.empty()) return subwords.model;
  return options.sample.beside_save_data(
      subwords.type == SubwordType::kBpe ? "bpe.model" : "sentencepiece.model",
      "the learned model, or -src_subword_model");
}

void check_build_options(const BuildVocabOptions& options) {
  if (options.learn_subwords) refuse_to_replace(learned_model_path(options), options);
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

// Learns one model from the words of both sides, and returns the options that apply it.
TextOptions learn_subwords(const Corpora& corpora, const BuildVocabOptions& options) {
  TextOptions words_only = options.text;
  for (const Side side : kSides) {
    words_only.subwords[side] = {.onmttok_kwargs = options.text.subwords[side].onmttok_kwargs};
  }
  const TextRecipe recipe = TextRecipe::load(words_only, options.share_vocab);
  Words sentences;
  for (const Corpus& corpus : corpora.training) {
    // Every so many pairs, if there are more than learning can use.
    const std::int64_t lines = options.sample.n_sample;
    const std::int64_t pairs = lines < 0 ? corpus.pairs() : std::min(lines, corpus.pairs());
    const std::size_t stride = 1 + 2 * pairs * corpora.training.size() / kSentencesToLearnFrom;
    std::size_t seen = 0;
    for_each_sample(corpus, recipe, lines, options.seed, [&](const Sided<Tokens>& tokens) {
      if (seen++ % stride != 0) return;
      for (const Side side : kSides) sentences.push_back(join(tokens[side], " "));
    });
  }
  TextOptions text = options.text;
  SubwordOptions& subwords = text.subwords.source;
  subwords.model = learned_model_path(options);
  write_whole_output(subwords.model,
                     learn_subword_model(sentences, subwords.type, options.learn_subwords_size));
  log::info("Wrote the subword model to " + subwords.model);
  return text;
}

}  // namespace

void BuildVocabOptions::declare(OptionTable& table) {
  corpus.declare(table);
  table.group("Vocabulary");
  table.add("src_vocab", &vocab_path.source, "The source vocabulary file to write")
      .writes(FileKind::kVocabulary);
  table.add("tgt_vocab", &vocab_path.target, "The target vocabulary file to write")
      .files([this] {
        return NamedFiles{{share_vocab ? "" : vocab_path.target, FileKind::kVocabulary, true}};
      })
      .idle_if([this] { return share_vocab && vocab_path.target != vocab_path.source; },
               "with -share_vocab");
  table.add("share_vocab", &share_vocab, "Count both sides into -src_vocab");
  table.add("overwrite", &overwrite, "Replace files that exist");
  table.add("seed", &seed, "Seed of subword sampling and noise");
  table.add(
      "learn_subwords", &learn_subwords,
      "First learn onmt_tokenize's -src_subword_model, of -src_subword_type, from both sides");
  table.add("learn_subwords_size", &learn_subwords_size, "Its BPE merges or SentencePiece pieces")
      .range(1, 1 << 20)
      .idle_if([this] { return !learn_subwords; }, "without -learn_subwords");
  sample.declare(table);
  table.add("dump_samples", &dump_samples, "Also write the transformed lines, under sample/");
  text.declare(table);
  table.at("src_subword_model").files([this] {
    const SubwordOptions& subwords = text.subwords.source;
    const bool placed =
        learn_subwords && subwords.type != SubwordType::kNone && !sample.save_data.empty();
    return NamedFiles{{placed ? learned_model_path(*this) : subwords.model, FileKind::kSubwordModel,
                       learn_subwords}};
  });
  // The model that is learned serves both sides, so naming it here makes it no input.
  table.at("tgt_subword_model").files([this] {
    const auto& [source, target] = text.subwords;
    const bool learned = learn_subwords && target.model == source.model;
    return NamedFiles{{learned ? "" : target.model, FileKind::kSubwordModel}};
  });
}

void build_vocab(const BuildVocabOptions& options) {
  check_build_options(options);
  const Corpora corpora = open_corpora(options.corpus, "", options.text.transforms.language);
  const TextRecipe recipe =
      TextRecipe::load(options.learn_subwords ? learn_subwords(corpora, options) : options.text,
                       options.share_vocab);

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
    write_whole_output(options.vocab_path[side], format_counts(counts));
    log::info(fmt::format("Wrote {} tokens to {}", counts.size(), options.vocab_path[side]));
  }
}

}  // namespace onmt
