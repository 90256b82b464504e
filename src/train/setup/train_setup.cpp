// Everything that a process settles before its first update.
#include "train/setup/train_setup.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/stopwatch.h"
#include "onmt/data/misreading.h"
#include "onmt/nn/initialize.h"
#include "train/loop/early_stopping.h"
#include "train/loop/validation.h"
#include "train/setup/continuation.h"
#include "train/setup/idle_options.h"
#include "train/setup/preflight.h"
#include "train/setup/presets.h"
#include "train/setup/vocabulary.h"

namespace onmt {
namespace {

// Below Glorot's range, so that at first each sublayer changes the residual stream only a little.
constexpr double kScaledInitGain = 0.5;

void start_fresh(SetupDraft& setup, const CorpusFacts& facts) {
  TrainOptions& options = setup.options;
  OptionTable& table = setup.table;
  if (table.given("encoder_type")) table.offer("preset", {"none"}, OptionSource::kImplied);
  const Preset preset = options.run.preset;
  if (preset != Preset::kNone) apply_recipe(preset_recipe(preset, facts), options, table);
  setup.decoding_defaults = decoding_values(preset, facts);
  if (preset == Preset::kAuto) {
    const Words& names = table.at("preset").allowed();
    log::info(fmt::format("Preset auto chose {}, fitted to {} pairs on {} {}",
                          names[static_cast<int>(choose_preset(facts))], facts.pairs, facts.devices,
                          facts.on_gpu ? "GPU(s)" : "CPU process(es)"));
  }
  const LearningOptions& learning = options.learning;
  if (learning.param_init == 0 && !learning.param_init_glorot && !learning.param_init_scaled) {
    throw UserError(
        "-param_init 0 leaves the weights without initial values; add "
        "-param_init_glorot");
  }
  if (!learning.frozen.lora.layers.empty()) {
    log::warning("-lora_layers without -train_from adapts a model whose weights are random");
  }
  // Learning subwords can take minutes, so everything that does not depend on it is checked first.
  options.validate();
  options.data.batch.settle(table);
  make_vocabulary(setup);
  if (!setup.codec.shares_vocabulary()) {
    table.offer("share_embeddings", {"false"}, OptionSource::kImplied);
    if (options.model.share_embeddings) {
      throw UserError("-share_embeddings needs one vocabulary for both sides; add -share_vocab");
    }
  }
}

// A continued run has its own precision by now.
void settle_precision(SetupDraft& setup, const DeviceRequest& devices) {
  if (!devices.on_gpu) return;
  const RunOptions& run = setup.options.run;
  const bool overflows = setup.options.model.overflows_fp16;
  const char* fastest = name_of(devices.default_precision(overflows));
  if (overflows && run.model_dtype == Precision::kFp16) {
    log::warning(
        fmt::format("Models of this family overflow fp16; -model_dtype {} is safe", fastest));
  }
  if (setup.table.given("model_dtype") || setup.start_kind == StartKind::kResumed) return;
  if (run.preset != Preset::kNone) {
    setup.table.offer("model_dtype", {fastest}, OptionSource::kImplied);
  } else if (devices.default_precision(overflows) != Precision::kFp32) {
    log::warning(
        fmt::format("An OpenNMT-py recipe trains in fp32, which leaves the Tensor Cores idle. Add "
                    "-model_dtype {}",
                    fastest));
  }
}

void settle_batches(SetupDraft& setup) {
  TrainOptions& options = setup.options;
  OptionTable& table = setup.table;
  if (setup.start_kind != StartKind::kResumed) {
    if (options.run.model_dtype != Precision::kFp32)
      table.offer("batch_size_multiple", {"8"}, OptionSource::kImplied);
    if (options.data.batch.single_pass) table.offer("train_steps", {"0"}, OptionSource::kImplied);
  }
  const bool by_tokens = options.data.batch.batch_type == BatchType::kTokens;
  table.offer("valid_batch_size", {by_tokens ? "4096" : "32"}, OptionSource::kImplied);
  options.data.batch.settle(table);
}

// A model with learned positions cannot read a longer sentence than it has positions for.
void limit_length_to_positions(SetupDraft& setup) {
  const int positions = setup.options.model.learned_positions;
  if (positions == 0 || setup.options.data.batch.max_train_length <= positions) return;
  if (setup.table.offer("max_train_length", {std::to_string(positions)}, OptionSource::kImplied))
    return;
  throw UserError(fmt::format(
      "-max_train_length can be at most {}, the model's number of positions", positions));
}

void take_vocabulary_sizes(SetupDraft& setup) {
  ModelConfig& model = setup.options.model;
  model.src_vocab_size = setup.codec.vocabulary(Side::kSource).size();
  model.tgt_vocab_size = setup.codec.vocabulary(Side::kTarget).size();
}

void check_validation(const TrainSetup& setup) {
  const RunOptions& run = setup.options.run;
  if (!setup.corpora.validation.empty()) return;
  const bool scores = std::ranges::count(run.valid_metrics, "none") < std::ssize(run.valid_metrics);
  for (const auto& [name, in_use] : {std::pair{"valid_metrics", scores},
                                     {"early_stopping", run.early_stopping > 0},
                                     {"early_stopping_sets", !run.early_stopping_sets.empty()}}) {
    if (!in_use || !setup.table.given(name)) continue;
    throw UserError(fmt::format("-{} needs a validation set; add -valid_src and -valid_tgt", name));
  }
}

// A run whose preset chose the cool-down may go on without one.
void check_cooldown(const TrainSetup& setup) {
  const TrainOptions& options = setup.options;
  if (options.optimizer.cooldown == 0) return;
  if (options.run.train_steps == 0 && options.run.train_time.empty()) {
    if (!setup.table.given("cooldown")) {
      log::warning(
          "With -train_steps 0 the rate stays at its peak, since the run's -cooldown has no end; "
          "give a number to end with a better model");
      return;
    }
    throw UserError(
        "-cooldown needs to know the last update; give -train_steps or -train_time, or -cooldown "
        "0");
  }
  if (options.data.batch.max_epochs > 0) {
    log::warning("-cooldown follows -train_steps, so -max_epochs may end the run before it does");
  }
}

void check_attention_backend(const TrainOptions& options) {
  if (options.devices.attention_backend != AttentionProvider::kCudnn) return;
  const bool drops = std::ranges::max(options.learning.attention_dropout) > 0;
  const int positions = options.model.max_relative_positions;
  if (!drops && (positions == 0 || positions == kRotaryPositions)) return;
  throw UserError(fmt::format("-attention_backend cudnn is not supported with {}; use native",
                              drops ? "-attention_dropout" : "these -max_relative_positions"));
}

// Earlier scores say nothing about other validation text.
void restart_validation_if_changed(SetupDraft& setup) {
  RunState& state = setup.start.state;
  const RunOptions& run = setup.options.run;
  const std::vector<Corpus>& sets = setup.corpora.validation;
  Words names;
  for (const Corpus& set : sets) names.push_back(set.name());
  std::string fingerprint;
  for (const std::size_t index : deciding_sets(run, names)) {
    fingerprint += fmt::format("{:016x}", sets[index].fingerprint());
  }
  if (!sets.empty() && std::ranges::count(run.early_stopping_criteria, "BLEU") > 0 &&
      run.valid_bleu_tokenizer != "13a") {
    fingerprint += " " + run.valid_bleu_tokenizer;
  }
  if (fingerprint == state.validation || fingerprint.empty()) return;
  if (state.best.step >= 0) {
    log::warning(
        "The validation text has changed, or how it is judged, so patience and the best model "
        "start afresh");
  }
  state.validation = fingerprint;
  state.patience = {};
  state.best = state.before_training = {};
}

}  // namespace

StartingPoint StartingPoint::of(Checkpoint checkpoint) {
  StartingPoint start{std::move(checkpoint.weights), checkpoint.training.value_or(TrainingState{})};
  if (checkpoint.adapter) start.weights.merge(checkpoint.adapter->tensors);
  start.state = RunState::from_json(start.training.trainer_json, checkpoint.path);
  return start;
}

PreparedRun prepare_run(TrainOptions& options, OptionTable& table, const DeviceRequest& devices,
                        SetupRole role) {
  const auto draft = std::make_shared<SetupDraft>(options, table);
  SetupDraft& setup = *draft;
  const RunOptions& run = options.run;
  const bool may_resume = role != SetupRole::kTrial && run.resume == Resume::kAuto;
  const bool checks_outputs = role == SetupRole::kWriter || role == SetupRole::kObserver;
  const bool exists = setup.files.has_checkpoints();
  // A run that is continued may be finished, and then writes nothing.
  const bool continues = may_resume && exists;
  if (checks_outputs) refuse_run_in_use(setup.files);
  if (checks_outputs && !continues) check_run_paths(run);
  std::unique_ptr<RunLock> lock;
  // A run that cannot be written may still be found finished.
  const bool read_only = exists && access(folder_of(run.save_model).c_str(), W_OK) != 0;
  if (role == SetupRole::kWriter && exists && !read_only) {
    lock = std::make_unique<RunLock>(setup.files);
  }
  const bool keeps_cache =
      (role == SetupRole::kWriter || role == SetupRole::kFollower) && !read_only;
  const Stopwatch reading;
  setup.corpora =
      open_corpora(setup.options.data.corpus, keeps_cache ? run.save_model + "_cache" : "",
                   options.data.text.transforms.language);
  setup.corpus_seconds = reading.seconds();
  const CorpusFacts facts{.pairs = setup.corpora.training_pairs(),
                          .source_words = setup.corpora.training_words(Side::kSource),
                          .target_words = setup.corpora.training_words(Side::kTarget),
                          .on_gpu = devices.on_gpu,
                          .devices = devices.world_size};

  if (std::optional<Checkpoint> newest = may_resume ? setup.files.load_newest() : std::nullopt) {
    resume_run(setup, std::move(*newest));
  } else if (!run.train_from.empty()) {
    start_from_model(setup, facts);
  } else {
    start_fresh(setup, facts);
  }
  setup.start.state.corpus = setup.corpora.fingerprint();
  restart_validation_if_changed(setup);

  settle_precision(setup, devices);
  setup.codec = with_corpus_languages(setup.codec, setup.corpora);
  limit_length_to_positions(setup);
  settle_batches(setup);
  record_devices(setup, devices.world_size);
  take_vocabulary_sizes(setup);
  setup.options.validate();
  check_validation(setup);
  check_cooldown(setup);
  check_attention_backend(setup.options);
  if (run.save_format == SaveFormat::kPytorch) require_pytorch_can_express(setup.options.model);
  setup.model.emplace(setup.options.model, setup.options.learning.frozen);
  setup.validation = load_validation_sets(setup.corpora, setup.codec, setup.options.data.batch);
  check_bleu_tokenizer(setup);
  setup.start_step = setup.start.training.step;
  const BatchOptions& batch = options.data.batch;
  const int last_epoch = batch.single_pass ? 1 : batch.max_epochs;
  const bool finished = (run.train_steps > 0 && setup.start_step >= run.train_steps) ||
                        (last_epoch > 0 && setup.start.state.epochs >= last_epoch) ||
                        EarlyStopping(run).exhausted(setup.start.state.patience);
  if (checks_outputs && continues && !finished) check_run_paths(run);
  if (checks_outputs) check_disk(setup);
  if (checks_outputs) warn_of_misread_text(setup.codec, setup.corpora);
  warn_of_idle_settings(setup, table);
  return {draft, std::move(setup.start), std::move(lock)};
}

PreparedRun prepare_run(TrainOptions& options, OptionTable& table, Devices& devices,
                        SetupRole role) {
  PreparedRun run = prepare_run(options, table, devices.request(), role);
  devices.settle(options.devices, options.run.model_dtype);
  return run;
}

TensorMap starting_weights(const TrainSetup& setup, const StartingPoint& start,
                           std::uint64_t seed) {
  const LearningOptions& learning = setup.options.learning;
  const InitScheme scheme{.uniform = learning.param_init,
                          .unit_embeddings = learning.param_init_scaled,
                          .gain = learning.param_init_scaled ? kScaledInitGain : 1.0};
  TensorMap weights = start.weights;
  for (const TensorSpec& spec : setup.model->store().tensors()) {
    if (!weights.contains(spec.name)) weights[spec.name] = initial_tensor(spec, scheme, seed);
    if (!start.new_rows.contains(spec.name)) continue;
    const HostTensor initial = initial_tensor(spec, scheme, seed);
    const auto* fresh = static_cast<const float*>(initial.data.get());
    std::vector<float> values = weights.at(spec.name).floats();
    const std::size_t width = values.size() / spec.shape()[0];
    for (const int row : start.new_rows.at(spec.name)) {
      std::copy_n(&fresh[row * width], width, &values[row * width]);
    }
    weights[spec.name] = HostTensor::from_floats(spec.shape(), std::move(values));
  }
  return weights;
}

}  // namespace onmt
