// Decides when a job must pause: on a signal or before a time limit.
#pragma once

#include <functional>
#include <limits>
#include <mutex>
#include <string>
#include <thread>

#include "onmt/base/stopwatch.h"
#include "onmt/train/options.h"

namespace onmt {

// Knows when this job must pause: on a signal such as SIGTERM, before -max_time, and before the end
// of a Slurm allocation. Its time starts at construction. The signal handlers stay for the life of
// the process, so that a late signal cannot turn a clean exit into a kill. Any thread may call it.
//
// Until `begin_training` there is nothing to save. A signal then ends the process at once with
// status 75, and so does the time limit if the process is idle, as when a corpus's pipe has
// stalled.
class Preemption {
 public:
  explicit Preemption(const RunOptions& options);

  // `tell` is given the reason before such an exit. What it uses must outlive this object.
  void before_early_exit(std::function<void(const std::string&)> tell);
  void begin_training();

  // The name of the signal that asked for a pause; empty if none has.
  static std::string signal_received();
  // That, or the time limit that work of `upcoming_seconds` would overrun; otherwise empty.
  std::string reason_to_pause(double upcoming_seconds);

  double seconds() const { return watch_.seconds(); }

 private:
  void watch_preparation(const std::stop_token& stop);

  Stopwatch watch_;
  // Both by `watch_`, and less a margin.
  double max_time_ = std::numeric_limits<double>::infinity();
  double slurm_end_ = std::numeric_limits<double>::infinity();
  double slurm_margin_ = 0;
  std::string max_time_name_;
  double slurm_asked_at_ = -std::numeric_limits<double>::infinity();

  std::recursive_mutex mutex_;
  bool training_ = false;
  std::function<void(const std::string&)> tell_;
  std::jthread watcher_;  // last, so that it stops before the rest goes
};

}  // namespace onmt
