// One replica's training loop.
#include "train/loop/trainer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "onmt/base/log.h"
#include "train/reporting/summary.h"
#include "train/step/schedule.h"

namespace onmt {
namespace {

constexpr float kInitialLossScale = 65536;
// Skipped updates in a row that mean divergence, once a lower loss scale can no longer help.
constexpr std::uint32_t kDivergedStreak = 3;
// The device's counters are read at least this often, however rare the reports.
constexpr int kCounterSteps = 200;

}  // namespace

Trainer::Trainer(const TrainerContext& context, RunState state, std::int64_t step, bool has_history)
    : context_(context),
      setup_(context.setup),
      options_(setup_.options.run),
      communicator_(context.replica.communicator),
      train_step_(context.train_step),
      state_(std::move(state)),
      step_(step),
      first_step_(step),
      has_history_(has_history),
      early_stopping_(options_),
      saver_(setup_, context.lock),
      reported_time_(context.time),
      reported_flops_(train_step_.backend().gemm_work().flops) {
  if (!options_.save_interval.empty()) {
    save_interval_ = parse_duration("save_interval", options_.save_interval);
  }
  float& scale = state_.optimizer.loss_scale;
  if (!train_step_.parameters().scales_loss()) {
    scale = 1;
  } else if (options_.loss_scale > 0) {
    scale = static_cast<float>(options_.loss_scale);
  } else if (scale == 0) {
    scale = kInitialLossScale;
  }
  // The sums of an unfinished report go on from where the last job left them.
  const bool leads = communicator_.rank() == 0;
  train_step_.parameters().write_counters(
      {leads ? state_.window.loss : LossTotals{}, state_.optimizer});
}

double Trainer::learning_rate(std::int64_t step) const {
  return state_.rate_factor *
         learning_rate_at(setup_.options.optimizer, setup_.options.model.hidden_size, step);
}

ReportPoint Trainer::report_point() const {
  return {step_, state_.epochs, state_.seconds, state_.jobs, learning_rate(step_ + 1)};
}

double Trainer::add_time(Activity activity) {
  const double seconds = lap_.lap();
  context_.time[activity] += seconds;
  state_.seconds += seconds;
  if (activity != Activity::kValidation && activity != Activity::kSaving) {
    state_.window.seconds += seconds;
  }
  return seconds;
}

bool Trainer::validation_pending(bool finishing) const {
  if (setup_.validation.empty() || state_.validated_step == step_) return false;
  return is_due(options_.valid_steps) || finishing ||
         (setup_.validate_first && !has_history_ && step_ == first_step_);
}

std::optional<Update> Trainer::next_update() {
  if (options_.train_steps > 0 && step_ >= options_.train_steps) return std::nullopt;
  if (early_stopping_.exhausted(state_.patience)) return std::nullopt;
  std::optional<Update> update;
  communicator_.while_busy([&] { update = context_.stream.next(context_.replica.local_index); });
  add_time(Activity::kDataWait);
  return update;
}

void Trainer::train_on(const Update& update) {
  ++step_;
  const double exchanged_before = train_step_.exchange_seconds();
  train_step_.train(update, step_, options_.seed, learning_rate(step_));
  step_seconds_ = std::max(step_seconds_, add_time(Activity::kCompute));
  const double exchange = train_step_.exchange_seconds() - exchanged_before;
  context_.time[Activity::kCompute] -= exchange;
  context_.time[Activity::kExchange] += exchange;

  const BatchOptions& batch = setup_.options.data.batch;
  const int accumulation = batch.tokens_per_update > 0 ? 1 : batch.accumulation(step_ - 1);
  state_.window += {.sentences = static_cast<double>(update.total.sentences),
                    .source_tokens = static_cast<double>(update.total.source_tokens),
                    .target_tokens = static_cast<double>(update.total.target_tokens),
                    .batches = static_cast<double>(accumulation) * communicator_.size()};
  state_.cursor = update.cursor;
  state_.epochs = update.epochs_done;
  if (!reporter_) return;
  if (step_ == first_step_ + 1 && train_step_.backend().info().is_gpu) {
    log::info(
        describe_tensor_cores(train_step_.backend().info(), train_step_.backend().gemm_work()));
  }
  reporter_->show_live_line(step_, update.total.target_tokens);
  saver_.check();
}

Trainer::DueActions Trainer::agree_on_due_actions(bool out_of_updates) {
  // A GPU may be one update behind its host, and a save may have to wait for the one before.
  const double upcoming = 2 * (step_seconds_ + snapshot_seconds_ + saver_.last_seconds()) +
                          (validation_pending(false) ? validation_seconds_ : 0);
  pause_reason_ = context_.preemption.reason_to_pause(upcoming);
  const bool save_by_clock = save_interval_ > 0 && since_save_.seconds() >= save_interval_;
  std::array<double, 2> votes = {pause_reason_.empty() ? 0.0 : 1.0, save_by_clock ? 1.0 : 0.0};
  communicator_.sum(votes);
  add_time(communicator_.size() > 1 ? Activity::kExchange : Activity::kCompute);
  if (pause_reason_.empty()) pause_reason_ = "another rank's signal or time limit";

  const bool pause = votes[0] > 0 && !out_of_updates;
  // A validation that a pause skips is the first thing that the next job does.
  return {.report = is_due(options_.report_every) || out_of_updates,
          .validate = validation_pending(out_of_updates) && !pause,
          .save = is_due(options_.save_checkpoint_steps) || votes[1] > 0,
          .pause = pause,
          .finish = out_of_updates};
}

bool Trainer::read_counters() {
  const DeviceCounters counters = train_step_.parameters().read_counters();
  add_time(Activity::kCompute);
  const LossTotals& mine = counters.loss;
  std::array<double, 4> sums = {mine.smoothed_loss, mine.loss, mine.correct, mine.tokens};
  communicator_.sum(sums);
  state_.window.loss = {sums[0], sums[1], sums[2], sums[3]};

  const OptimizerState& now = counters.optimizer;
  const std::uint32_t skipped = now.skipped_updates - state_.optimizer.skipped_updates;
  const bool adapts = train_step_.parameters().adapts_loss_scale();
  if (skipped > 0 && reporter_) {
    const std::string message =
        fmt::format("Skipped {} update(s) whose gradient was not finite, {} in all", skipped,
                    now.skipped_updates);
    if (adapts) {
      log::info(fmt::format("{}; the loss scale is now {:g}", message, now.loss_scale));
    } else {
      log::warning(message);
    }
  }
  state_.optimizer = now;
  return now.skipped_streak < kDivergedStreak || (adapts && now.loss_scale > 1);
}

void Trainer::report_window() {
  if (reporter_ && state_.window.batches > 0) {
    context_.lock->confirm();
    const Backend& backend = train_step_.backend();
    const TimeShares time = context_.time.since(reported_time_);
    const double flops_per_second = (backend.gemm_work().flops - reported_flops_) / time.total();
    const double peak = backend.info().peak_flops;
    reporter_->report({.at = report_point(),
                       .window = state_.window,
                       .time = time,
                       .optimizer = state_.optimizer,
                       .flops_per_second = flops_per_second,
                       .share_of_peak = peak > 0 ? flops_per_second / peak : 0,
                       .padding_share = train_step_.padding_share()});
    reported_time_ = context_.time;
    reported_flops_ = backend.gemm_work().flops;
  }
  state_.whole_run += std::exchange(state_.window, {});
  train_step_.parameters().clear_loss_totals();
}

bool Trainer::run_validation(bool finishing) {
  const std::vector<ValidationResult> results =
      validate(setup_, train_step_, communicator_, context_.micro_batch_limit);
  validation_seconds_ = std::max(validation_seconds_, add_time(Activity::kValidation));
  state_.validated_step = step_;
  Statistics so_far = state_.whole_run;
  if (reporter_) reporter_->report(report_point(), so_far += state_.window, results);
  const bool before_training = !has_history_ && step_ == first_step_ && !finishing;
  if (before_training) return false;

  const Scores& scores = results.front().scores;
  // The extra validation at the end leaves patience alone, since the run may be extended.
  if (is_due(options_.valid_steps)) {
    for (const std::string& line : early_stopping_.record(scores, step_, state_.patience)) {
      if (reporter_) log::info(line);
    }
  }
  if (!early_stopping_.is_better(scores, state_.best.scores)) return false;
  state_.best = {step_, scores};
  return true;
}

bool Trainer::save(SaveAs targets) {
  bool finite = true;
  if (reporter_) {
    communicator_.while_busy([&] {
      saver_.wait();
      RunState saved = state_;
      if (!train_step_.parameters().adapts_loss_scale()) saved.optimizer.loss_scale = 0;
      Checkpoint checkpoint{.model = setup_.options.model,
                            .text = setup_.codec.to_blobs(),
                            .options = setup_.table.values(),
                            .decoding_defaults = setup_.decoding_defaults,
                            .training = TrainingState{.step = step_,
                                                      .adam_steps = saved.optimizer.applied_updates,
                                                      .trainer_json = saved.to_json()}};
      train_step_.parameters().store(checkpoint);
      finite = all_finite(checkpoint.weights) && all_finite(checkpoint.training->raw_weights);
      if (finite && options_.keep_checkpoint != 0) saver_.start(std::move(checkpoint), targets);
    });
  }
  finite = !communicator_.any(!finite);
  snapshot_seconds_ = std::max(snapshot_seconds_, add_time(Activity::kSaving));
  since_save_.lap();
  return finite;
}

bool Trainer::do_due_actions(DueActions& due) {
  const bool healthy = read_counters();
  if (due.report) report_window();
  // With a fixed loss scale, a skipped update casts doubt on the weights that it started from.
  const bool doubtful =
      state_.optimizer.skipped_streak > 0 && !train_step_.parameters().adapts_loss_scale();
  if (!healthy || (doubtful && due.finish && state_.optimizer.skipped_streak > 1)) return false;

  const bool is_best = due.validate && run_validation(due.finish);
  if (early_stopping_.exhausted(state_.patience)) {
    due.finish = true;
    report_window();
  }
  const SaveAs targets{(due.save && !doubtful) || due.pause || due.finish, is_best};
  return !(targets.step || targets.best) || save(targets);
}

Outcome Trainer::run() {
  std::optional<Update> update = next_update();
  if (!update && has_history_ && !validation_pending(true)) return Outcome::kAlreadyFinished;
  if (communicator_.rank() == 0) {
    reporter_.emplace(setup_, has_history_ ? step_ : -1, state_.validated_step);
  }
  DueActions due{.validate = validation_pending(!update), .finish = !update};
  bool healthy = !(due.validate || due.finish) || do_due_actions(due);
  while (healthy && !due.finish && !due.pause) {
    train_on(update.value());
    update = next_update();
    due = agree_on_due_actions(!update);
    if (due.report || due.validate || due.save || due.pause || is_due(kCounterSteps)) {
      healthy = do_due_actions(due);
    }
  }
  communicator_.while_busy([&] { saver_.wait(); });
  communicator_.barrier();
  add_time(Activity::kSaving);
  reporter_.reset();
  if (!healthy) return Outcome::kDiverged;
  return due.finish ? Outcome::kFinished : Outcome::kPaused;
}

}  // namespace onmt
