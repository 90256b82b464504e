// Says how a job went: whether its loss is sound, and its closing words.
#pragma once

#include <string>

#include "train/setup/train_setup.h"

namespace onmt {

enum class Outcome { kFinished, kAlreadyFinished, kPaused, kDiverged };

// A loss per token, against the larger of the run's first loss and that of a uniform guess.
enum class LossLevel { kSound, kHigh, kExploded };
LossLevel level_of_loss(double xent, const TrainSetup& setup, const RunState& state);

// The warning for a loss that is not sound.
std::string describe_high_loss(const TrainSetup& setup, const RunState& state, std::int64_t step);

// Where a job's training stopped.
struct JobEnd {
  Outcome outcome = Outcome::kFinished;
  std::int64_t step = 0;
  RunState state;
  std::string cause;  // the option whose limit was reached, or the reason for a pause
};

// Logs the closing line, and warns if the run has made its model no better.
void log_closing_lines(const TrainSetup& setup, const JobEnd& end);

// Throws RunError for an end that must not pass for success: a loss that exploded, or a pause that
// saved nothing.
void require_sound_end(const TrainSetup& setup, const JobEnd& end);

// For a run whose gradients are not finite, once it may roll back no more.
RunError divergence_error(const TrainSetup& setup, const JobEnd& end);

}  // namespace onmt
