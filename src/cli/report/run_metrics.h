// Reads a run's metrics file.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace onmt {

struct ReportedSample {
  std::string source;
  std::string reference;
  std::string translation;
};

// One line of a metrics file.
struct MetricsRecord {
  double step = 0;
  std::map<std::string, double> numbers;
  std::vector<ReportedSample> samples;
};

// What a run's metrics file says.
struct RunMetrics {
  std::string name;
  std::vector<MetricsRecord> training;
  std::vector<MetricsRecord> validation;  // of the main set, which is reported first
  std::string validation_set;
  std::vector<double> restarts;  // the last step reported before each later job
};

// `run` is a run's prefix or its metrics file. The run may be in progress: an unfinished last line
// is left out. Throws UserError.
RunMetrics read_run_metrics(const std::string& run);

}  // namespace onmt
