// Scores files of translations against references, and compares systems.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "onmt/base/options.h"
#include "onmt/text/metrics.h"

namespace onmt {

struct EvaluationOptions {
  std::string hypotheses = "-";
  Words references;
  BleuTokenizer tokenizer = BleuTokenizer::k13a;
  bool lowercase = false;
  Words systems;  // -hyp: if not empty, these files replace `hypotheses`
  Words metrics{"bleu", "chrf"};
  TerTokenizer ter_tokenizer = TerTokenizer::kSpaces;
  bool ter_case_sensitive = false;
  bool confidence = false;  // several systems imply it
  int resamples = 1000;
  int seed = 12345;
  bool sentence_level = false;

  void declare(OptionTable& table);
};

// One metric's verdict on one system.
struct MetricResult {
  std::string key;   // as -metrics spells it
  std::string name;  // "chrF2++"
  std::string details;
  std::string signature;
  double score = 0;
  // Of the bootstrap's resamples: their mean, and half the width of their middle 95%.
  std::optional<double> mean;
  std::optional<double> interval;
  std::optional<double> p_value;  // of the difference from the first system
  std::vector<double> sentences;  // with -sentence_level
};

struct SystemResult {
  std::string name;  // its path, or "stdin"
  std::vector<MetricResult> metrics;
};

struct Evaluation {
  // Of the first system, if they were asked for.
  Bleu bleu;
  Chrf chrf;
  std::uint64_t lines = 0;
  std::vector<SystemResult> systems;

  // Both end in a newline.
  std::string text() const;
  std::string json() const;
};

// Throws UserError if a file is unreadable or the line counts differ, blank lines at the end aside.
Evaluation evaluate_files(const EvaluationOptions& options);

}  // namespace onmt
