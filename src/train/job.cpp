#include "train/job.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/log.h"
#include "onmt/base/stopwatch.h"
#include "onmt/data/new_codec.h"
#include "onmt/nn/initialize.h"
#include "train/continuation.h"
#include "train/presets.h"

namespace onmt {
namespace {

// Below Glorot's range, so that at first each sublayer changes the residual stream only a little.
constexpr double kScaledInitGain = 0.5;

void start_fresh(Job& job, const Circumstances& circumstances) {
  TrainOptions& options = job.options;
  OptionTable& table = job.table;
  if (table.given("encoder_type")) table.set_default("preset", {"none"});
  const Preset preset = options.run.preset;
  if (preset != Preset::kNone) apply_preset(preset_values(preset, circumstances), table);
  job.decoding_defaults = decoding_values(preset, circumstances);
  if (preset == Preset::kAuto) {
    constexpr const char* kNames[] = {"auto", "tiny", "base", "big"};
    log::info(fmt::format("Preset auto chose {}, fitted to {} pairs on {} {}",
                          kNames[static_cast<int>(choose_preset(circumstances))],
                          circumstances.pairs, circumstances.devices,
                          circumstances.on_gpu ? "GPU(s)" : "CPU process(es)"));
  }
  const LearningOptions& learning = options.learning;
  if (learning.param_init == 0 && !learning.param_init_glorot && !learning.param_init_scaled) {
    throw UserError(
        "-param_init 0 leaves the weights without initial values; add "
        "-param_init_glorot");
  }
  // Learning subwords can take minutes, so everything that does not depend on it is checked first.
  options.validate();
  options.data.batch.settle(table);
  job.codec = new_codec(job.corpora, options.data);
  if (!job.codec.shares_vocabulary()) {
    table.set_default("share_embeddings", {"false"});
    if (options.model.share_embeddings) {
      throw UserError("-share_embeddings needs one vocabulary for both sides; add -share_vocab");
    }
  }
}

void settle_batches(Job& job) {
  TrainOptions& options = job.options;
  OptionTable& table = job.table;
  if (job.start_kind != StartKind::kResumed) {
    if (options.run.model_dtype != Precision::kFp32)
      table.set_default("batch_size_multiple", {"8"});
    if (options.data.batch.single_pass) table.set_default("train_steps", {"0"});
  }
  const bool by_tokens = options.data.batch.batch_type == BatchType::kTokens;
  table.set_default("valid_batch_size", {by_tokens ? "4096" : "32"});
  options.data.batch.settle(table);
}

void take_vocabulary_sizes(Job& job) {
  ModelConfig& model = job.options.model;
  model.src_vocab_size = job.codec.vocabulary(Side::kSource).size();
  model.tgt_vocab_size = job.codec.vocabulary(Side::kTarget).size();
}

void check_validation(const Job& job) {
  const RunOptions& run = job.options.run;
  if (!job.corpora.validation.empty()) return;
  if (!run.valid_metrics.empty() || (run.early_stopping > 0 && job.table.given("early_stopping"))) {
    throw UserError(fmt::format("-{} needs a validation set; add -valid_src and -valid_tgt",
                                run.valid_metrics.empty() ? "early_stopping" : "valid_metrics"));
  }
}

void check_attention_backend(const TrainOptions& options) {
  if (options.devices.attention_backend != AttentionProvider::kCudnn) return;
  const bool drops = std::ranges::max(options.learning.attention_dropout) > 0;
  const int positions = options.model.max_relative_positions;
  if (!drops && (positions == 0 || positions == kRotaryPositions)) return;
  throw UserError(fmt::format("-attention_backend cudnn is not supported with {}; use auto",
                              drops ? "-attention_dropout" : "these -max_relative_positions"));
}

// Earlier scores say nothing about other validation text.
void restart_validation_if_changed(Job& job) {
  RunState& state = job.start.state;
  const std::string fingerprint =
      job.corpora.validation.empty()
          ? ""
          : fmt::format("{:016x}", job.corpora.validation.front().fingerprint());
  if (fingerprint == state.validation || fingerprint.empty()) return;
  if (state.best.step >= 0) {
    log::warning("The validation text has changed, so patience and the best model start afresh");
  }
  state.validation = fingerprint;
  state.patience = {};
  state.best = {};
}

}  // namespace

StartingPoint StartingPoint::of(Checkpoint checkpoint) {
  StartingPoint start{std::move(checkpoint.weights), checkpoint.training.value_or(TrainingState{})};
  start.state = RunState::from_json(start.training.trainer_json, checkpoint.path);
  return start;
}

void prepare_job(Job& job, const DeviceRequest& devices, JobRole role) {
  const RunOptions& run = job.options.run;
  const bool may_resume = role != JobRole::kTrial && run.resume == Resume::kAuto;
  if (role == JobRole::kWriter && job.files.has_checkpoints()) {
    job.lock = std::make_unique<RunLock>(job.files);
  }
  const bool keeps_cache = role == JobRole::kWriter || role == JobRole::kFollower;
  const Stopwatch reading;
  job.corpora = open_corpora(job.options.data.corpus, keeps_cache ? run.save_model + "_cache" : "");
  job.corpus_seconds = reading.seconds();
  const Circumstances circumstances{job.corpora.training_pairs(),
                                    job.corpora.training_target_words(), devices.on_gpu,
                                    devices.world_size};

  if (std::optional<Checkpoint> newest = may_resume ? job.files.load_newest() : std::nullopt) {
    resume_run(job, std::move(*newest));
  } else if (!run.train_from.empty()) {
    start_from_model(job, circumstances);
  } else {
    start_fresh(job, circumstances);
  }
  job.start.state.corpus = job.corpora.fingerprint();
  restart_validation_if_changed(job);

  settle_batches(job);
  record_devices(job, devices.world_size);
  take_vocabulary_sizes(job);
  job.options.validate();
  check_validation(job);
  check_attention_backend(job.options);
  if (run.save_format == SaveFormat::kPytorch) require_pytorch_can_express(job.options.model);
  job.model.emplace(job.options.model, job.options.learning.frozen);
  job.validation = load_validation_sets(job.corpora, job.codec, job.options.data.batch);
}

TensorMap starting_weights(const Job& job, const StartingPoint& start, std::uint64_t seed) {
  if (!start.weights.empty() && start.new_rows.empty()) return start.weights;
  const LearningOptions& learning = job.options.learning;
  const TensorMap initial =
      initial_tensors(job.model->store(),
                      {.uniform = learning.param_init,
                       .unit_embeddings = learning.param_init_scaled,
                       .gain = learning.param_init_scaled ? kScaledInitGain : 1.0},
                      seed);
  TensorMap weights = start.weights;
  weights.insert(initial.begin(), initial.end());
  for (const auto& [name, rows] : start.new_rows) {
    std::vector<float> values = weights.at(name).floats();
    const std::vector<float> fresh = initial.at(name).floats();
    const std::size_t width = values.size() / weights.at(name).shape[0];
    for (const int row : rows) std::copy_n(&fresh[row * width], width, &values[row * width]);
    weights[name] = HostTensor::from_floats(initial.at(name).shape, std::move(values));
  }
  return weights;
}

}  // namespace onmt
