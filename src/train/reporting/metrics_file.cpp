// Writes a run's metrics file.
#include "train/reporting/metrics_file.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "onmt/base/files.h"
#include "onmt/base/paths.h"
#include "train/setup/continuation.h"

namespace onmt {
namespace {

using Record = nlohmann::ordered_json;

// Records are in order of step, so those to keep are a prefix of the file.
std::size_t bytes_to_keep(std::string_view text, std::int64_t step, std::int64_t validated_step) {
  std::size_t kept = 0;
  for (std::size_t end = text.find('\n'); end != std::string::npos; end = text.find('\n', kept)) {
    const Record record = Record::parse(text.substr(kept, end - kept), nullptr, false);
    if (record.is_object() && record.contains("kind") && record.contains("step") &&
        record["step"] > (record["kind"] == "valid" ? validated_step : step)) {
      break;
    }
    kept = end + 1;
  }
  return kept;
}

Record start_record(const char* kind, const ReportPoint& at, double xent) {
  return {{"kind", kind},      {"step", at.step},
          {"xent", xent},      {"ppl", perplexity(xent)},
          {"epoch", at.epoch}, {"seconds", at.seconds},
          {"job", at.job},     {"learning_rate", at.learning_rate}};
}

// The options that shape the model and its training, where they differ from their defaults.
Record recipe_of(const OptionTable& table) {
  Record recipe = Record::object();
  for (const Option& option : table.options()) {
    if (option.kind() == OptionClass::kFree || option.value() == option.default_value()) continue;
    recipe[option.name()] = spelled(option.value());
  }
  for (const char* name : {"preset", "model_dtype", "train_from"}) {
    const Words value = table.at(name).value();
    if (!value.empty() && !value[0].empty()) recipe[name] = value[0];
  }
  return recipe;
}

[[noreturn]] void fail_to_write(const std::string& path) {
  throw RunError("cannot write " + path + ": " + system_reason());
}

}  // namespace

MetricsFile::MetricsFile(const TrainSetup& setup, std::int64_t step, std::int64_t validated_step)
    : setup_(setup),
      path_(setup.files.metrics_path()),
      file_(std::fopen(path_.c_str(), "ae"), std::fclose) {
  if (!file_) fail_to_write(path_);
  const auto kept =
      static_cast<off_t>(bytes_to_keep(MappedFile(path_).bytes(), step, validated_step));
  if (ftruncate(fileno(file_.get()), kept) != 0) fail_to_write(path_);
}

void MetricsFile::append(const ReportPoint& at, Record& record) {
  record["flop"] = at.flop;
  record["train_steps"] = setup_.options.run.train_steps;
  if (!at.ended_by.empty()) record["ended_by"] = at.ended_by;
  if (!std::exchange(recipe_written_, true)) record["recipe"] = recipe_of(setup_.table);
  const std::string line = record.dump(-1, ' ', false, Record::error_handler_t::replace) + '\n';
  if (std::fputs(line.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0) {
    fail_to_write(path_);
  }
}

void MetricsFile::add(const TrainReport& report) {
  Record record = start_record("train", report.at, report.xent());
  const Statistics& window = report.window;
  record["accuracy"] = report.accuracy();
  record["sentences"] = static_cast<std::int64_t>(window.sentences);
  record["tgt_tokens"] = static_cast<std::int64_t>(window.target_tokens);
  record["src_tokens_per_s"] = window.source_tokens / window.seconds;
  record["tgt_tokens_per_s"] = report.target_tokens_per_second();
  for (std::size_t i = 0; i < kActivityNames.size(); ++i) {
    record[kActivityNames[i]] = report.time.share(i);
  }
  record["grad_norm"] = report.optimizer.gradient_norm;
  record["loss_scale"] = report.optimizer.loss_scale;
  record["skipped_updates"] = report.optimizer.skipped_updates;
  record["tflops"] = report.flops_per_second / 1e12;
  if (report.share_of_peak > 0) record["share_of_peak"] = report.share_of_peak;
  record["padding"] = report.padding_share;
  append(report.at, record);
}

void MetricsFile::add(const ReportPoint& at, const ValidationResult& result) {
  Record record = start_record("valid", at, result.xent);
  record["set"] = result.name;
  record["accuracy"] = result.scores.at("accuracy");
  if (result.scores.contains("BLEU")) record["bleu"] = result.scores.at("BLEU");
  if (result.scores.contains("chrF")) record["chrf"] = result.scores.at("chrF");
  record["tgt_tokens_per_s"] = result.target_tokens_per_second;
  record["data_wait"] = 0;
  Record& samples = record["samples"] = Record::array();
  for (const SampleTranslation& sample : result.samples) {
    samples.push_back({{"source", sample.source},
                       {"reference", sample.reference},
                       {"translation", sample.translation}});
  }
  append(at, record);
}

}  // namespace onmt
