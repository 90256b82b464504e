// Begins a new run from another model.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "onmt/base/log.h"
#include "train/setup/adapters.h"
#include "train/setup/continuation.h"
#include "train/setup/vocabulary.h"

namespace onmt {
namespace {

constexpr std::array kDropoutOptions = {"dropout", "attention_dropout", "activation_dropout",
                                        "dropout_steps"};

void inherit_trajectory(OptionTable& table, const Checkpoint& origin) {
  for (const auto& [name, value] : table.completed(origin.options)) {
    const Option* option = table.find(name);
    if (option != nullptr && option->kind() == OptionClass::kTrajectory) {
      table.offer(name, value, OptionSource::kCheckpoint);
    }
  }
}

void inherit_dropout(OptionTable& table, const Checkpoint& origin) {
  const bool own_schedule = table.given("dropout") || table.given("dropout_steps");
  for (const std::string name : kDropoutOptions) {
    const auto saved = origin.options.find(name);
    if (saved == origin.options.end() || saved->second.empty()) continue;
    const Words single = {name == "dropout_steps" ? "0" : saved->second.back()};
    table.offer(name, own_schedule ? single : saved->second, OptionSource::kCheckpoint);
  }
}

// Chooses the defaults: OpenNMT-py's, the model's own run's, or those for fine-tuning.
void choose_recipe(SetupDraft& setup, const Checkpoint& origin, const CorpusFacts& facts) {
  OptionTable& table = setup.table;
  const RunOptions& run = setup.options.run;
  const bool opennmt_style = table.given("encoder_type") || run.train_from.ends_with(".pt");
  if (opennmt_style) table.offer("preset", {"none"}, OptionSource::kImplied);
  if (run.preset == Preset::kNone) {
    inherit_dropout(table, origin);
    return;
  }
  const bool same_text = setup.start.state.corpus == setup.corpora.fingerprint();
  const bool new_adapter = !origin.adapter && !setup.options.learning.frozen.lora.layers.empty();
  if (!same_text || changes_vocabulary(run) || new_adapter)
    table.offer("reset_optim", {"all"}, OptionSource::kImplied);
  if (run.reset_optim != ResetOptim::kAll && !table.given("preset")) {
    inherit_trajectory(table, origin);
    inherit_dropout(table, origin);
    return;
  }
  TrainOptions recipe = run.preset == Preset::kAuto
                            ? fine_tuning_recipe(setup.options, table, facts)
                            : preset_recipe(run.preset, facts);
  // The model keeps its shape and its vocabulary.
  recipe.model = setup.options.model;
  recipe.data.vocabulary = {};
  if (run.reset_optim == ResetOptim::kKeepStates && origin.options.contains("optim")) {
    table.offer("optim", origin.options.at("optim"), OptionSource::kCheckpoint);
  }
  fit_recipe_to_lora(recipe, setup);
  apply_recipe(std::move(recipe), setup.options, table);
  if (run.preset == Preset::kAuto) log::info("Preset auto chose the settings for fine-tuning");
  setup.validate_first = true;
}

// Keeps what -reset_optim says of the origin's training state. The rest belongs to its own run.
void reset_state(SetupDraft& setup) {
  const ResetOptim reset = setup.options.run.reset_optim;
  TrainingState& training = setup.start.training;
  RunState state;
  if (reset == ResetOptim::kAll) {
    training = {};
  } else if (setup.start.state.corpus == setup.corpora.fingerprint()) {
    state.cursor = setup.start.state.cursor;
    state.epochs = setup.start.state.epochs;
    state.optimizer = setup.start.state.optimizer;
  }
  if (reset != ResetOptim::kAll) {
    state.cooldown_factor = setup.start.state.cooldown_factor;
    state.rewarming = setup.start.state.rewarming;
  }
  if (reset == ResetOptim::kStates) {
    training.clear_optimizer_states();
  }
  setup.start.state = std::move(state);
  const int limit = setup.options.run.train_steps;
  if (limit > 0 && training.step >= limit && !setup.options.data.batch.single_pass) {
    throw UserError(fmt::format(
        "{} is already at step {}, so -train_steps {} leaves nothing to do. Raise it, or give "
        "-reset_optim all to count from zero",
        setup.start_path, training.step, limit));
  }
}

}  // namespace

void keep_optimizer_options(OptionTable& table, const Checkpoint& origin) {
  OptimizerOptions kept;
  OptionTable own;
  kept.declare(own);
  for (const Option& option : own.options()) {
    const auto saved = origin.options.find(option.name());
    if (saved == origin.options.end()) {
      // The origin did without it, so a preset may not add it.
      if (!table.given(option.name()))
        table.offer(option.name(), option.value(), OptionSource::kCheckpoint);
      continue;
    }
    try {
      own.set(option.name(), saved->second);
    } catch (const UserError& fault) {
      throw UserError(fmt::format("cannot keep the optimiser of {}: {}. Give -reset_optim all",
                                  origin.path, fault.what()));
    }
    const Words asked = table.find(option.name())->value();
    if (table.given(option.name()) && asked != option.value()) {
      log::warning(fmt::format(
          "-{} stays {} as in {}, not {}; -reset_optim keep_states or all lets it change",
          option.name(), spelled(option.value()), origin.path, spelled(asked)));
    }
    table.offer(option.name(), option.value(), OptionSource::kFixed);
  }
}

void start_from_model(SetupDraft& setup, const CorpusFacts& facts) {
  const RunOptions& run = setup.options.run;
  Checkpoint origin =
      load_model("train_from", setup.files.follow_move(run.train_from), LoadScope::kEverything);
  setup.origin_files.add(origin.path);
  if (origin.model.dec_layers == 0) {
    throw UserError(fmt::format("-train_from {} is a sentence encoder, not a translation model",
                                run.train_from));
  }
  const std::string origin_fingerprint = merged_fingerprint(origin);
  adopt_adapter(setup, origin);
  setup.start_kind = StartKind::kFromModel;
  setup.start_path = origin.path;
  setup.start = StartingPoint::of(origin);
  setup.decoding_defaults = origin.decoding_defaults;

  adopt_model(setup, origin, run.override_opts, "Leave the option out");
  if (run.override_opts) check_tensors(Transformer(setup.options.model).store(), origin.weights);
  choose_recipe(setup, origin, facts);
  keep_or_merge_adapter(setup, origin);
  take_over_vocabulary(setup, origin);
  const bool keeps_optimizer = origin.training && (run.reset_optim == ResetOptim::kNone ||
                                                   run.reset_optim == ResetOptim::kStates);
  if (keeps_optimizer) keep_optimizer_options(setup.table, origin);
  reset_state(setup);
  setup.start.state.inherited_optimizer = keeps_optimizer;
  setup.start.state.origins[run.train_from] = origin_fingerprint;
}

}  // namespace onmt
