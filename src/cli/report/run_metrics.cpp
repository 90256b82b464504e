// Reads a run's metrics file.
#include "cli/report/run_metrics.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/json.h"
#include "onmt/base/files.h"
#include "onmt/base/strings.h"

namespace onmt {
namespace {

// What one line says.
struct MetricsLine {
  MetricsRecord record;
  bool has_step = false;
  std::string kind, set = "valid", ended_by;
  std::optional<double> train_steps;
  std::vector<std::pair<std::string, std::string>> recipe;
};

// Picks the fields out of the parser's events, since building a tree for each of a long run's lines
// takes several times as long. Nothing recurses, so it needs no limit on depth.
class MetricsLineParser final : public nlohmann::json_sax<Json> {
 public:
  explicit MetricsLineParser(MetricsLine& line) : line_(line) {}

  bool null() override { return true; }
  bool boolean(bool /*flag*/) override { return true; }
  bool binary(binary_t& /*bytes*/) override { return true; }
  bool number_integer(std::int64_t value) override { return number(static_cast<double>(value)); }
  bool number_unsigned(std::uint64_t value) override { return number(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return number(value); }
  bool string(std::string& text) override {
    if (depth_ == 1 && field_ == "kind") line_.kind = text;
    if (depth_ == 1 && field_ == "set") line_.set = text;
    if (depth_ == 1 && field_ == "ended_by") line_.ended_by = text;
    if (depth_ == 2 && field_ == "recipe") line_.recipe.emplace_back(inner_key_, text);
    if (depth_ != 3 || field_ != "samples" || line_.record.samples.empty()) return true;
    ReportedSample& sample = line_.record.samples.back();
    if (inner_key_ == "source") sample.source = text;
    if (inner_key_ == "reference") sample.reference = text;
    if (inner_key_ == "translation") sample.translation = text;
    return true;
  }
  bool key(std::string& text) override {
    (depth_ == 1 ? field_ : inner_key_) = text;
    return true;
  }
  bool start_object(std::size_t /*size*/) override {
    if (++depth_ == 3 && field_ == "samples") line_.record.samples.emplace_back();
    return true;
  }
  bool start_array(std::size_t /*size*/) override { return ++depth_ > 1; }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool number(double value) {
    if (depth_ != 1) return true;
    const auto* known = std::ranges::find(kMetricsFieldNames, std::string_view(field_));
    if (known != kMetricsFieldNames.end())
      line_.record.numbers[known - kMetricsFieldNames.begin()] = value;
    if (field_ == "train_steps") line_.train_steps = value;
    if (field_ == "step") line_.record.step = value;
    line_.has_step = line_.has_step || field_ == "step";
    return true;
  }

  MetricsLine& line_;
  int depth_ = 0;
  std::string field_, inner_key_;  // the last key of the record, and of an object within it
};

class MetricsReader {
 public:
  explicit MetricsReader(RunMetrics& run) : run_(run) {}

  // Returns false if `text` is no record of metrics.
  bool add(std::string_view text) {
    MetricsLine line;
    MetricsLineParser parser(line);
    if (!Json::sax_parse(text, &parser) || line.kind.empty()) return false;
    if (line.kind != "train" && line.kind != "valid") return true;
    if (!line.has_step) return false;
    run_.last = line.record;
    run_.ended_by = line.ended_by;
    if (line.train_steps) run_.train_steps = line.train_steps;
    if (!line.recipe.empty()) run_.recipe = std::move(line.recipe);
    if (line.kind == "valid") {
      const auto [set, is_new] = index_of_set_.emplace(line.set, run_.validation.size());
      if (is_new) run_.validation.push_back({line.set});
      run_.validation[set->second].records.push_back(std::move(line.record));
      return true;
    }
    MetricsRecords& training = run_.training;
    if (!training.empty() &&
        training.back()[MetricsField::kJob] != line.record[MetricsField::kJob]) {
      run_.restarts.push_back(training.back().step);
    }
    training.push_back(std::move(line.record));
    return true;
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
  for (std::string_view rest = text; !rest.empty(); ++line_number) {
    const std::string_view line = pop_until(rest, '\n');
    const bool unfinished = rest.empty() && !text.ends_with('\n');
    if (line.empty() || line == "\r" || reader.add(line) || unfinished) continue;
    throw UserError(fmt::format("{}:{}: not a record of metrics", path, line_number));
  }
  if (metrics.training.empty() && metrics.validation.empty()) {
    throw UserError(fmt::format("{} has no record yet; train for -report_every steps first", path));
  }
  return metrics;
}

}  // namespace onmt
