// Everything that a process settles before its first update.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "onmt/checkpoint/model_files.h"
#include "onmt/checkpoint/run_files.h"
#include "onmt/data/validation_set.h"
#include "onmt/train/options.h"
#include "train/loop/run_state.h"

namespace onmt {

// The weights and state from which a replica trains on.
struct StartingPoint {
  TensorMap weights;  // a tensor that is missing here takes its initial value
  TrainingState training;
  RunState state;
  // With -update_vocab: for each tensor with a row per token, which rows `weights` does not know.
  std::map<std::string, std::vector<int>> new_rows;

  static StartingPoint of(Checkpoint checkpoint);
};

enum class StartKind { kFresh, kFromModel, kResumed };

// What a process settles before its first update, and never changes after it. Only a seed that was
// left open, and what -train_time decides, are filled in later, once the ranks can agree on them.
struct TrainSetup {
  const TrainOptions& options;
  const OptionTable& table;  // bound to `options`; knows where each value came from
  RunFiles files{options.run.save_model};

  Corpora corpora;
  double corpus_seconds = 0;  // that reading and indexing them took
  TextCodec codec;
  std::vector<ValidationSet> validation;
  std::optional<Transformer> model;

  StartKind start_kind = StartKind::kFresh;
  std::string start_path;
  // Of -train_from. A rollback may read them again, and each save reads frozen weights from them.
  OverwriteWatch origin_files;
  std::int64_t start_step = 0;
  bool validate_first = false;
  // What the run's checkpoints pass on from the model that it began with.
  OptionValues decoding_defaults;
};

// The setup, and the parts that training goes on to change.
struct PreparedRun {
  std::shared_ptr<const TrainSetup> setup;
  StartingPoint start;
  std::unique_ptr<RunLock> lock;  // the writer's, if the run exists already
};

enum class SetupRole {
  kWriter,    // the process with rank 0; it locks a run that exists already
  kFollower,  // another process of the job
  kObserver,  // `check`: looks at the run as `train` would, and writes no cache
  kTrial,     // `bench` and `tune`: ignores the run's files
};

// Reads the corpora and any checkpoint, and settles every option that the user left open. It
// changes no file of the run, so bad input loses nothing. `options` and `table` must outlive the
// result.
PreparedRun prepare_run(TrainOptions& options, OptionTable& table, const DeviceRequest& devices,
                        SetupRole role);

// The same for devices that are open, which then take the run's precision and choice of kernels.
PreparedRun prepare_run(TrainOptions& options, OptionTable& table, Devices& devices,
                        SetupRole role);

// The weights that training starts with: `start`'s, and initial values for whatever it lacks.
TensorMap starting_weights(const TrainSetup& setup, const StartingPoint& start, std::uint64_t seed);

}  // namespace onmt
