// The options of train, check, bench and tune.
#include "onmt/train/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/checkpoint/adapter.h"
#include "train/setup/adapters.h"
#include "train/setup/idle_options.h"
#include "train/step/objectives/objective.h"
#include "train/step/optimizers/optimizer.h"

namespace onmt {
namespace {

constexpr double kBelowOne = 0.9999999;

// Each is a name and its older spelling, if it has one.
constexpr std::array<std::array<const char*, 2>, 5> kWidthShorthands = {
    {{"word_vec_size", nullptr},
     {"src_word_vec_size", nullptr},
     {"tgt_word_vec_size", nullptr},
     {"enc_hid_size", "enc_rnn_size"},
     {"dec_hid_size", "dec_rnn_size"}}};

// Gives `name` the value that a shorthand stands for. As in OpenNMT-py, the shorthand wins where
// both are given in one place.
void expand_into(OptionTable& table, const std::string& shorthand, const std::string& name,
                 const Words& value) {
  const bool was_given = table.given(name);
  const Words before = table.at(name).value();
  const OptionSource source = std::max(table.source(shorthand), OptionSource::kConfig);
  if (table.offer(name, value, source) && was_given && before != value) {
    log::warning(fmt::format("-{} has no effect beside -{}, which sets it to {}", name, shorthand,
                             value[0]));
  }
}

void declare_saving(RunOptions& run, OptionTable& table) {
  table.group("Saving and resuming");
  table.add("save_model", &run.save_model, "Prefix of the run's files, such as run/ende.")
      .writes(FileKind::kRun);
  table.add_enum("save_format", &run.save_format, {"safetensors", "pytorch"},
                 "pytorch also writes each checkpoint as a .pt file for OpenNMT-py.");
  table
      .add("save_checkpoint_steps", &run.save_checkpoint_steps,
           "Save every so many updates; 0 saves only at the end and at a pause.")
      .alias("save_every")
      .range(0)
      .remembered();
  table
      .add("keep_checkpoint", &run.keep_checkpoint,
           "Keep only the newest so many step files; -1 keeps all, and 0 saves nothing.")
      .range(-1)
      .remembered();
  table.add("save_interval", &run.save_interval, "Also save this often by the clock, such as 10m.");
  table.add("max_time", &run.max_time,
            "Save and exit with status 75 before this much time has passed, such as 4h.");
  table.add_enum("resume", &run.resume, {"auto", "never"},
                 "auto continues the run at -save_model; never moves its files aside.");
  table
      .add("train_from", &run.train_from,
           "Start from this model: a checkpoint, a run, a .pt file or a Hugging Face folder.")
      .reads(FileKind::kModel);
  declare_adapter(table, &run.adapter);
  table
      .add(
          "vocab_from", &run.vocab_from,
          "Give a new model the vocabulary and subwords of this one, so that they can be combined.")
      .reads(FileKind::kModel);
  table.add_enum("reset_optim", &run.reset_optim, {"none", "all", "states", "keep_states"},
                 "With -train_from: none keeps its optimiser options, step and moments; states "
                 "clears the moments; keep_states takes new options; all starts afresh.");
  table.add(
      "update_vocab", &run.update_vocab,
      "With -train_from: add the languages, characters and pieces that the corpora need. With "
      "vocabulary files, move to those, keeping the rows of known tokens.");
  table.add("override_opts", &run.override_opts,
            "With -train_from: let model options differ from its own, if the tensors still fit.");
}

void declare_duration(RunOptions& run, OptionTable& table) {
  table.group("Recipe, length and validation", OptionClass::kTrajectory);
  table
      .add_enum(
          "preset", &run.preset, {"auto", "tiny", "base", "big", "none", "student"},
          "A whole recipe, which any option overrides. auto chooses from the corpus and the "
          "devices; student is a shape that translates fast; none takes OpenNMT-py's defaults.")
      .settled();
  table.add("seed", &run.seed, "Seed of all randomness; a negative one is drawn at random.")
      .settled();
  table.add("train_steps", &run.train_steps, "Stop after this update; 0 for no limit.").range(0);
  table.add(
      "train_time", &run.train_time,
      "Choose -train_steps at the first start, so that the run takes about this long, such as 1h.");
  table.add("valid_steps", &run.valid_steps, "Validate every so many updates, and at the end.")
      .range(0);
  table.add("valid_metrics", &run.valid_metrics, "Also score greedy translations in validation.")
      .choices({"BLEU", "chrF", "none"});
  table
      .add("valid_bleu_tokenizer", &run.valid_bleu_tokenizer,
           "sacreBLEU's tokeniser for validation; auto chooses one that fits each set's script.")
      .choices({"auto", "13a", "none", "intl", "char", "zh"})
      .if_absent({"13a"});
  table
      .add("early_stopping", &run.early_stopping,
           "Stop after so many validations without a gain; 0 never does.")
      .range(0);
  table
      .add("early_stopping_criteria", &run.early_stopping_criteria,
           "What must improve; ppl and accuracy by default. The first also chooses the best model.")
      .choices({"ppl", "accuracy", "BLEU", "chrF"});
  table.add("early_stopping_sets", &run.early_stopping_sets,
            "The validation sets whose mean score chooses the best model and stops the run: names, "
            "or all. The first set by default.");
  table
      .add("max_rollbacks", &run.max_rollbacks,
           "How often a diverging run returns to its last checkpoint at half the rate.")
      .range(0);
}

void declare_precision_and_reports(RunOptions& run, OptionTable& table) {
  table.group("Precision and memory");
  table
      .add_enum("model_dtype", &run.model_dtype, {"fp32", "fp16", "bf16"},
                "Precision of training; weights are always kept in fp32 too. With a preset or a "
                "Hugging Face folder, a GPU's default is fp16, or bf16 where the model needs it.")
      .remembered();
  table.add("fp16", &run.fp16, "The same as -model_dtype fp16.");
  table.add("loss_scale", &run.loss_scale, "A fixed loss scale for fp16; 0 adapts it.").range(0);
  table
      .add("micro_batch_tokens", &run.micro_batch_tokens,
           "Most tokens per side that a device computes at once; 0 chooses. It changes speed and "
           "memory, never an update's sentences.")
      .range(0);
  table.add_enum("shard_optimizer", &run.shard_optimizer, {"auto", "true", "false"},
                 "Divide the fp32 weights and the optimiser's state among the ranks. auto does "
                 "where memory is short.");
  table.group("Reports");
  table.add("report_every", &run.report_every, "Log progress every so many updates.").range(1);
  table.add("valid_samples", &run.valid_samples, "Translations to show at each validation.")
      .range(0, 100);
  table.add("tensorboard", &run.tensorboard, "Write TensorBoard event files.");
  table.add("tensorboard_log_dir", &run.tensorboard_log_dir, "Their folder.").files([&run] {
    return NamedFiles{{run.tensorboard ? run.tensorboard_log_dir : "", FileKind::kFolder, true}};
  });
}

void check_dropout_schedule(const LearningOptions& learning) {
  const std::vector<int>& steps = learning.dropout_steps;
  if (steps.empty() || !std::ranges::is_sorted(steps)) {
    throw UserError("-dropout_steps must be a rising list of steps, such as 0 10000");
  }
  const auto check = [&](const char* name, const std::vector<double>& rates) {
    if (rates.size() == 1 || rates.size() == steps.size()) return;
    throw UserError(fmt::format("-{} has {} rates for {} -dropout_steps; give one, or one for each",
                                name, rates.size(), steps.size()));
  };
  check("dropout", learning.dropout);
  check("attention_dropout", learning.attention_dropout);
  if (!learning.activation_dropout.empty())
    check("activation_dropout", learning.activation_dropout);
}

}  // namespace

void OptimizerOptions::declare(OptionTable& table) {
  table.group("Optimiser", OptionClass::kTrajectory);
  optim::declare_optimizers(table, *this);
  table.add("learning_rate", &learning_rate, "The rate, before -decay_method scales it.").range(0);
  table.add_enum("decay_method", &decay_method,
                 {"none", "noam", "noamwd", "rsqrt", "inverse_sqrt", "constant"},
                 "Schedule of the rate. inverse_sqrt and constant climb to -learning_rate during "
                 "the warm-up.");
  table
      .add("cooldown", &cooldown,
           "Over this last share of -train_steps, the rate falls linearly to zero.")
      .range(0, 1);
  table.add("warmup_steps", &warmup_steps, "Updates in the warm-up.").range(0);
  table.add("learning_rate_decay", &learning_rate_decay, "Factor of each drop of none and noamwd.")
      .range(0);
  table.add("start_decay_steps", &start_decay_steps, "Update of the first drop.").range(0);
  table.add("decay_steps", &decay_steps, "Updates between drops.").range(1);
  table.add("adam_beta1", &adam_beta1, "Decay of Adam's first moment.").range(0, kBelowOne);
  table.add("adam_beta2", &adam_beta2, "Decay of Adam's second moment.").range(0, kBelowOne);
  table.add("adam_eps", &adam_eps, "Added to Adam's denominator.").range(1e-30);
  table.add("weight_decay", &weight_decay, "Decoupled weight decay, as in AdamW.").range(0);
  table.add("max_grad_norm", &max_grad_norm, "Clip gradients to this norm; 0 never.").range(0);
}

void LearningOptions::declare(OptionTable& table) {
  table.group("Loss, regularisation and initial weights", OptionClass::kTrajectory);
  table.add("label_smoothing", &label_smoothing, "Share of the target spread over all words.")
      .range(0, 1);
  declare_objectives(table, *this);
  table.add_enum("normalization", &normalization, {"sents", "tokens"},
                 "What an update's summed loss is divided by.");
  table.add("dropout", &dropout, "Dropout of embeddings and sublayer outputs.").range(0, kBelowOne);
  table.add("attention_dropout", &attention_dropout, "Dropout of attention weights.")
      .range(0, kBelowOne);
  table
      .add("activation_dropout", &activation_dropout,
           "Dropout inside the feed-forward sublayers; -dropout if empty.")
      .range(0, kBelowOne);
  table.add("dropout_steps", &dropout_steps, "Updates after which each listed rate applies.")
      .range(0);
  table
      .add("average_decay", &average_decay,
           "Validate and save a moving average, in which new weights have at least this share.")
      .range(0, 1);
  table
      .add("average_every", &average_every,
           "Updates between additions to the average. 0 averages as 1 does, but saves time by "
           "adding up to 8 updates as one once the average is long.")
      .range(0);
  table.add("param_init", &param_init, "Draw all weights from U(-x, x); 0 leaves it to Glorot.")
      .range(0);
  table.add("param_init_glorot", &param_init_glorot, "With -param_init 0: Glorot's ranges.");
  table.add("param_init_scaled", &param_init_scaled,
            "With -param_init 0: embeddings as large as the sinusoids, and smaller matrices.");
  table.add("freeze_encoder", &frozen.encoder, "Do not train the encoder's layers.");
  table.add("freeze_decoder", &frozen.decoder, "Do not train the decoder's layers.");
  table.add("freeze_word_vecs_enc", &frozen.source_embedding, "Do not train the source embedding.")
      .alias("fix_word_vecs_enc");
  table.add("freeze_word_vecs_dec", &frozen.target_embedding, "Do not train the target embedding.")
      .alias("fix_word_vecs_dec");
  declare_lora(table, frozen.lora);
}

void ShapeShorthands::declare(OptionTable& table) {
  table.group("Model: other spellings");
  table
      .add("encoder_type", &encoder_type,
           "Giving it without -preset makes the options an OpenNMT-py recipe.")
      .choices({"transformer"});
  table.add("decoder_type", &decoder_type, "Only Transformers exist.").choices({"transformer"});
  table.add("layers", &layers, "Sets -enc_layers and -dec_layers.").range(-1);
  for (std::size_t i = 0; i < kWidthShorthands.size(); ++i) {
    const auto [name, older_name] = kWidthShorthands[i];
    Option& option = table.add(name, &widths[i], "The same as -hidden_size.").range(-1);
    if (older_name != nullptr) option.alias(older_name);
  }
  table.add("multiquery", &multiquery, "The same as -num_kv 1.");
}

void ShapeShorthands::expand(OptionTable& table) const {
  if (layers != -1) {
    expand_into(table, "layers", "enc_layers", {std::to_string(layers)});
    expand_into(table, "layers", "dec_layers", {std::to_string(layers)});
  }
  if (multiquery && table.at("num_kv").value() == Words{"0"}) table.set("num_kv", {"1"});
  if (multiquery && table.at("num_kv").value() != Words{"1"})
    log::warning("-multiquery has no effect beside -num_kv");

  // As in OpenNMT-py, the general options win over those for one side.
  const bool overridden[] = {false, widths[0] != -1, widths[0] != -1, table.given("hidden_size"),
                             table.given("hidden_size")};
  std::string first = "hidden_size";
  for (std::size_t i = 0; i < kWidthShorthands.size(); ++i) {
    if (widths[i] == -1) continue;
    const Words width = {std::to_string(widths[i])};
    if (!table.given("hidden_size")) {
      expand_into(table, kWidthShorthands[i][0], "hidden_size", width);
      first = kWidthShorthands[i][0];
    }
    const Words chosen = table.at("hidden_size").value();
    if (chosen != width && overridden[i]) {
      log::info(
          fmt::format("-{} has no effect: -{} gives the width", kWidthShorthands[i][0], first));
    } else if (chosen != width) {
      throw UserError(fmt::format("-{} {} differs from -{} {}: a Transformer has one width",
                                  kWidthShorthands[i][0], width[0], first, chosen[0]));
    }
  }
}

void RunOptions::declare(OptionTable& table) {
  declare_duration(*this, table);
  declare_saving(*this, table);
  declare_precision_and_reports(*this, table);
  extension.declare(table);
  trim.declare(table);
}

void TrainOptions::declare(OptionTable& table) {
  data.declare(table);
  samples.declare(table);
  devices.declare(table, DeviceUse::kTraining);
  run.declare(table);
  model.declare(table);
  shorthands.declare(table);
  optimizer.declare(table);
  learning.declare(table);
  declare_idle_combinations(*this, table);
}

void TrainOptions::normalize(OptionTable& table) {
  shorthands.expand(table);
  if (run.fp16) {
    if (table.given("model_dtype") && run.model_dtype != Precision::kFp16) {
      throw UserError("-fp16 contradicts -model_dtype; give one of them");
    }
    expand_into(table, "fp16", "model_dtype", {"fp16"});
  }
  if (run.save_model.empty() || run.save_model.ends_with('/')) {
    throw UserError(fmt::format("-save_model must end in a file name's prefix, such as {}model",
                                run.save_model));
  }
  if (!run.train_time.empty()) parse_duration("train_time", run.train_time);
  if (!run.max_time.empty()) parse_duration("max_time", run.max_time);
  if (!run.save_interval.empty()) parse_duration("save_interval", run.save_interval);
  if (run.keep_checkpoint == 0 && !(run.max_time.empty() && run.save_interval.empty())) {
    throw UserError("-keep_checkpoint 0 saves nothing, which defeats -max_time and -save_interval");
  }
  if (samples.n_sample != 0) samples.beside_save_data("sample", "the samples");
  if (!run.adapter.empty() && run.train_from.empty()) {
    throw UserError("-adapter needs -train_from, the model that it adapts");
  }
  if (run.update_vocab && run.train_from.empty()) {
    throw UserError("-update_vocab needs -train_from, the model whose vocabulary it changes");
  }
  for (const char* rival : {"train_from", "add_tokens", "src_vocab", "tgt_vocab",
                            "src_subword_model", "tgt_subword_model"}) {
    if (run.vocab_from.empty() || !table.given(rival)) continue;
    throw UserError(
        fmt::format("-vocab_from and -{} both set the vocabulary; leave one out", rival));
  }
  if (run.trim.wanted() && run.train_from.empty()) {
    throw UserError(
        "-trim_vocab and -trim_text need -train_from, the model whose vocabulary they trim");
  }
}

void TrainOptions::validate() const {
  model.validate();
  if (model.dec_layers == 0) {
    throw UserError("a model with no decoder cannot be trained; -dec_layers must be at least 1");
  }
  check_dropout_schedule(learning);
  const Objectives only_one(learning);
  if (run.shard_optimizer == Sharding::kAlways &&
      !optim::make_optimizer(optimizer)->is_elementwise()) {
    throw UserError(
        fmt::format("-shard_optimizer true cannot divide -optim {}, which works on whole tensors; "
                    "leave it out, or begin a run with -optim adam",
                    optim::name_of(optimizer.optim)));
  }
}

}  // namespace onmt
