// Says how a job went: whether its loss is sound, and its closing words.
#include "train/loop/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "train/loop/early_stopping.h"
#include "train/step/schedule.h"

namespace onmt {
namespace {

// Multiples of the reference loss. A high loss is only a warning, since plain SGD often reaches it
// in its early updates and recovers.
constexpr double kHighLossFactor = 2;
constexpr double kExplodedLossFactor = 10;
constexpr const char* kCures = "Lower -learning_rate, raise -warmup_steps, set -max_grad_norm";

double uniform_xent(const TrainSetup& setup) {
  return std::log(setup.options.model.tgt_vocab_size);
}

bool saves_nothing(const TrainSetup& setup) {
  return setup.options.run.keep_checkpoint == 0;
}

std::string way_to_go_on(const std::string& limit) {
  if (limit == "single_pass") return "give -single_pass false and -train_steps";
  return fmt::format("raise -{}, which ended it", limit);
}

std::string describe_best(const TrainSetup& setup, const RunState& state) {
  if (state.best.step < 0 || saves_nothing(setup)) return "";
  const RunFiles& files = setup.files;
  for (const std::string& path : {files.best_path(), files.step_path(state.best.step)}) {
    if (is_file(path))
      return fmt::format(". The best model, of step {}, is {}", state.best.step, path);
  }
  return fmt::format(". The file of the best model, of step {}, has been deleted", state.best.step);
}

void warn_if_no_better(const TrainSetup& setup, const RunState& state) {
  const BestModel& start = state.before_training;
  const EarlyStopping judge(setup.options.run);
  if (start.step < 0 || state.best.step < 0 || judge.is_better(state.best.scores, start.scores))
    return;
  log::warning(fmt::format(
      "No validation beat the model that the run began with, whose {} was {:g}{}. To try again, "
      "give -resume never with a lower -learning_rate, or mix in text like the validation set's",
      judge.first_criterion(), score_or_worst(start.scores, judge.first_criterion()),
      state.best.step == start.step ? ", so that is still the best model" : ""));
}

void warn_if_not_cooled(const TrainOptions& options, const JobEnd& end) {
  const int last = options.run.train_steps;
  if (end.cause != "early_stopping" || options.optimizer.cooldown == 0 ||
      cooldown_factor_at(options.optimizer, last, end.step) < 0.5)
    return;
  log::warning(
      fmt::format("The run stopped before its -cooldown had halved the rate. A new run with "
                  "-train_steps {} may end with a better model",
                  end.step));
}

}  // namespace

LossLevel level_of_loss(double xent, const TrainSetup& setup, const RunState& state) {
  const double reference = std::max(uniform_xent(setup), state.first_xent);
  if (xent > kExplodedLossFactor * reference) return LossLevel::kExploded;
  return xent > kHighLossFactor * reference ? LossLevel::kHigh : LossLevel::kSound;
}

std::string describe_high_loss(const TrainSetup& setup, const RunState& state, std::int64_t step) {
  return fmt::format(
      "By step {} the loss has risen to {:.3g} per token, where a uniform guess gets {:.3g}: the "
      "run is diverging. {}, and start again with -resume never",
      step, state.last_xent, uniform_xent(setup), kCures);
}

void log_closing_lines(const TrainSetup& setup, const JobEnd& end) {
  if (end.outcome == Outcome::kPaused) {
    if (saves_nothing(setup)) return;
    const bool moves_aside = setup.options.run.resume == Resume::kNever;
    log::info(fmt::format("Paused at step {} for {}; run the same command{} to continue", end.step,
                          end.cause, moves_aside ? " without -resume never" : ""));
    return;
  }
  if (end.state.exploded_since >= 0) return;
  if (level_of_loss(end.state.last_xent, setup, end.state) != LossLevel::kSound) {
    log::warning(describe_high_loss(setup, end.state, end.step));
  }
  warn_if_no_better(setup, end.state);
  warn_if_not_cooled(setup.options, end);
  const std::string line =
      end.outcome == Outcome::kFinished
          ? fmt::format("Training finished at step {}", end.step)
          : fmt::format(
                "The run {} already finished at step {}, so there is nothing to do; to go on, {}",
                setup.files.prefix(), end.step, way_to_go_on(end.cause));
  log::info(line + describe_best(setup, end.state));
}

void require_sound_end(const TrainSetup& setup, const JobEnd& end) {
  const RunState& state = end.state;
  if (end.outcome == Outcome::kPaused) {
    if (!saves_nothing(setup)) return;
    throw RunError(fmt::format(
        "training stopped at step {} for {}, and -keep_checkpoint 0 saved nothing to continue "
        "from. Give -keep_checkpoint 1 or more",
        end.step, end.cause));
  }
  if (state.exploded_since < 0) return;
  const double best_xent = std::log(score_or_worst(state.best.scores, "ppl"));
  const bool best_is_sound = level_of_loss(best_xent, setup, state) == LossLevel::kSound;
  throw RunError(fmt::format(
      "training diverged: the loss had exploded by step {}, and the model of step {} is useless{}. "
      "{}, and start again with -resume never",
      state.exploded_since, end.step, best_is_sound ? describe_best(setup, state) : "", kCures));
}

RunError divergence_error(const TrainSetup& setup, const JobEnd& end) {
  // The same command would continue from this checkpoint, whatever its options.
  std::int64_t newest = setup.files.steps().empty() ? -1 : setup.files.steps().back();
  newest = std::max(newest, end.state.best.step);
  const bool dead_end = newest > std::max<std::int64_t>(end.state.before_training.step, 0) &&
                        newest >= end.step - end.state.optimizer.skipped_streak;
  return RunError(fmt::format(
      "training diverged by step {}, after {} rollback(s): its gradients are not finite. The saved "
      "checkpoints are intact. {}, or use -model_dtype bf16 or fp32{}",
      end.step, end.state.rollbacks, kCures,
      dead_end ? fmt::format(". No update from the checkpoint of step {} was finite, so also give "
                             "-resume never to start again",
                             newest)
               : ""));
}

}  // namespace onmt
