// Continues a run from its newest checkpoint.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "train/loop/time_plan.h"
#include "train/setup/adapters.h"
#include "train/setup/continuation.h"
#include "train/setup/vocabulary.h"

namespace onmt {
namespace {

std::string ways_out(const TrainSetup& setup) {
  return fmt::format(
      "To start from its weights, give -train_from {} and another -save_model; to start again, "
      "give -resume never",
      setup.files.prefix());
}

// Whether -train_from names where the run began, or where it is now.
void check_origin(SetupDraft& setup, const Checkpoint& newest) {
  const RunOptions& run = setup.options.run;
  std::map<std::string, std::string>& origins = setup.start.state.origins;
  if (run.train_from == run.save_model) return;
  std::string named;
  try {
    named = fingerprint(load_model("train_from", run.train_from).weights);
  } catch (const UserError&) {
    if (origins.contains(run.train_from)) return;  // pruned or deleted since
    throw;
  }
  if (std::ranges::any_of(origins, [&](const auto& origin) { return origin.second == named; })) {
    return;
  }
  const bool is_newest = named == merged_fingerprint(newest);
  if (!is_newest || run.reset_optim == ResetOptim::kAll || changes_vocabulary(run)) {
    throw UserError(fmt::format(
        "-save_model {} already holds a run, at step {}, and -train_from {} {}. Give another "
        "-save_model, or -resume never to move that run aside",
        run.save_model, setup.start.training.step, run.train_from,
        is_newest ? "would begin a new one with these options"
                  : "is neither its beginning nor its newest checkpoint"));
  }
  origins[run.train_from] = named;
  if (run.reset_optim == ResetOptim::kStates) {
    setup.start.training.clear_optimizer_states();
  }
  if (setup.start.state.corpus != setup.corpora.fingerprint()) {
    log::warning("The training text has changed; with -train_from, the new text is read afresh");
    setup.start.state.corpus = setup.corpora.fingerprint();
    setup.start.state.cursor.clear();
  }
}

void adopt_trajectory(SetupDraft& setup, const OptionValues& saved) {
  OptionTable& table = setup.table;
  if (table.given("seed") && setup.options.run.seed < 0) {
    table.offer("seed", saved.at("seed"), OptionSource::kFixed);
  }
  for (const Option& option : table.options()) {
    const std::string& name = option.name();
    if (option.kind() == OptionClass::kFree && !option.is_remembered()) continue;
    const auto stored = saved.find(name);
    if (stored != saved.end()) table.offer(name, stored->second, OptionSource::kCheckpoint);
    // A run that is older than the option was trained with its default.
    const Words& old_value = stored != saved.end() ? stored->second : option.default_value();
    if (!table.given(name) || option.value() == old_value || option.kind() == OptionClass::kFree) {
      continue;
    }
    const std::string change =
        fmt::format("-{} was {} in the run {}, and is now {}", name, spelled(old_value),
                    setup.files.prefix(), spelled(option.value()));
    if (option.kind() == OptionClass::kModel || option.is_settled()) {
      throw UserError(fmt::format("{}, but it cannot change. {}", change, ways_out(setup)));
    }
    log::warning(change);
  }
}

// These options chose the first weights and vocabulary. The run goes on recording their values.
void keep_first_choices(SetupDraft& setup, const OptionValues& saved) {
  const auto is_same = [](const std::string& left, const std::string& right) {
    return left == right || is_same_file(left, right);
  };
  for (const char* name : {"adapter", "trim_text", "update_vocab", "vocab_from"}) {
    const Option& option = setup.table.at(name);
    const Words& first = saved.contains(name) ? saved.at(name) : option.default_value();
    if (setup.table.given(name) && !std::ranges::equal(option.value(), first, is_same)) {
      log::warning(fmt::format(
          "-{} has no effect once a run has begun, and in the run {} it was {}. {}", name,
          setup.files.prefix(), first == Words{""} ? "unset" : spelled(first), ways_out(setup)));
    }
    setup.table.offer(name, first, OptionSource::kFixed);
  }
}

void adopt_codec(SetupDraft& setup, const Checkpoint& newest) {
  const TextCodec stored = TextCodec::from_blobs(newest.text);
  OptionValues given = given_text_options(setup.table);
  // The stored subword model has since gained or lost pieces.
  const RunOptions& run = setup.options.run;
  if (run.trim.wanted() || !run.extension.add_tokens.empty()) {
    for (const Side side : kSides) given.erase(side_option(side, "subword_model"));
  }
  setup.codec = stored.overridden(given);
  const bool own_vocabulary = setup.table.given("src_vocab") && setup.start.state.origins.empty();
  const TextCodec named = own_vocabulary ? fresh_codec(setup, stored.languages()) : stored;
  for (const Side side : kSides) {
    const std::string& subwords = stored.recipe().files[side].model;
    const bool same_subwords =
        subwords.empty() || subwords == setup.codec.recipe().files[side].model;
    if (same_subwords && named.vocabulary(side) == stored.vocabulary(side)) continue;
    throw UserError(fmt::format("-{} is not the one that the run {} was trained with. {}",
                                side_option(side, same_subwords ? "vocab" : "subword_model"),
                                setup.files.prefix(), ways_out(setup)));
  }
}

}  // namespace

std::string spelled(const Words& words) {
  return words.empty() ? "unset" : fmt::format("{}", fmt::join(words, " "));
}

void adopt_model(SetupDraft& setup, const Checkpoint& saved, bool may_override,
                 const std::string& advice) {
  const OptionValues chosen = setup.table.values(OptionClass::kModel);
  setup.options.model = saved.model;
  for (const auto& [name, old_value] : saved.model.to_values()) {
    // A vocabulary's size is a limit as an option, and a fact in the model.
    if (!chosen.contains(name) || name.ends_with("_vocab_size")) continue;
    if (setup.table.offer(name, old_value, OptionSource::kCheckpoint)) continue;
    if (chosen.at(name) == old_value) continue;
    if (!may_override) {
      throw UserError(fmt::format("-{} is {} in {}, not {}, and a model's shape cannot change. {}",
                                  name, spelled(old_value), saved.path, spelled(chosen.at(name)),
                                  advice));
    }
    setup.table.at(name).assign(chosen.at(name));
  }
}

void resume_run(SetupDraft& setup, Checkpoint newest) {
  setup.start_kind = StartKind::kResumed;
  setup.start_path = newest.path;
  setup.start = StartingPoint::of(newest);
  setup.decoding_defaults = newest.decoding_defaults;
  if (!setup.options.run.train_from.empty()) check_origin(setup, newest);
  adopt_model(setup, newest, false, ways_out(setup));
  if (setup.start.state.corpus != setup.corpora.fingerprint()) {
    throw UserError(fmt::format("the run {} was trained on other text ({}; now {}). {}",
                                setup.files.prefix(), setup.start.state.corpus,
                                setup.corpora.fingerprint(), ways_out(setup)));
  }
  // The same command must mean what it meant when the run began.
  if (setup.start.state.inherited_optimizer && !setup.options.run.train_from.empty() &&
      setup.options.run.reset_optim != ResetOptim::kKeepStates) {
    keep_optimizer_options(setup.table, newest);
  }
  keep_time_plan(setup.table, setup.start.state.time_plan, newest.options);
  adopt_trajectory(setup, setup.table.completed(newest.options));
  keep_first_choices(setup, newest.options);
  adopt_codec(setup, newest);
  if (const RunState& state = setup.start.state; state.rollbacks > 0) {
    log::info(fmt::format("After {} rollback(s), the run goes on with the learning rate times {}",
                          state.rollbacks, state.rate_factor));
  }
}

void record_devices(SetupDraft& setup, int devices) {
  const BatchOptions& batch = setup.options.data.batch;
  const int before = std::exchange(setup.start.state.devices, devices);
  const bool resumed = setup.start_kind == StartKind::kResumed && before > 0;
  if (!resumed || before == devices || batch.tokens_per_update > 0) return;
  log::warning(fmt::format(
      "The run had {} device(s) and now has {}. -batch_size is per device, so updates keep their "
      "size only if -accum_count changes by the inverse factor; -tokens_per_update always keeps it",
      before, devices));
}

}  // namespace onmt
