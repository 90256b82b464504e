// One replica's training loop.
#pragma once

#include <optional>

#include "onmt/data/update_stream.h"
#include "train/loop/early_stopping.h"
#include "train/loop/preemption.h"
#include "train/loop/saver.h"
#include "train/loop/verdict.h"
#include "train/reporting/reporter.h"

namespace onmt {

// This replica's part of the next update. All ranks call it together.
std::optional<Update> take_update(UpdateStream& stream, Replica& replica);

// What a Trainer works with. All of it outlives the trainer.
struct TrainerContext {
  const TrainSetup& setup;
  Replica& replica;
  TrainStep& train_step;
  UpdateStream& stream;
  Preemption& preemption;
  BatchSize micro_batch_limit;
  TimeShares& time;     // added to
  const RunLock* lock;  // null in a process without rank 0, and for a run that is read-only
};

// One replica's training loop, from weights that are already on its device until the run finishes,
// pauses or diverges. All ranks take every decision alike; rank 0 also reports and saves.
class Trainer {
 public:
  // `has_history` says that the run's files hold the steps up to `step`.
  Trainer(const TrainerContext& context, RunState state, std::int64_t step, bool has_history);

  JobEnd run();

 private:
  // What follows an update.
  struct DueActions {
    bool report = false;
    bool validate = false;
    bool save = false;
    bool save_first = false;  // and again after the validation
    bool pause = false;
    bool finish = false;
  };

  bool is_due(int interval) const { return interval > 0 && step_ > 0 && step_ % interval == 0; }
  bool before_training() const { return !has_history_ && step_ == first_step_; }
  bool validation_pending(bool finishing) const;
  // Whether the last updates of a run were skipped for a fault of the weights.
  bool ends_diverged() const;
  // The option whose limit has ended the run, or "divergence".
  std::string limit_reached() const;
  ReportPoint report_point(bool finished) const;
  double cooldown_factor(std::int64_t step) const;
  double learning_rate(std::int64_t step) const;
  void rewarm_if_extended();
  // Adds the time since the last call to `activity`.
  double add_time(Activity activity);
  // What a pause may take, from the decision to the end of its save.
  double seconds_to_pause() const;

  std::optional<Update> next_update();
  void train_on(const Update& update);
  DueActions agree_on_due_actions(bool out_of_updates);
  // Each returns false if the run has diverged.
  bool do_due_actions(DueActions& due);
  bool read_counters();
  bool save(SaveAs targets);
  void report_window(bool finished);
  void watch_loss(double xent);
  // None if it gave way to a pause.
  std::optional<ValidationResults> run_validation();
  // Reports them, and returns whether the model is the best so far.
  bool judge(const ValidationResults& results, bool finishing);

  TrainerContext context_;
  const TrainSetup& setup_;
  const RunOptions& options_;
  Communicator& communicator_;
  TrainStep& train_step_;
  RunState state_;
  std::int64_t step_;
  const std::int64_t first_step_;
  const bool has_history_;

  EarlyStopping early_stopping_;
  std::optional<Reporter> reporter_;
  Saver saver_;
  std::string pause_reason_;

  Stopwatch lap_, since_save_;
  double save_interval_ = 0;
  // The longest so far, to pause in time.
  double step_seconds_ = 0;
  double snapshot_seconds_ = 0;
  double update_tokens_ = 1;   // of the last one
  double uncounted_flop_ = 0;  // of this rank, since the counters were read
  bool loss_is_high_ = false;
  // As they were at the last report.
  TimeShares reported_time_;
  double reported_flops_ = 0;
};

}  // namespace onmt
