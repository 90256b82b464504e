// When the options of training have no effect.
#include "train/setup/idle_options.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "onmt/base/log.h"
#include "onmt/text/hints.h"
#include "onmt/text/idle_transforms.h"
#include "train/loop/validation.h"
#include "train/setup/vocabulary.h"

namespace onmt {
namespace {

void idle_if(OptionTable& table, const Words& names, const std::function<bool()>& condition,
             const std::string& why) {
  for (const std::string& name : names) table.at(name).idle_if(condition, why);
}

void declare_idle_recipe(const TrainOptions& options, OptionTable& table) {
  const OptimizerOptions& optimizer = options.optimizer;
  const LearningOptions& learning = options.learning;
  const auto decays = [&] { return optimizer.decay_method != DecayMethod::kNone; };
  for (const std::string other : {"sgd", "adafactor"}) {
    idle_if(
        table, {"adam_beta1", "adam_beta2", "adam_eps"},
        [&table, other] { return table.at("optim").value().front() == other; },
        "with -optim " + other);
  }
  idle_if(table, {"warmup_steps"}, std::not_fn(decays), "with -decay_method none");
  idle_if(
      table, {"learning_rate_decay", "start_decay_steps", "decay_steps"},
      [&, decays] { return decays() && optimizer.decay_method != DecayMethod::kNoamWd; },
      "unless -decay_method is none or noamwd");
  idle_if(
      table, {"cooldown"},
      [&, decays] {
        const int steps = options.run.train_steps;
        return optimizer.cooldown > 0 && decays() && steps > 0 && steps <= optimizer.warmup_steps &&
               options.run.train_time.empty();
      },
      "in a run that ends within its -warmup_steps");
  idle_if(
      table, {"average_every"}, [&] { return learning.average_decay == 0; },
      "without -average_decay");
  idle_if(
      table, {"dropout_steps"},
      [&] {
        return learning.dropout_steps.size() > 1 && learning.dropout.size() == 1 &&
               learning.attention_dropout.size() == 1 && learning.activation_dropout.size() <= 1;
      },
      "unless -dropout lists a rate for each of them");
  idle_if(
      table, {"param_init_glorot", "param_init_scaled"}, [&] { return learning.param_init != 0; },
      "without -param_init 0");
  idle_if(
      table, {"param_init_glorot"}, [&] { return learning.param_init_scaled; },
      "with -param_init_scaled, which presets turn on");
  idle_if(
      table, {"accum_steps"},
      [&steps = options.data.batch.accum_steps] { return steps.size() == 1 && steps[0] != 0; },
      "with a single -accum_count");
  idle_if(
      table, {"batch_type"},
      [&] {
        return options.data.batch.tokens_per_update > 0 &&
               options.data.batch.batch_type == BatchType::kSentences;
      },
      "on training without -batch_size, since -tokens_per_update sets the size of an update");
}

void declare_idle_run(const TrainOptions& options, OptionTable& table) {
  const RunOptions& run = options.run;
  idle_if(
      table, {"reset_optim", "override_opts"}, [&] { return run.train_from.empty(); },
      "without -train_from");
  idle_if(
      table, {"early_stopping"}, [&] { return run.valid_steps == 0 && run.early_stopping > 0; },
      "with -valid_steps 0, which validates only at the end");
  idle_if(
      table, {"save_format"}, [&] { return run.keep_checkpoint == 0; }, "with -keep_checkpoint 0");
  idle_if(
      table, {"loss_scale"}, [&] { return run.model_dtype != Precision::kFp16; },
      "without -model_dtype fp16");
  idle_if(
      table, {"tensorboard_log_dir"}, [&] { return !run.tensorboard; }, "without -tensorboard");
  // In a config, it is there for build-vocab.
  idle_if(
      table, {"save_data"},
      [&] {
        return options.samples.n_sample == 0 &&
               table.source("save_data") == OptionSource::kCommandLine;
      },
      "without -n_sample");
}

void declare_idle_positions(const ModelConfig& model, OptionTable& table) {
  idle_if(
      table, {"rotary_interleave", "rotary_theta", "rotary_dim"},
      [&] { return model.max_relative_positions != kRotaryPositions; },
      "without -max_relative_positions -1");
  idle_if(
      table, {"position_encoding_type"}, [&] { return !model.position_encoding; },
      "without -position_encoding");
}

// A model that is trained on keeps its vocabulary, which set-up says in its own words.
void declare_idle_vocabulary(const TrainOptions& options, OptionTable& table) {
  const VocabularyOptions& vocabulary = options.data.vocabulary;
  const auto learns = [&] { return learns_vocabulary(options); };
  idle_if(
      table, {"new_pieces", "new_pieces_from", "new_lang_like"},
      [&options, learns] { return !options.run.update_vocab || !learns(); },
      "unless -update_vocab is given, without vocabulary files");
  const auto when_made = [&](const Words& names, const std::function<bool()>& condition,
                             const char* why) {
    idle_if(
        table, names,
        [&run = options.run, learns, condition] {
          return (run.train_from.empty() || (run.update_vocab && !learns())) && condition();
        },
        why);
  };
  when_made({"vocab_size", "vocab_type", "split_digits"}, std::not_fn(learns),
            "when a vocabulary or a subword model is given, since none is learned");
  when_made(
      {"share_vocab"}, [&, learns] { return !vocabulary.share_vocab && learns(); },
      "without -src_vocab and -tgt_vocab: a learned vocabulary is always shared");
  when_made(
      {"src_vocab_size", "tgt_vocab_size", "src_words_min_frequency", "tgt_words_min_frequency"},
      [&] { return vocabulary.path.source.empty(); },
      "without vocabulary files; -vocab_size limits a learned vocabulary");
  // Configs repeat the source's values for the target, which needs no remark.
  for (const std::string name : {"vocab", "vocab_size", "words_min_frequency"}) {
    when_made(
        {"tgt_" + name},
        [&, name] {
          return vocabulary.share_vocab &&
                 table.at("tgt_" + name).value() != table.at("src_" + name).value();
        },
        "with -share_vocab, which takes the source's vocabulary");
  }
}

// As idle_if, for a condition whose value is already known.
void idle_given(OptionTable& table, const Words& names, bool fact, const std::string& why) {
  idle_if(
      table, names, [fact] { return fact; }, why);
}

void warn_of_lost_affix(const Corpus& corpus, const CorpusTransforms& used, const char* transform,
                        Side side, const std::optional<std::string>& own) {
  if (own.value_or("").empty() || std::ranges::count(used.names, transform) > 0) return;
  log::warning(fmt::format("data: {}: {} has no effect unless the corpus's transforms list {}",
                           corpus.name(), side_option(side, transform), transform));
}

// A new vocabulary has these tokens among its specials, but another model's may lack them.
void warn_of_unknown_affix(const TrainSetup& setup, Side side, const std::string& option,
                           const std::string& affix, std::set<std::string>& named) {
  const TextCodec& codec = setup.codec;
  const char* cure = setup.options.run.vocab_from.empty()
                         ? "-update_vocab adds it"
                         : "train the model of -vocab_from with -add_tokens to reserve it";
  for (const std::string& token : affix_tokens(codec, affix)) {
    if (codec.vocabulary(side).find(token) != kNoToken || !named.insert(option + token).second)
      continue;
    log::warning(fmt::format(
        "{} {} is not in the model's vocabulary, so the model will see {} "
        "for it; {}",
        option, token, codec.kind() == CodecKind::kSentencePiece ? "pieces" : "<unk>", cure));
  }
}

void note_idle_settings(const Corpus& corpus, const CorpusTransforms& used) {
  for (const auto& [key, words] : corpus.spec().settings) {
    if (std::ranges::count(used.names, TransformSettings::readers().at(key)) > 0) continue;
    log::info(fmt::format("data: {}: {} has no effect without its transform", corpus.name(), key));
  }
}

void warn_of_corpus_affixes(const TrainSetup& setup) {
  std::set<std::string> named;
  for (const auto* corpora : {&setup.corpora.training, &setup.corpora.validation}) {
    for (const Corpus& corpus : *corpora) {
      const CorpusTransforms used = corpus.spec().resolve(setup.codec.recipe().options.transforms);
      note_idle_settings(corpus, used);
      for (const Side side : kSides) {
        warn_of_lost_affix(corpus, used, "prefix", side, corpus.spec().prefix[side]);
        warn_of_lost_affix(corpus, used, "suffix", side, corpus.spec().suffix[side]);
        for (const auto& [transform, affix] :
             {std::pair{"prefix", used.prefix}, {"suffix", used.suffix}}) {
          if (std::ranges::count(used.names, transform) == 0) continue;
          warn_of_unknown_affix(setup, side, side_option(side, transform), affix[side], named);
        }
      }
    }
  }
}

}  // namespace

void declare_idle_combinations(const TrainOptions& options, OptionTable& table) {
  declare_idle_recipe(options, table);
  declare_idle_run(options, table);
  declare_idle_positions(options.model, table);
  declare_idle_vocabulary(options, table);
}

void warn_of_idle_settings(const TrainSetup& setup, OptionTable& table) {
  const RunOptions& run = setup.options.run;
  const bool validates = !setup.corpora.validation.empty();
  const char* no_validation = "without a validation set";
  idle_given(table, {"valid_batch_size", "early_stopping_criteria"}, !validates, no_validation);
  idle_given(table, {"valid_steps"}, !validates && run.valid_steps > 0, no_validation);
  idle_given(table, {"valid_samples"}, !validates && run.valid_samples > 0, no_validation);
  idle_given(table, {"early_stopping_sets"}, setup.corpora.validation.size() == 1,
             "with a single validation set");
  idle_given(table, {"valid_bleu_tokenizer"}, !validates || !wants_metric(run, "BLEU"),
             "unless validation measures BLEU");

  declare_idle_corpus_options(setup.options.data.corpus, table);
  const char* no_tokens = run.train_from.empty()
                              ? "with a vocabulary that lacks its tokens"
                              : "with a vocabulary that lacks its tokens; -update_vocab adds them";
  const auto& lessons = setup.options.data.text.lessons;
  idle_given(table, {"teach_copying"}, lessons.copying > 0 && known_placeholders(setup.codec) == 0,
             no_tokens);
  idle_given(table, {"teach_terms"}, lessons.terms > 0 && !knows_term_tokens(setup.codec),
             no_tokens);
  idle_given(table, {"mix_temperature"},
             setup.corpora.training.size() == 1 || setup.options.data.batch.single_pass,
             "with a single training corpus or -single_pass");
  // An OpenNMT-py config names them whether or not it starts from a model.
  for (const char* name : {"param_init", "param_init_glorot", "param_init_scaled"}) {
    idle_given(table, {name},
               !run.train_from.empty() && !run.update_vocab &&
                   table.source(name) == OptionSource::kCommandLine,
               "with -train_from, which gives the weights");
  }
  std::vector<CorpusTransforms> transforms;
  for (const auto* corpora : {&setup.corpora.training, &setup.corpora.validation}) {
    for (const Corpus& corpus : *corpora) {
      transforms.push_back(corpus.spec().resolve(setup.codec.recipe().options.transforms));
    }
  }
  declare_idle_transforms(table, setup.codec.recipe(), transforms);
  table.warn_of_idle_options();
  warn_of_corpus_affixes(setup);
}

}  // namespace onmt
