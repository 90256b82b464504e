// The vocabulary and languages of a run: made for a new model, or changed from that of -train_from.
#include "train/setup/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>

#include "onmt/base/log.h"
#include "onmt/checkpoint/token_rows.h"
#include "onmt/data/mix.h"
#include "onmt/data/new_codec.h"
#include "onmt/text/codec_contents.h"
#include "onmt/text/hints.h"
#include "onmt/text/learn.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// Arivazhagan et al. 2019.
constexpr const char* kMultilingualTemperature = "5";

void offer_multilingual_defaults(SetupDraft& setup, const CorpusTransforms& top_level) {
  if (setup.options.run.preset == Preset::kNone) return;
  const std::vector<Corpus>& training = setup.corpora.training;
  const auto is_weighted = [](const Corpus& corpus) { return corpus.spec().weight != 1; };
  if (count_directions(training, top_level) > 1 && std::ranges::none_of(training, is_weighted)) {
    setup.table.offer("mix_temperature", {kMultilingualTemperature}, OptionSource::kPreset);
  }
  if (count_directions(setup.corpora.validation, top_level) > 1) {
    setup.table.offer("early_stopping_sets", {"all"}, OptionSource::kPreset);
  }
}

void note_kept_vocabulary(const OptionTable& table) {
  VocabularyOptions fields;
  OptionTable own;
  fields.declare(own);
  for (const Option& option : own.options()) {
    if (!table.given(option.name())) continue;
    log::info(fmt::format(
        "-{} has no effect: the model keeps its vocabulary, unless -update_vocab is given with "
        "-src_vocab or -src_subword_model",
        option.name()));
  }
}

// Without -update_vocab, names what it would have added.
void require_known_languages(const TrainSetup& setup, const CorpusTransforms& top_level) {
  const Languages& languages = setup.codec.languages();
  const std::vector<CorpusSample> corpora = corpus_samples(setup.corpora, top_level);
  for (const CorpusSample& corpus : corpora) {
    for (const Side side : kSides) {
      const std::string& code = corpus.transforms.language[side];
      if (is_replaced_by_prefix(languages, corpus.transforms, side)) continue;
      try {
        if (is_new_language(languages, side, code)) languages.find(side, code);
      } catch (const UserError& fault) {
        throw UserError(fmt::format("corpus '{}': {}. To add the language, give -update_vocab",
                                    corpus.name, fault.what()));
      }
    }
  }
  if (languages.marks != LanguageMarks::kNone || setup.options.run.preset == Preset::kNone) return;
  if (const Words targets = languages_to_tell(corpora, Side::kTarget); targets.size() > 1) {
    log::warning(fmt::format(
        "The model has no tags that tell it which of {} to write; -update_vocab adds them",
        fmt::join(targets, ", ")));
  }
}

// -vocab_from: the same tokens with the same ids, whichever languages the sides now have. What
// marks or changes training pairs is the new run's own.
TextCodec borrowed_codec(SetupDraft& setup, const Languages& languages) {
  const std::string& name = setup.options.run.vocab_from;
  const Checkpoint origin = load_model("vocab_from", name);
  setup.origin_files.add(origin.path);
  CodecContents contents = TextCodec::from_blobs(origin.text).contents();
  if (contents.kind != CodecKind::kOpenNmt) {
    throw UserError(fmt::format(
        "-vocab_from {} has the tokeniser of another model family; -train_from fine-tunes it",
        name));
  }
  for (const std::string& tag : language_tags(languages)) {
    if (contents.vocabularies.source.find(tag) != kNoToken) continue;
    throw UserError(fmt::format(
        "-vocab_from {} lacks the tag {}; name a model that was trained on these target languages",
        name, tag));
  }
  if (contents.languages.marks == LanguageMarks::kNone) contents.languages = languages;
  TextOptions& text = contents.recipe.options;
  std::erase_if(text.transforms.names,
                [](const auto& name) { return name == "prefix" || name == "suffix"; });
  text.transforms.prefix = text.transforms.suffix = {};
  text.transforms.language = setup.options.data.text.transforms.language;
  text.lessons = setup.options.data.text.lessons;
  contents.source_prefixes.clear();
  return TextCodec::from_contents(std::move(contents)).overridden(given_text_options(setup.table));
}

void change_codec(SetupDraft& setup, TextCodec codec, const FirstValues& first_values = {}) {
  const TextCodec old = std::exchange(setup.codec, std::move(codec));
  setup.start.new_rows = move_token_rows(setup.start.weights, old, setup.codec, first_values);
  setup.start.training.raw_weights.clear();
}

// OpenNMT-py's -update_vocab: the files' vocabularies replace the model's.
void move_to_given_vocabulary(SetupDraft& setup) {
  const bool is_own = setup.codec.kind() == CodecKind::kOpenNmt;
  TextCodec codec = fresh_codec(setup, is_own ? setup.codec.languages() : Languages{});
  if (setup.options.model.share_embeddings && !codec.shares_vocabulary()) {
    throw UserError("the model's embeddings are shared, so -update_vocab needs -share_vocab");
  }
  const Vocabulary old = setup.codec.vocabulary(Side::kTarget);
  change_codec(setup, std::move(codec));
  const auto is_new = [&](const std::string& token) { return old.find(token) == kNoToken; };
  log::info(
      fmt::format("The target vocabulary has {} new tokens",
                  std::ranges::count_if(setup.codec.vocabulary(Side::kTarget).tokens(), is_new)));
}

void log_new_tokens(const TrainSetup& setup, const FirstValues& tokens) {
  constexpr std::size_t kShown = 12;
  const auto is_character = [](const auto& entry) {
    return to_characters(entry.first).size() == 1;
  };
  Words shown;
  for (const auto& entry : tokens) {
    if (shown.size() < kShown) shown.push_back(entry.first);
  }
  log::info(fmt::format("The vocabulary gains {} tokens, {} of them single characters{}{}{}",
                        tokens.size(), std::ranges::count_if(tokens, is_character),
                        shown.empty() ? "" : ": ", fmt::join(shown, " "),
                        tokens.size() > kShown ? " ..." : ""));
  const Frozen& frozen = setup.options.learning.frozen;
  const bool adapts_only = !frozen.lora.layers.empty() && !frozen.lora.train_embeddings;
  if (!tokens.empty() && (frozen.source_embedding || frozen.target_embedding || adapts_only)) {
    log::warning("An embedding is frozen, so the new tokens will keep their first values in it");
  }
}

void extend_vocabulary(SetupDraft& setup, const CorpusTransforms& top_level) {
  const RunOptions& run = setup.options.run;
  const std::vector<CorpusSample> corpora = run.update_vocab
                                                ? corpus_samples(setup.corpora, top_level, true)
                                                : std::vector<CorpusSample>();
  ExtensionOptions options = run.extension;
  if (run.update_vocab) {
    std::ranges::move(taught_tokens(setup.options.data.text.lessons),
                      std::back_inserter(options.add_tokens));
  }
  ExtendedCodec extended = extend_codec(setup.codec, corpora, options, run.preset != Preset::kNone);
  log_new_tokens(setup, extended.new_tokens);
  change_codec(setup, std::move(extended.codec), extended.new_tokens);
}

void trim_vocabulary(SetupDraft& setup) {
  const TextCodec whole = setup.codec;
  require_trimmable(whole);
  const int threads = loader_thread_count(setup.options.data.batch.loader_threads);
  change_codec(
      setup, trim_codec(whole, used_tokens(setup.corpora, whole, threads), setup.options.run.trim));
  log_trimming(whole, setup.codec);
  // -trim_text implies -trim_vocab, which is stored so that a continued run knows of the trimming.
  setup.table.offer("trim_vocab", {"true"}, OptionSource::kImplied);
}

// The optimiser's state has a row for each old token.
void require_fresh_optimizer(SetupDraft& setup, const Checkpoint& origin, bool replaces) {
  const RunOptions& run = setup.options.run;
  if (!replaces) setup.table.offer("reset_optim", {"all"}, OptionSource::kImplied);
  if (run.reset_optim == ResetOptim::kAll || run.reset_optim == ResetOptim::kStates) return;
  if (!replaces && !origin.training) return;
  const char* option = run.update_vocab    ? "update_vocab"
                       : run.trim.wanted() ? "trim_vocab"
                                           : "add_tokens";
  throw UserError(fmt::format("-{} needs -reset_optim all or states", option));
}

}  // namespace

bool learns_vocabulary(const TrainOptions& options) {
  return options.run.vocab_from.empty() &&
         needs_learning(options.data.text, options.data.vocabulary);
}

bool adds_tokens(const RunOptions& run) {
  return run.update_vocab || !run.extension.add_tokens.empty();
}

bool changes_vocabulary(const RunOptions& run) {
  return adds_tokens(run) || run.trim.wanted();
}

TextCodec fresh_codec(const TrainSetup& setup, const Languages& languages) {
  const Words& added = setup.options.run.extension.add_tokens;
  DataOptions options = setup.options.data;
  std::ranges::copy(added, std::back_inserter(options.vocabulary.default_specials));
  TextCodec codec = new_codec(setup.corpora, options, languages);
  return added.empty() ? codec : extend_codec(codec, {}, {.add_tokens = added}, false).codec;
}

void make_vocabulary(SetupDraft& setup) {
  const CorpusTransforms& top_level = setup.options.data.text.transforms;
  offer_multilingual_defaults(setup, top_level);
  const bool records_languages = setup.options.run.preset != Preset::kNone;
  const Languages languages =
      records_languages ? own_languages(corpus_samples(setup.corpora, top_level)) : Languages{};
  setup.codec = setup.options.run.vocab_from.empty() ? fresh_codec(setup, languages)
                                                     : borrowed_codec(setup, languages);
  if (const Tokens tags = language_tags(languages); !tags.empty()) {
    log::info(fmt::format("Each source starts with the tag of its target language: {}",
                          fmt::join(tags, " ")));
  }
}

void take_over_vocabulary(SetupDraft& setup, const Checkpoint& origin) {
  const RunOptions& run = setup.options.run;
  const DataOptions& data = setup.options.data;
  const bool replaces = run.update_vocab && !needs_learning(data.text, data.vocabulary);
  if (changes_vocabulary(run)) require_fresh_optimizer(setup, origin, replaces);
  if (replaces && run.trim.wanted()) {
    throw UserError(
        "-trim_vocab cannot trim the vocabulary that -update_vocab takes from files; leave one "
        "out");
  }

  // The languages may be new, so the codec takes them last.
  OptionValues given = given_text_options(setup.table);
  OptionValues languages;
  for (const Side side : kSides) languages.insert(given.extract(side_option(side, "lang")));
  setup.codec = TextCodec::from_blobs(origin.text).overridden(given);
  CorpusTransforms top_level = setup.codec.recipe().options.transforms;
  for (const Side side : kSides) {
    if (languages.contains(side_option(side, "lang")))
      top_level.language[side] = data.text.transforms.language[side];
  }
  offer_multilingual_defaults(setup, top_level);
  if (replaces) return move_to_given_vocabulary(setup);

  note_kept_vocabulary(setup.table);
  if (!run.update_vocab) require_known_languages(setup, top_level);
  if (adds_tokens(run)) extend_vocabulary(setup, top_level);
  setup.codec = run.update_vocab ? setup.codec.with_languages(top_level.language)
                                 : setup.codec.overridden(languages);
  if (run.trim.wanted()) trim_vocabulary(setup);
}

}  // namespace onmt
