// Reads a run's metrics file.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onmt {

struct ReportedSample {
  std::string source;
  std::string reference;
  std::string translation;
};

// The numbers that the page uses, and their names in the file.
enum class MetricsField {
  kXent,
  kBleu,
  kChrf,
  kLearningRate,
  kSpeed,
  kSeconds,
  kJob,
  kFlop,
  kCompute,
  kDataWait,
  kExchange,
  kValidation,
  kSaving,
};
inline constexpr std::array<std::string_view, 13> kMetricsFieldNames = {
    "xent", "bleu",    "chrf",      "learning_rate", "tgt_tokens_per_s", "seconds", "job",
    "flop", "compute", "data_wait", "exchange",      "validation",       "saving"};

// One line of a metrics file.
struct MetricsRecord {
  double step = 0;
  std::array<std::optional<double>, kMetricsFieldNames.size()> numbers;
  std::vector<ReportedSample> samples;

  const std::optional<double>& operator[](MetricsField field) const {
    return numbers[static_cast<int>(field)];
  }
};
using MetricsRecords = std::vector<MetricsRecord>;

struct ReportedSet {
  std::string name;
  MetricsRecords records;
};

// What a run's metrics file says.
struct RunMetrics {
  std::string name;
  MetricsRecords training;
  std::vector<ReportedSet> validation;  // the main set first
  std::vector<double> restarts;         // the last step reported before each later job
  // The rest is as of the last record. Files of earlier versions have no recipe and no limit.
  MetricsRecord last;
  std::vector<std::pair<std::string, std::string>> recipe;  // options and their values
  std::optional<double> train_steps;
  std::string ended_by;  // an option's name, or "divergence"; empty if the run is unfinished
};

// `run` is a run's prefix or its metrics file. The run may be in progress: an unfinished last line
// is left out. Throws UserError.
RunMetrics read_run_metrics(const std::string& run);

}  // namespace onmt
