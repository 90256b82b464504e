// Reads a run's metrics file.
#include "cli/report/run_metrics.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json.h"
#include "onmt/base/files.h"

namespace onmt {
namespace {

MetricsRecord to_metrics_record(const Json& object) {
  MetricsRecord record{object.at("step").get<double>()};
  for (std::size_t i = 0; i < kMetricsFieldNames.size(); ++i) {
    const auto value = object.find(kMetricsFieldNames[i]);
    if (value != object.end() && value->is_number()) record.numbers[i] = value->get<double>();
  }
  if (!object.contains("samples")) return record;
  for (const Json& sample : object.at("samples")) {
    record.samples.push_back({sample.value("source", ""), sample.value("reference", ""),
                              sample.value("translation", "")});
  }
  return record;
}

class MetricsReader {
 public:
  explicit MetricsReader(RunMetrics& run) : run_(run) {}

  void add(const Json& object) {
    const auto kind = object.at("kind").get<std::string>();
    if (kind != "train" && kind != "valid") return;
    const MetricsRecord record = to_metrics_record(object);
    if (kind == "valid") {
      const auto [set, is_new] =
          index_of_set_.emplace(object.value("set", "valid"), run_.validation.size());
      if (is_new) run_.validation.push_back({set->first});
      run_.validation[set->second].records.push_back(record);
    } else {
      if (!run_.training.empty() &&
          run_.training.back()[MetricsField::kJob] != record[MetricsField::kJob]) {
        run_.restarts.push_back(run_.training.back().step);
      }
      run_.training.push_back(record);
    }
    run_.last = record;
    run_.ended_by = object.value("ended_by", "");
    if (object.contains("train_steps")) run_.train_steps = object.at("train_steps").get<double>();
    if (object.contains("recipe")) run_.recipe = object.at("recipe").get<decltype(run_.recipe)>();
  }

 private:
  RunMetrics& run_;
  std::map<std::string, std::size_t> index_of_set_;
};

}  // namespace

RunMetrics read_run_metrics(const std::string& run) {
  const std::string path = run.ends_with(".jsonl") ? run : run + "_metrics.jsonl";
  const std::string text = read_file(path);
  RunMetrics metrics{run};
  MetricsReader reader(metrics);
  std::size_t line_number = 1;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1, ++line_number) {
    end = std::min(text.find('\n', start), text.size());
    const std::string_view line = std::string_view(text).substr(start, end - start);
    try {
      if (!line.empty() && line != "\r") reader.add(read_json(line));
    } catch (const std::exception&) {
      if (end == text.size()) break;
      throw UserError(fmt::format("{}:{}: not a record of metrics", path, line_number));
    }
  }
  if (metrics.training.empty() && metrics.validation.empty()) {
    throw UserError(fmt::format("{} has no record yet; train for -report_every steps first", path));
  }
  return metrics;
}

}  // namespace onmt
