// Reports a run's progress in the log, the metrics file and TensorBoard.
#include "train/reporting/reporter.h"

#include <fmt/core.h>

#include "onmt/base/log.h"
#include "onmt/base/units.h"

namespace onmt {
namespace {

std::string batch_sizes(const Statistics& tally) {
  return fmt::format("{:4.0f}/{:4.0f}/{:2.0f}", tally.source_tokens / tally.batches,
                     tally.target_tokens / tally.batches, tally.sentences / tally.batches);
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
  if (is_main_set && !result.bleu_signature.empty()) {
    log::info("  of greedy translations, " + result.bleu_signature);
  }
}

void log_perplexity(const ValidationResult& result, bool is_main_set) {
  const std::string set = is_main_set ? "" : " (" + result.name + ")";
  log::info(fmt::format("Validation perplexity{}: {:g}", set, result.scores.at("ppl")));
  log::info(fmt::format("Validation accuracy{}: {:g}", set, result.scores.at("accuracy")));
}

}  // namespace

Reporter::Reporter(const TrainSetup& setup, std::int64_t step, std::int64_t validated_step)
    : options_(setup.options.run),
      metrics_(setup.files.metrics_path(), step, validated_step),
      first_step_(step >= 0 ? step : setup.start_step) {
  if (options_.tensorboard) {
    const std::string& prefix = options_.save_model;
    events_.emplace(options_.tensorboard_log_dir + "/" + prefix.substr(prefix.rfind('/') + 1),
                    step + 1);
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
  metrics_.add(report);
  chart("progress", report.at,
        {{"xent", report.xent()},
         {"ppl", perplexity(report.xent())},
         {"accuracy", report.accuracy()},
         {"tgtper", report.target_tokens_per_second()}});
  last_xent_ = report.xent();
}

void Reporter::report(const ReportPoint& at, const Statistics& whole_run,
                      const std::vector<ValidationResult>& results) {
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

void Reporter::show_live_line(std::int64_t step, std::int64_t target_tokens) {
  target_tokens_ += static_cast<double>(target_tokens);
  if (!live_line_.due()) return;
  const double seconds = since_start_.seconds();
  std::string line = fmt::format("step {}", step);
  if (options_.train_steps > 0) line += fmt::format(" of {}", options_.train_steps);
  if (last_xent_) line += fmt::format(", loss {:.3f}", *last_xent_);
  line += fmt::format(", {:.0f} tokens/s", target_tokens_ / seconds);
  if (options_.train_steps > 0 && step > first_step_) {
    const double steps_left = static_cast<double>(options_.train_steps - step);
    line += fmt::format(", {} left", spelled_duration(seconds * steps_left /
                                                      static_cast<double>(step - first_step_)));
  }
  live_line_.show(line);
}

}  // namespace onmt
