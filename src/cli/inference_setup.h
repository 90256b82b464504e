// The options and model loading that translate, score and embed share.
#pragma once

#include <string>
#include <vector>

#include "onmt/checkpoint/checkpoint.h"
#include "onmt/infer/jobs.h"

namespace onmt {

// The options that translate, score and embed share, and the loading of their models.
struct InferenceSetup {
  Words models;
  std::string adapter;
  JobOptions job;
  TextOptions text;

  void declare(OptionTable& table, const std::string& tgt_help);
  // At least one. Throws UserError.
  std::vector<Checkpoint> load() const;
};

// Throws UserError for a model that can only embed.
void require_decoders(const std::vector<Checkpoint>& checkpoints);

// The models with the first one's codec, which the text options in `table` override. Throws
// UserError if their vocabularies differ.
InferenceModel combine(std::vector<Checkpoint> checkpoints, const OptionTable& table);

}  // namespace onmt
