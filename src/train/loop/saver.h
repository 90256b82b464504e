// Writes and prunes a run's checkpoints.
#pragma once

#include <functional>
#include <future>

#include "train/setup/train_setup.h"

namespace onmt {

struct SaveAs {
  bool step = false;  // a step file, which also becomes _last
  bool best = false;
};

// Writes checkpoints on another thread, one at a time, while training goes on.
class Saver {
 public:
  Saver(const TrainSetup& setup, const RunLock* lock) : setup_(setup), lock_(lock) {}

  // Waits for the previous save, then starts this one. The result takes the values of the tensors
  // that have only a shape, and must be destroyed once it has had them all.
  [[nodiscard]] std::function<void(TensorPiece)> start(Checkpoint checkpoint, SaveAs targets);
  // Each throws the error of a save that failed. `check` does not wait.
  void check();
  void wait();

  // How long the last finished save took.
  double last_seconds() const { return last_seconds_; }

 private:
  const TrainSetup& setup_;
  const RunLock* lock_;
  std::future<double> pending_;
  double last_seconds_ = 0;
};

// Takes the run's lock, moves an unwanted run aside, and completes what a killed job left half
// done. It is the first thing that changes the run's files.
void take_over_run(PreparedRun& run);

// For a run that diverged by `step`: renames the step files after which every update was skipped,
// since going back to them cannot help. The oldest and the best stay.
void set_aside_diverged_checkpoints(const RunFiles& files, const RunState& state,
                                    std::int64_t step);

}  // namespace onmt
