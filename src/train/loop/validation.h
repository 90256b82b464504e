// Scores the validation sets.
#pragma once

#include <functional>
#include <optional>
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
using ValidationResults = std::vector<ValidationResult>;

// Asked between two parts of a validation, with the seconds that the whole is now expected to take.
// The validation is abandoned if any rank says yes.
using AbandonValidation = std::function<bool(double expected_seconds)>;

// Scores every validation set with the weights that a checkpoint would hold. The ranks share the
// work, and all get the same results, or none if it was abandoned.
std::optional<ValidationResults> validate(const TrainSetup& setup, TrainStep& train_step,
                                          Communicator& communicator, const BatchSize& limit,
                                          const AbandonValidation& abandon);

// A rough cost of one validation: the target tokens that could be trained on in the same time.
double validation_cost(const TrainSetup& setup);

// Warns where -valid_bleu_tokenizer cannot measure a set's text.
void check_bleu_tokenizer(const TrainSetup& setup);

// Whether validation measures it, for the report or for early stopping.
bool wants_metric(const RunOptions& run, const std::string& metric);

double perplexity(double xent);

}  // namespace onmt
