// Reports a run's progress in the log, the metrics file and TensorBoard.
#include "train/reporting/reporter.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/base/log.h"
#include "onmt/base/units.h"

namespace onmt {
namespace {

// Between validations, the log repeats the time left this often.
constexpr double kEstimateSeconds = 600;

std::string spelled_scores(const Scores& scores) {
  std::string text =
      fmt::format("perplexity {:.4g}, accuracy {:.1f}%", scores.at("ppl"), scores.at("accuracy"));
  for (const char* metric : {"BLEU", "chrF"}) {
    if (scores.contains(metric)) text += fmt::format(", {} {:.2f}", metric, scores.at(metric));
  }
  return text;
}

std::string batch_sizes(const Statistics& sums) {
  return fmt::format("{:4.0f}/{:4.0f}/{:2.0f}", sums.source_tokens / sums.batches,
                     sums.target_tokens / sums.batches, sums.sentences / sums.batches);
}

void log_validation(const ValidationResult& result, bool is_main_set) {
  for (const SampleTranslation& sample : result.samples) {
    log::info("  source:      " + sample.source);
    log::info("  translation: " + sample.translation);
  }
  // Scripts take the lines of the main set for the only ones.
  const std::string set = is_main_set ? "" : " (" + result.name + ")";
  for (const char* metric : {"BLEU", "chrF"}) {
    if (!result.scores.contains(metric)) continue;
    log::info(fmt::format("validation {}{}: {}", metric, set, result.scores.at(metric)));
  }
  if (!result.bleu_signature.empty()) {
    log::info("  of greedy translations, " + result.bleu_signature);
  }
}

void log_perplexity(const ValidationResult& result, bool is_main_set) {
  const std::string set = is_main_set ? "" : " (" + result.name + ")";
  log::info(fmt::format("Validation perplexity{}: {:g}", set, result.scores.at("ppl")));
  log::info(fmt::format("Validation accuracy{}: {:g}", set, result.scores.at("accuracy")));
}

}  // namespace

Reporter::Reporter(const TrainSetup& setup, const ReportPoint& start, bool has_history,
                   std::int64_t validated_step)
    : setup_(setup),
      options_(setup.options.run),
      metrics_(setup, has_history ? start.step : -1, validated_step),
      start_(start) {
  if (options_.tensorboard) {
    const std::string& prefix = options_.save_model;
    events_.emplace(options_.tensorboard_log_dir + "/" + prefix.substr(prefix.rfind('/') + 1),
                    has_history ? start.step + 1 : 0);
  }
}

void Reporter::chart(const std::string& group, const ReportPoint& at, const Scores& values) {
  if (!events_) return;
  events_->add_scalar(group + "/lr", at.step, at.learning_rate);
  for (const auto& [name, value] : values) events_->add_scalar(group + "/" + name, at.step, value);
}

void Reporter::report(const TrainReport& report) {
  const Statistics& window = report.window;
  const std::string of_total =
      options_.train_steps > 0 ? fmt::format("/{:5}", options_.train_steps) : "";
  log::info(fmt::format(
      "Step {:2}{}; acc: {:2.1f}; ppl: {:5.1f}; xent: {:2.1f}; lr: {:7.5f}; sents: {:7.0f}; bsz: "
      "{}; {:3.0f}/{:3.0f} tok/s; {:6.0f} sec;",
      report.at.step, of_total, report.accuracy(), perplexity(report.xent()), report.xent(),
      report.at.learning_rate, window.sentences, batch_sizes(window),
      window.source_tokens / window.seconds, report.target_tokens_per_second(), report.at.seconds));
  if (report.share_of_peak > 0) {
    log::info(fmt::format(
        "  per GPU: {:.1f} TFLOP/s, {:.0f}% of its peak; padding: {:.1f}% of rows",
        report.flops_per_second / 1e12, 100 * report.share_of_peak, 100 * report.padding_share));
  }
  if (since_estimate_.seconds() >= kEstimateSeconds) {
    const std::string left = describe_time_left(report.at);
    if (!left.empty()) log::info("  " + left);
  }
  metrics_.add(report);
  chart("progress", report.at,
        {{"xent", report.xent()},
         {"ppl", perplexity(report.xent())},
         {"accuracy", report.accuracy()},
         {"tgtper", report.target_tokens_per_second()}});
  last_xent_ = report.xent();
}

void Reporter::report(const ReportPoint& at, const Statistics& whole_run,
                      const ValidationResults& results) {
  log_validation(results.front(), true);
  if (whole_run.loss.tokens > 0) {
    const double xent = whole_run.loss.smoothed_loss / whole_run.loss.tokens;
    const double accuracy = 100 * whole_run.loss.correct / whole_run.loss.tokens;
    log::info(fmt::format("Train perplexity: {:g}", perplexity(xent)));
    log::info(fmt::format("Train accuracy: {:g}", accuracy));
    log::info(fmt::format("Sentences processed: {:g}", whole_run.sentences));
    log::info("Average bsz: " + batch_sizes(whole_run));
    chart("train", at,
          {{"xent", xent},
           {"ppl", perplexity(xent)},
           {"accuracy", accuracy},
           {"tgtper", whole_run.target_tokens / whole_run.seconds}});
  }
  for (const ValidationResult& result : results) {
    const bool is_main_set = &result == &results.front();
    if (!is_main_set) log_validation(result, false);
    log_perplexity(result, is_main_set);
    metrics_.add(at, result);
    Scores values = result.scores;
    values["xent"] = result.xent;
    values["tgtper"] = result.target_tokens_per_second;
    chart(result.name, at, values);
  }
}

void Reporter::sum_up(const ReportPoint& at, const ValidationResults& results, const Scores& mean,
                      std::int64_t best_step) {
  Words lines;
  const auto add = [&](const std::string& name, const Scores& scores) {
    lines.push_back(fmt::format("Validation at step {}{}: {}", at.step,
                                results.size() > 1 ? " (" + name + ")" : "",
                                spelled_scores(scores)));
  };
  for (const ValidationResult& result : results) add(result.name, result.scores);
  if (!mean.empty()) add("mean", mean);
  if (best_step == at.step) {
    lines.back() += "; the best so far";
  } else if (best_step >= 0) {
    lines.back() += fmt::format("; the best is step {}", best_step);
  }
  if (const std::string left = describe_time_left(at); !left.empty()) lines.back() += "; " + left;
  for (const std::string& line : lines) log::info(line);
}

std::optional<double> Reporter::seconds_left(std::int64_t step, double epoch) const {
  const BatchOptions& batch = setup_.options.data.batch;
  std::optional<double> left;
  const auto consider = [&](double first, double now, double last) {
    if (last <= 0 || now <= first) return;
    const double seconds = since_start_.seconds() * std::max(last - now, 0.0) / (now - first);
    left = std::min(left.value_or(seconds), seconds);
  };
  consider(static_cast<double>(start_.step), static_cast<double>(step), options_.train_steps);
  consider(start_.epoch, epoch, batch.single_pass ? 1 : batch.max_epochs);
  return left;
}

std::string Reporter::describe_time_left(const ReportPoint& at) {
  since_estimate_.lap();
  const std::optional<double> left = seconds_left(at.step, at.epoch);
  if (!left || !at.ended_by.empty()) return "";
  const bool may_stop_early = options_.early_stopping > 0 && !setup_.validation.empty();
  return fmt::format("about {} left{}", spelled_duration(*left),
                     may_stop_early ? ", unless it stops early" : "");
}

void Reporter::note_update(std::int64_t step, double epoch, std::int64_t target_tokens) {
  target_tokens_ += static_cast<double>(target_tokens);
  if (!live_line_.due()) return;
  std::string line = fmt::format("step {}", step);
  if (options_.train_steps > 0) line += fmt::format(" of {}", options_.train_steps);
  if (last_xent_) line += fmt::format(", loss {:.3f}", *last_xent_);
  line += fmt::format(", {:.0f} tokens/s", target_tokens_ / since_start_.seconds());
  if (const auto left = seconds_left(step, epoch)) line += ", " + spelled_duration(*left) + " left";
  live_line_.show(line);
}

}  // namespace onmt
