// Reads a run's metrics file.
#include "cli/report/run_metrics.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "onmt/base/error.h"
#include "onmt/base/files.h"

namespace onmt {
namespace {

MetricsRecord to_metrics_record(const nlohmann::json& object) {
  MetricsRecord record{object.at("step").get<double>()};
  for (const auto& [name, value] : object.items()) {
    if (value.is_number()) record.numbers[name] = value.get<double>();
  }
  if (!object.contains("samples")) return record;
  for (const nlohmann::json& sample : object.at("samples")) {
    record.samples.push_back({sample.value("source", ""), sample.value("reference", ""),
                              sample.value("translation", "")});
  }
  return record;
}

void add_metrics_line(const std::string& line, RunMetrics& run) {
  const nlohmann::json object = nlohmann::json::parse(line);
  const auto kind = object.at("kind").get<std::string>();
  if (kind == "train") run.training.push_back(to_metrics_record(object));
  if (kind != "valid") return;
  const std::string set = object.value("set", "");
  if (run.validation.empty()) run.validation_set = set;
  if (set == run.validation_set) run.validation.push_back(to_metrics_record(object));
}

std::vector<double> restart_steps(const std::vector<MetricsRecord>& training) {
  const auto job_of = [](const MetricsRecord& record) {
    return record.numbers.contains("job") ? record.numbers.at("job") : 0;
  };
  std::vector<double> steps;
  for (std::size_t i = 1; i < training.size(); ++i) {
    if (job_of(training[i]) != job_of(training[i - 1])) steps.push_back(training[i - 1].step);
  }
  return steps;
}

}  // namespace

RunMetrics read_run_metrics(const std::string& run) {
  const std::string path = run.ends_with(".jsonl") ? run : run + "_metrics.jsonl";
  std::istringstream lines(read_file(path));
  RunMetrics metrics{run};
  int line_number = 1;
  for (std::string line; std::getline(lines, line); ++line_number) {
    try {
      if (!line.empty()) add_metrics_line(line, metrics);
    } catch (const nlohmann::json::exception&) {
      if (lines.eof()) break;
      throw UserError(fmt::format("{}:{}: not a record of metrics", path, line_number));
    }
  }
  if (metrics.training.empty() && metrics.validation.empty()) {
    throw UserError(fmt::format("{} has no record yet; train for -report_every steps first", path));
  }
  metrics.restarts = restart_steps(metrics.training);
  return metrics;
}

}  // namespace onmt
