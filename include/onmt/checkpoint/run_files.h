// The files of a run, and the lock on them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "onmt/base/descriptor.h"
#include "onmt/checkpoint/checkpoint.h"

namespace onmt {

// The files of the run `-save_model prefix`. Only the holder of its RunLock may change them.
// A failure to write throws RunError and leaves the older files as they were.
class RunFiles {
 public:
  explicit RunFiles(std::string prefix) : prefix_(std::move(prefix)) {}

  const std::string& prefix() const { return prefix_; }
  std::string step_path(std::int64_t step) const;
  std::string pytorch_step_path(std::int64_t step) const;
  std::string last_path() const { return prefix_ + "_last.safetensors"; }
  std::string best_path() const { return prefix_ + "_best.safetensors"; }
  std::string metrics_path() const { return prefix_ + "_metrics.jsonl"; }

  // The steps that have a checkpoint file, in ascending order.
  std::vector<std::int64_t> steps() const;
  bool has_checkpoints() const;

  // The newest intact checkpoint that has training state, among the step files, _last and _best,
  // with a warning for each damaged one that it skips. Empty if the run has no checkpoint; throws
  // UserError if it has some and none is usable.
  std::optional<Checkpoint> load_newest() const;

  // Writes the step file of `checkpoint.training->step`, then makes it _last. Here and for
  // the twin, a file of that name that the run did not write is first moved to `prefix`_old_N.
  void save_step(const Checkpoint& checkpoint) const;
  // Writes the step's .pt twin. Call it before `save_step`.
  void save_pytorch_step(const Checkpoint& checkpoint) const;
  // Makes an existing step file _last or _best: a hard link where possible, or else a copy.
  void publish_last(std::int64_t step) const;
  void publish_best(std::int64_t step) const;
  // For a best model that has no step file.
  void save_best(const Checkpoint& checkpoint) const;

  // Deletes the run's own step files, with the .pt twins that it wrote, until `keep` are left up to
  // `saved_step`, the one that was just written. That one, _last and _best always stay. A negative
  // `keep` keeps all.
  void prune(int keep, std::int64_t saved_step) const;
  // Deletes the .tmp files that a killed job left.
  void remove_unfinished() const;
  // Moves the checkpoints and the metrics into a new folder beside them, `prefix`_old_N, and
  // returns its name; empty if there was nothing to move.
  std::string move_aside() const;
  // Where the model `name` is now, if it was this run's and has been moved aside by a job that then
  // saved no step file. Otherwise `name`.
  std::string follow_move(const std::string& name) const;

 private:
  std::string prefix_;
};

// The sole right to write a run, until destruction or the death of the process. Creates the run's
// folder. Throws UserError if another job holds the lock or the folder cannot be written.
class RunLock {
 public:
  explicit RunLock(const RunFiles& run);
  ~RunLock();
  RunLock(const RunLock&) = delete;
  RunLock& operator=(const RunLock&) = delete;

  // Throws RunError if the lock's file has been deleted or moved, since the run's files may then be
  // another job's.
  void confirm() const;

  // Whether some job holds the lock now. It creates nothing.
  static bool is_held(const RunFiles& run);

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace onmt
