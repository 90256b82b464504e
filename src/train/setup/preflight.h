// The checks of a run's folder and disk, which `train` and `check` both make in prepare_run.
#pragma once

#include <cstdint>

#include "train/setup/train_setup.h"

namespace onmt {

// Throws UserError if a file that the run will write, however late, cannot be made.
void check_run_paths(const RunOptions& run);

// Throws UserError if another job holds the run. It takes no lock itself.
void refuse_run_in_use(const RunFiles& files);

// In bytes.
struct DiskPlan {
  std::int64_t checkpoint = 0;
  std::int64_t needed = 0;  // the checkpoints that are kept, and the corpus cache
  std::int64_t free = 0;    // 0 if unknown
};

DiskPlan plan_disk(const TrainSetup& setup);

// For a new run: throws UserError if the disk cannot hold the checkpoints that are always kept, and
// warns if it would fill before -train_steps.
void check_disk(const TrainSetup& setup);

}  // namespace onmt
