// Reports a run's progress in the log, the metrics file and TensorBoard.
#pragma once

#include <optional>

#include "onmt/base/event_file.h"
#include "onmt/base/stopwatch.h"
#include "train/reporting/metrics_file.h"

namespace onmt {

// Tells of a run's progress: in the log with OpenNMT-py's lines, in the metrics file, in
// TensorBoard, and on a terminal with a live line. Only rank 0 has one.
class Reporter {
 public:
  // Forgets what earlier jobs reported after `step`.
  Reporter(const TrainSetup& setup, std::int64_t step, std::int64_t validated_step);
  ~Reporter() { clear_live_line(); }
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;

  void report(const TrainReport& report);
  void report(const ReportPoint& at, const Statistics& whole_run,
              const std::vector<ValidationResult>& results);

  // Call after every update. The line must be cleared before anything is logged.
  void show_live_line(std::int64_t step, std::int64_t target_tokens);
  void clear_live_line();

 private:
  void chart(const std::string& group, const ReportPoint& at, const Scores& values);

  const RunOptions& options_;
  MetricsFile metrics_;
  std::optional<EventFile> events_;

  bool on_terminal_;
  bool live_line_shown_ = false;
  std::int64_t first_step_;
  double target_tokens_ = 0;
  std::optional<double> last_xent_;
  Stopwatch since_start_, since_live_line_;
};

}  // namespace onmt
