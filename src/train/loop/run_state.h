// What a checkpoint keeps, beside tensors, for an exact resume.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "onmt/backend/training_ops.h"
#include "train/step/schedule.h"

namespace onmt {

// Sums over all ranks since the last report, or since the start of the run.
struct Statistics {
  LossTotals loss;
  double sentences = 0;
  double source_tokens = 0;
  double target_tokens = 0;
  double batches = 0;  // as -batch_size and -accum_count define them, however they were split
  double seconds = 0;

  Statistics& operator+=(const Statistics& other);
};

// Validation results by criterion: "ppl", "accuracy", "BLEU", "chrF".
using Scores = std::map<std::string, double>;

struct Patience {
  Scores best;  // of the last validation at which every criterion improved
  std::int64_t best_step = 0;
  int worse = 0;  // validations since then in which all were worse
  int stalled = 0;
};

// The model that is in _best.
struct BestModel {
  std::int64_t step = -1;
  Scores scores;
};

// What the user had asked for when -train_time set the run's length.
struct TimePlan {
  double seconds = 0;            // 0 if it never did
  std::int64_t given_steps = 0;  // 0 if -train_steps was left out
};

// What the trainer keeps in a checkpoint, beside the tensors, to go on exactly where it stopped.
// Every rank has the same copy.
struct RunState {
  std::string cursor;
  double epochs = 0;
  std::string corpus;      // its fingerprint
  std::string validation;  // likewise; scores on other text cannot be compared
  // The models that -train_from has named for this run: fingerprint by name.
  std::map<std::string, std::string> origins;
  bool inherited_optimizer = false;  // its options came from -train_from, whatever was asked
  OptimizerState optimizer{.loss_scale = 0};  // a scale of 0 has not been chosen yet
  double rate_factor = 1;                     // halved by each rollback
  int rollbacks = 0;
  Statistics window, whole_run;
  Patience patience;
  BestModel best;
  std::int64_t validated_step = -1;
  double seconds = 0;  // of all the run's jobs
  int jobs = 0;
  int devices = 0;                         // of the last job
  std::vector<std::string> checked_cards;  // the kinds that have passed the self-check

  double flop = 0;                   // of the GEMMs of all updates, on all ranks
  std::int64_t flop_from_step = -1;  // earlier versions did not count; -1 until counting begins
  TimePlan time_plan;
  double cooldown_factor = 1;  // of the last update, before any rewarming
  Rewarming rewarming;
  BestModel before_training;      // the scores of the model that -train_from named
  double validation_seconds = 0;  // of the last one
  double first_xent = 0;          // of the first update
  double last_xent = 0;           // of the last report
  std::int64_t exploded_since =
      -1;  // the step at which the loss was first seen so, until it is sound again

  std::string to_json() const;
  // Fields that `text` lacks keep their defaults. Throws UserError, naming `file`.
  static RunState from_json(const std::string& text, const std::string& file);
};

}  // namespace onmt
