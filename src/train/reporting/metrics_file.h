// Writes a run's metrics file.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "train/loop/validation.h"
#include "train/reporting/time_shares.h"

namespace onmt {

// Where a run stands when it reports.
struct ReportPoint {
  std::int64_t step = 0;
  double epoch = 0;
  double seconds = 0;  // of all the run's jobs
  int job = 1;
  double learning_rate = 0;  // of the next update
  double flop = 0;
  std::string ended_by;  // if the run is finished: an option's name, or "divergence"
};

struct TrainReport {
  ReportPoint at;
  Statistics window;
  TimeShares time;
  OptimizerState optimizer;
  double flops_per_second = 0;  // of this device's GEMMs
  double share_of_peak = 0;     // 0 if the peak is unknown
  double padding_share = 0;     // rows that hold no token

  double xent() const { return window.loss.smoothed_loss / window.loss.tokens; }
  double accuracy() const { return 100 * window.loss.correct / window.loss.tokens; }
  double target_tokens_per_second() const { return window.target_tokens / window.seconds; }
};

// The run's PREFIX_metrics.jsonl. Each record is flushed at once. Failures throw RunError.
class MetricsFile {
 public:
  // Keeps the training records up to `step` and the validation records up to `validated_step`, so
  // that what a killed job did after its last checkpoint is not there twice.
  MetricsFile(const TrainSetup& setup, std::int64_t step, std::int64_t validated_step);

  void add(const TrainReport& report);
  void add(const ReportPoint& at, const ValidationResult& result);

 private:
  void append(const ReportPoint& at, nlohmann::ordered_json& record);

  const TrainSetup& setup_;
  bool recipe_written_ = false;  // by this job
  std::string path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace onmt
