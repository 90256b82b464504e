// Decides when a job must pause: on a signal or before a time limit.
#pragma once

#include <limits>
#include <string>

#include "onmt/base/stopwatch.h"
#include "onmt/train/options.h"

namespace onmt {

// Knows when this job must pause: on a signal such as SIGTERM, before -max_time, and before the end
// of a Slurm allocation. Its time starts at construction. The signal handlers stay for the life of
// the process, so that a late signal cannot turn a clean exit into a kill.
class Preemption {
 public:
  explicit Preemption(const RunOptions& options);

  // Until this is called there is nothing to save, and a signal exits with status 75 at once.
  static void begin_training();

  // Why to pause now, if work of `upcoming_seconds` would not end in time; otherwise empty.
  std::string reason_to_pause(double upcoming_seconds) const;

 private:
  Stopwatch watch_;
  double deadline_ = std::numeric_limits<double>::infinity();
  std::string deadline_name_;
};

}  // namespace onmt
