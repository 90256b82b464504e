// Fits the length of a run to -train_time.
#pragma once

#include "onmt/data/update_stream.h"
#include "train/loop/validation.h"

// The clock decides once, before the first update, and its decision becomes ordinary options. The
// run is then the one that those options give, however often it is interrupted.
namespace onmt {

struct MeasuredPace {
  double update_seconds = 0;
  double late_update_seconds = 0;  // once a costlier loss has taken over
  double validation_seconds = 0;
  double epochs_per_update = 0;
};

// Whether this job has to measure and fit: -train_time is new to the run, or has changed.
bool needs_time_plan(const OptionTable& table, const TimePlan& plan);

// For a resumed run, before the saved options are adopted. A -train_steps that the plan overruled
// stays overruled for as long as the user leaves it unchanged.
void keep_time_plan(OptionTable& table, const TimePlan& plan, const OptionValues& saved);

// Times updates and a validation for a small share of -train_time. All ranks call it and get the
// same result. Afterwards the parameters must be loaded again, and the stream opened again.
MeasuredPace measure_pace(const TrainSetup& setup, Replica& replica, TrainStep& train_step,
                          UpdateStream& stream, const BatchSize& limit);

// A preset's early stopping would end a longer run before its rate had fallen. Infinite without
// those two.
double most_useful_updates(const TrainOptions& options, const OptionTable& table,
                           const MeasuredPace& pace);

// Sets -train_steps so that the run, now at `step`, ends in `seconds`. With `whole_recipe`, a
// preset's warm-up and intervals are fitted too. `table` is bound to `options`.
TimePlan fit_to_time(const TrainOptions& options, OptionTable& table, const MeasuredPace& pace,
                     std::int64_t step, double seconds, bool whole_recipe);

}  // namespace onmt
