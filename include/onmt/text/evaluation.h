// Scores files of translations against references.
#pragma once

#include <cstdint>
#include <string>

#include "onmt/base/options.h"
#include "onmt/text/metrics.h"

namespace onmt {

struct EvaluationOptions {
  std::string hypotheses = "-";
  Words references;
  BleuTokenizer tokenizer = BleuTokenizer::k13a;
  bool lowercase = false;

  void declare(OptionTable& table);
};

struct Evaluation {
  Bleu bleu;
  Chrf chrf;
  std::uint64_t lines = 0;

  // Both end in a newline.
  std::string text() const;
  std::string json() const;
};

// Throws UserError if a file is unreadable or the line counts differ.
Evaluation evaluate_files(const EvaluationOptions& options);

}  // namespace onmt
