// One replica's training loop.
#include "train/loop/trainer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/units.h"
#include "train/reporting/summary.h"
#include "train/step/schedule.h"

namespace onmt {
namespace {

// Skipped updates in a row that mean divergence, once a lower loss scale can no longer help.
constexpr std::uint32_t kDivergedStreak = 3;
// The device's counters are read at least this often, however rare the reports.
constexpr int kCounterSteps = 200;
// A run whose loss has stayed exploded for so many updates is ended.
constexpr int kHopelessSteps = 1000;
// A validation is finished rather than abandoned for this long.
constexpr double kBriefValidationSeconds = 0.5;
// A checkpoint that is due is not kept waiting for a validation longer than both of these.
constexpr double kLongValidationSeconds = 5;
constexpr double kLongValidationSaves = 20;

}  // namespace

std::optional<Update> take_update(UpdateStream& stream, Replica& replica) {
  const auto all_gather = [&](const std::string& mine) {
    return replica.communicator.all_gather(mine);
  };
  std::optional<Update> update;
  replica.communicator.while_busy([&] { update = stream.next(replica.local_index, all_gather); });
  return update;
}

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
  state_.optimizer.loss_scale = train_step_.parameters().loss_scale_from(state_.optimizer);
  if (state_.flop_from_step < 0) state_.flop_from_step = has_history ? step : 0;
  rewarm_if_extended();
  // The sums of an unfinished report go on from where the last job left them.
  const bool leads = communicator_.rank() == 0;
  train_step_.parameters().write_counters(
      {leads ? state_.window.loss : LossTotals{}, state_.optimizer});
}

double Trainer::cooldown_factor(std::int64_t step) const {
  return cooldown_factor_at(setup_.options.optimizer, options_.train_steps, step);
}

double Trainer::learning_rate(std::int64_t step) const {
  const OptimizerOptions& optimizer = setup_.options.optimizer;
  const double rewarmed = state_.rewarming.limit_at(optimizer, options_.train_steps, step);
  return state_.rate_factor * std::min(cooldown_factor(step), rewarmed) *
         learning_rate_at(optimizer, setup_.options.model.hidden_size, step);
}

void Trainer::rewarm_if_extended() {
  if (cooldown_factor(step_ + 1) <= state_.cooldown_factor) return;
  const double rewarmed =
      state_.rewarming.limit_at(setup_.options.optimizer, options_.train_steps, step_);
  state_.rewarming = {step_, std::min(state_.cooldown_factor, rewarmed)};
  state_.cooldown_factor = cooldown_factor(step_ + 1);
  // Early stopping starts afresh, since scores will be worse than the cooled-down model's for a
  // while.
  state_.patience = {};
  if (communicator_.rank() != 0) return;
  log::info("The run is extended after its cool-down began, so the rate warms up again");
}

std::string Trainer::limit_reached() const {
  if (state_.exploded_since >= 0) return "divergence";
  if (early_stopping_.exhausted(state_.patience)) return "early_stopping";
  if (options_.train_steps > 0 && step_ >= options_.train_steps) {
    const bool planned = setup_.table.source("train_steps") == OptionSource::kFixed ||
                         !setup_.table.given("train_steps");
    const bool by_time = planned && state_.time_plan.seconds > 0 &&
                         state_.time_plan.given_steps != options_.train_steps;
    return by_time ? "train_time" : "train_steps";
  }
  return setup_.options.data.batch.single_pass ? "single_pass" : "max_epochs";
}

ReportPoint Trainer::report_point(bool finished) const {
  return {step_,
          state_.epochs,
          state_.seconds,
          state_.jobs,
          learning_rate(step_ + 1),
          state_.flop,
          finished ? limit_reached() : ""};
}

double Trainer::seconds_to_pause() const {
  // A GPU may be one update behind its host, and a save may have to wait for the one before.
  return 2 * (step_seconds_ + snapshot_seconds_ + saver_.last_seconds());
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
         (setup_.start_kind == StartKind::kFromModel && before_training());
}

std::optional<Update> Trainer::next_update() {
  if (options_.train_steps > 0 && step_ >= options_.train_steps) return std::nullopt;
  if (early_stopping_.exhausted(state_.patience)) return std::nullopt;
  std::optional<Update> update = take_update(context_.stream, context_.replica);
  add_time(Activity::kDataWait);
  return update;
}

void Trainer::train_on(const Update& update) {
  ++step_;
  const double exchanged_before = train_step_.exchange_seconds();
  const double flop_before = train_step_.backend().gemm_work().flops;
  train_step_.train(update, step_, options_.seed, learning_rate(step_));
  uncounted_flop_ += train_step_.backend().gemm_work().flops - flop_before;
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
  state_.cooldown_factor = cooldown_factor(step_);
  update_tokens_ = static_cast<double>(update.total.target_tokens);
  if (!reporter_) return;
  if (step_ == first_step_ + 1 && train_step_.backend().info().is_gpu) {
    log::info(
        describe_tensor_cores(train_step_.backend().info(), train_step_.backend().gemm_work()));
  }
  reporter_->note_update(step_, state_.epochs, update.total.target_tokens);
  saver_.check();
}

Trainer::DueActions Trainer::agree_on_due_actions(bool out_of_updates) {
  const double validation = validation_pending(false) ? state_.validation_seconds : 0;
  pause_reason_ = context_.preemption.reason_to_pause(seconds_to_pause() + validation);
  const bool save_by_clock = save_interval_ > 0 && since_save_.seconds() >= save_interval_;
  const double expected = state_.validation_seconds > 0
                              ? state_.validation_seconds
                              : step_seconds_ * validation_cost(setup_) / update_tokens_;
  const bool long_validation =
      expected > std::max(kLongValidationSeconds, kLongValidationSaves * snapshot_seconds_);
  std::array<double, 3> votes = {pause_reason_.empty() ? 0.0 : 1.0, save_by_clock ? 1.0 : 0.0,
                                 long_validation ? 1.0 : 0.0};
  communicator_.sum(votes);
  add_time(communicator_.size() > 1 ? Activity::kExchange : Activity::kCompute);

  const bool pause = votes[0] > 0 && !out_of_updates;
  const bool save = is_due(options_.save_checkpoint_steps) || votes[1] > 0;
  // A validation that a pause skips is the first thing that the next job does.
  return {.report = is_due(options_.report_every) || out_of_updates,
          .validate = validation_pending(out_of_updates) && !pause,
          .save = save,
          .save_first = (save || out_of_updates) && votes[2] > 0,
          .pause = pause,
          .finish = out_of_updates};
}

bool Trainer::read_counters() {
  const DeviceCounters counters = train_step_.parameters().read_counters();
  add_time(Activity::kCompute);
  const LossTotals& mine = counters.loss;
  std::array<double, 5> sums = {mine.smoothed_loss, mine.loss, mine.correct, mine.tokens,
                                std::exchange(uncounted_flop_, 0)};
  communicator_.sum(sums);
  state_.window.loss = {sums[0], sums[1], sums[2], sums[3]};
  state_.flop += sums[4];
  if (!has_history_ && step_ == first_step_ + 1 && std::isfinite(sums[0] / sums[3])) {
    state_.first_xent = sums[0] / sums[3];
  }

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

bool Trainer::ends_diverged() const {
  const Parameters& parameters = train_step_.parameters();
  const std::uint32_t skipped = state_.optimizer.skipped_streak;
  if (skipped > 1 && !parameters.adapts_loss_scale()) return true;
  if (skipped == 0 || !setup_.validation.empty()) return false;
  // No validation will judge the weights. A sound model's scaled gradient may overflow fp16, but
  // its loss does not, and a loss that is not finite is missing from the sums.
  return !parameters.scales_loss() || state_.window.loss.tokens < state_.window.target_tokens;
}

void Trainer::watch_loss(double xent) {
  if (!std::isfinite(xent)) return;  // such updates are skipped, and counted
  state_.last_xent = xent;
  const LossLevel level = level_of_loss(xent, setup_, state_);
  if (level == LossLevel::kSound) state_.exploded_since = -1;
  if (level == LossLevel::kExploded && state_.exploded_since < 0) state_.exploded_since = step_;
  const bool was_high = std::exchange(loss_is_high_, level != LossLevel::kSound);
  if (loss_is_high_ && !was_high && reporter_)
    log::warning(describe_high_loss(setup_, state_, step_));
}

void Trainer::report_window(bool finished) {
  watch_loss(state_.window.loss.smoothed_loss / state_.window.loss.tokens);
  if (reporter_ && state_.window.batches > 0) {
    context_.lock->confirm();
    const Backend& backend = train_step_.backend();
    const TimeShares time = context_.time.since(reported_time_);
    const double flops_per_second = (backend.gemm_work().flops - reported_flops_) / time.total();
    const double peak = backend.info().peak_flops;
    reporter_->report({.at = report_point(finished),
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

std::optional<ValidationResults> Trainer::run_validation() {
  // A job that begins with a validation has nothing to lose, and would never get past it if it gave
  // way to the time limit.
  const bool opens_job = step_ == first_step_;
  Preemption& preemption = context_.preemption;
  if (opens_job && reporter_ && state_.validation_seconds > kLongValidationSeconds &&
      !preemption.reason_to_pause(state_.validation_seconds).empty()) {
    log::warning(fmt::format(
        "A validation takes about {}, which is more than this job has left. Give it more time, a "
        "smaller validation set, or -valid_metrics none",
        spelled_duration(state_.validation_seconds)));
  }
  const Stopwatch watch;
  double asked_at = 0;
  const auto gives_way = [&](double expected_seconds) {
    state_.validation_seconds = expected_seconds;
    const double last_part = watch.seconds() - std::exchange(asked_at, watch.seconds());
    if (asked_at < kBriefValidationSeconds) return false;
    pause_reason_ = opens_job ? Preemption::signal_received()
                              : preemption.reason_to_pause(seconds_to_pause() + 2 * last_part);
    return !pause_reason_.empty();
  };
  auto results =
      validate(setup_, train_step_, communicator_, context_.micro_batch_limit, gives_way);
  const double seconds = add_time(Activity::kValidation);
  if (results) state_.validation_seconds = seconds;
  return results;
}

bool Trainer::judge(const ValidationResults& results, bool finishing) {
  Words names;
  for (const ValidationResult& result : results) names.push_back(result.name);
  std::vector<Scores> deciding;
  double worst_xent = 0;
  for (const std::size_t set : deciding_sets(options_, names)) {
    deciding.push_back(results[set].scores);
    worst_xent = std::max(worst_xent, results[set].xent);
  }
  const Scores scores = mean_scores(deciding);

  // The model that a run begins with competes in fine-tuning. In an OpenNMT-py recipe it does not,
  // and gets none of OpenNMT-py's lines unless a validation is due anyway.
  const bool of_start = before_training() && !finishing;
  const bool competes = !of_start || setup_.validate_first;
  if (of_start) state_.before_training = {step_, scores};
  if (of_start && competes) state_.patience = {scores, step_};
  // The extra validation at the end leaves patience alone, since the run may be extended.
  const Words patience_lines = !of_start && is_due(options_.valid_steps)
                                   ? early_stopping_.record(scores, step_, state_.patience)
                                   : Words{};
  const bool is_best = competes && early_stopping_.is_better(scores, state_.best.scores);
  if (is_best) state_.best = {step_, scores};
  if (!of_start && state_.exploded_since < 0 &&
      level_of_loss(worst_xent, setup_, state_) == LossLevel::kExploded) {
    state_.exploded_since = step_;
  }
  state_.validated_step = step_;
  if (!reporter_) return is_best;

  const ReportPoint at = report_point(finishing || early_stopping_.exhausted(state_.patience));
  Statistics so_far = state_.whole_run;
  if (competes || is_due(options_.valid_steps))
    reporter_->report(at, so_far += state_.window, results);
  reporter_->sum_up(at, results, deciding.size() > 1 ? scores : Scores{}, state_.best.step);
  for (const std::string& line : patience_lines) log::info(line);
  return is_best;
}

bool Trainer::save(SaveAs targets) {
  const bool finite = !communicator_.any(!train_step_.parameters().weights_are_finite());
  const bool writes = finite && options_.keep_checkpoint != 0;
  std::function<void(TensorPiece)> sink;
  if (writes && reporter_) {
    communicator_.while_busy([&] {
      RunState saved = state_;
      if (!train_step_.parameters().adapts_loss_scale()) saved.optimizer.loss_scale = 0;
      Checkpoint checkpoint{.model = setup_.options.model,
                            .text = setup_.codec.to_blobs(),
                            .options = setup_.table.values(),
                            .decoding_defaults = setup_.decoding_defaults,
                            .training = TrainingState{.step = step_,
                                                      .adam_steps = saved.optimizer.applied_updates,
                                                      .trainer_json = saved.to_json()}};
      train_step_.parameters().describe(checkpoint);
      sink = saver_.start(std::move(checkpoint), targets);
    });
  }
  if (writes) train_step_.parameters().stream(std::exchange(sink, nullptr));
  communicator_.barrier();
  snapshot_seconds_ = std::max(snapshot_seconds_, add_time(Activity::kSaving));
  since_save_.lap();
  return finite;
}

bool Trainer::do_due_actions(DueActions& due) {
  const bool healthy = read_counters() && !(due.finish && ends_diverged());
  if (due.report) report_window(due.finish && !due.validate);
  if (!healthy) return false;
  // With a fixed loss scale, a skipped update casts doubt on the weights that it started from.
  const bool doubtful =
      state_.optimizer.skipped_streak > 0 && !train_step_.parameters().adapts_loss_scale();

  bool is_best = false;
  if (due.validate) {
    if (due.save_first && !doubtful && !save({.step = true})) return false;
    if (const std::optional<ValidationResults> results = run_validation()) {
      is_best = judge(*results, due.finish);
    } else {
      due = {.pause = true};
      if (step_ == first_step_) return true;  // nothing has changed
    }
  }
  const bool hopeless = due.report && state_.exploded_since >= 0 &&
                        step_ >= std::max(state_.exploded_since, first_step_) + kHopelessSteps;
  if (early_stopping_.exhausted(state_.patience) || hopeless) {
    due.finish = true;
    report_window(true);
  }
  const SaveAs targets{(due.save && !doubtful) || due.pause || due.finish, is_best};
  return !(targets.step || targets.best) || save(targets);
}

JobEnd Trainer::run() {
  std::optional<Update> update = next_update();
  if (!update && has_history_ && !validation_pending(true)) {
    return {Outcome::kAlreadyFinished, step_, state_, limit_reached()};
  }
  if (communicator_.rank() == 0) {
    if (context_.lock == nullptr) {
      throw UserError(fmt::format("-save_model {}: the run is unfinished, and {} cannot be written",
                                  options_.save_model, folder_of(options_.save_model)));
    }
    reporter_.emplace(setup_, report_point(false), has_history_, state_.validated_step);
  }
  DueActions due{.validate = validation_pending(!update), .finish = !update};
  bool healthy = !(due.validate || due.finish) || do_due_actions(due);
  while (healthy && !due.finish && !due.pause) {
    train_on(update.value());
    update = next_update();
    due = agree_on_due_actions(!update);
    const bool counts = is_due(kCounterSteps) || (!has_history_ && step_ == first_step_ + 1);
    if (due.report || due.validate || due.save || due.pause || counts) {
      healthy = do_due_actions(due);
    }
  }
  communicator_.while_busy([&] { saver_.wait(); });
  communicator_.barrier();
  add_time(Activity::kSaving);
  reporter_.reset();
  if (!healthy) return {Outcome::kDiverged, step_, state_};
  if (due.finish) return {Outcome::kFinished, step_, state_, limit_reached()};
  return {Outcome::kPaused, step_, state_,
          pause_reason_.empty() ? "another rank's signal or time limit" : pause_reason_};
}

}  // namespace onmt
