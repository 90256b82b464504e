// Reports a run's progress in the log, the metrics file and TensorBoard.
#pragma once

#include <optional>

#include "onmt/base/event_file.h"
#include "onmt/base/progress_line.h"
#include "train/reporting/metrics_file.h"

namespace onmt {

// Tells of a run's progress: in the log with OpenNMT-py's lines, in the metrics file, in
// TensorBoard, and on a terminal with a live line. Only rank 0 has one.
class Reporter {
 public:
  // Forgets what earlier jobs reported after `start`, or everything if the run has no history.
  Reporter(const TrainSetup& setup, const ReportPoint& start, bool has_history,
           std::int64_t validated_step);

  // Call after every update.
  void note_update(std::int64_t step, double epoch, std::int64_t target_tokens);
  void report(const TrainReport& report);
  void report(const ReportPoint& at, const Statistics& whole_run, const ValidationResults& results);
  // One line for people about each set, and about `mean` unless that is empty.
  void sum_up(const ReportPoint& at, const ValidationResults& results, const Scores& mean,
              std::int64_t best_step);

 private:
  void chart(const std::string& group, const ReportPoint& at, const Scores& values);
  // Until -train_steps or -max_epochs, at this job's pace.
  std::optional<double> seconds_left(std::int64_t step, double epoch) const;
  // Such as "about 1h05m left"; empty if that is unknown.
  std::string describe_time_left(const ReportPoint& at);

  const TrainSetup& setup_;
  const RunOptions& options_;
  MetricsFile metrics_;
  std::optional<EventFile> events_;

  ProgressLine live_line_;
  const ReportPoint start_;
  double target_tokens_ = 0;
  std::optional<double> last_xent_;
  Stopwatch since_start_, since_estimate_;
};

}  // namespace onmt
