// Everything that a process settles before its first update.
#pragma once

#include <memory>
#include <optional>
#include <vector>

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

// Everything that this process settles before its first update. Making it changes no file of the
// run, so bad input loses nothing.
struct TrainSetup {
  TrainOptions& options;
  OptionTable& table;
  RunFiles files{options.run.save_model};
  std::unique_ptr<RunLock> lock;

  Corpora corpora;
  double corpus_seconds = 0;  // that reading and indexing them took
  TextCodec codec;
  std::vector<ValidationSet> validation;
  std::optional<Transformer> model;

  StartKind start_kind = StartKind::kFresh;
  StartingPoint start;
  std::string start_path;
  bool validate_first = false;
  // What the run's checkpoints pass on from the model that it began with.
  OptionValues decoding_defaults;
};

enum class SetupRole {
  kWriter,    // the process with rank 0; it locks a run that exists already
  kFollower,  // another process of the job
  kObserver,  // `check`: looks at the run as `train` would, and writes no cache
  kTrial,     // `bench` and `tune`: ignores the run's files
};

// Reads the corpora and any checkpoint, and settles every option that the user left open.
void prepare_setup(TrainSetup& setup, const DeviceRequest& devices, SetupRole role);

// The weights that training starts with: `start`'s, and initial values for whatever it lacks.
TensorMap starting_weights(const TrainSetup& setup, const StartingPoint& start, std::uint64_t seed);

}  // namespace onmt
