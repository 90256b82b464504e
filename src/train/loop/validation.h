// Scores the validation sets.
#pragma once

#include <string>
#include <vector>

#include "train/setup/train_setup.h"
#include "train/step/train_step.h"

namespace onmt {

struct SampleTranslation {
  std::string source, reference, translation;
};

struct ValidationResult {
  std::string name;
  double xent = 0;  // per target token, without label smoothing
  double target_tokens_per_second = 0;
  Scores scores;
  std::string bleu_signature;
  std::vector<SampleTranslation> samples;
};

// Scores every validation set with the weights that a checkpoint would hold. The ranks share the
// work, and all get the same results.
std::vector<ValidationResult> validate(const TrainSetup& setup, TrainStep& train_step,
                                       Communicator& communicator, const BatchSize& limit);

double perplexity(double xent);

}  // namespace onmt
