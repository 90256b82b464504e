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
  // Forgets what earlier jobs reported after `step`.
  Reporter(const TrainSetup& setup, std::int64_t step, std::int64_t validated_step);

  void report(const TrainReport& report);
  void report(const ReportPoint& at, const Statistics& whole_run,
              const std::vector<ValidationResult>& results);

  // Call after every update.
  void show_live_line(std::int64_t step, std::int64_t target_tokens);

 private:
  void chart(const std::string& group, const ReportPoint& at, const Scores& values);

  const RunOptions& options_;
  MetricsFile metrics_;
  std::optional<EventFile> events_;

  ProgressLine live_line_;
  std::int64_t first_step_;
  double target_tokens_ = 0;
  std::optional<double> last_xent_;
  Stopwatch since_start_;
};

}  // namespace onmt
