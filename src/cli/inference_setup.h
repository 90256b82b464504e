// The options and model loading that translate, score and embed share.
#pragma once

#include <string>

#include "onmt/base/error.h"
#include "onmt/infer/loading.h"

namespace onmt {

// The options that translate, score and embed share, and the loading of their models.
struct InferenceSetup {
  Words models;
  std::string adapter;
  JobOptions job;
  TextOptions text;

  void declare(OptionTable& table, const std::string& tgt_help);
  // Throws UserError.
  InferenceModel load(OptionTable& table) const;
};

}  // namespace onmt
