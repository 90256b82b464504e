// The work of `onmt translate`.
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "infer/jobs/line_output.h"
#include "infer/jobs/pairs.h"
#include "infer/jobs/reports.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/stopwatch.h"
#include "onmt/infer/shortlist.h"

namespace onmt {
namespace {

struct TranslationTotals {
  std::uint64_t sentences = 0;
  std::uint64_t copied_lines = 0;
  std::uint64_t tokens = 0;
  double score = 0;
  double gold_score = 0;

  void add(const TranslationTotals& other) {
    sentences += other.sentences;
    copied_lines += other.copied_lines;
    tokens += other.tokens;
    score += other.score;
    gold_score += other.gold_score;
  }
};

struct PartReport {
  std::string output;
  std::vector<std::string> log_entries;
  PartNotes notes;
  TranslationTotals totals;
};

void log_mean_score(const char* name, double sum, std::uint64_t sentences) {
  const double mean = sum / static_cast<double>(sentences);
  log::info(sentences == 0 ? fmt::format("{} No translations", name)
                           : fmt::format("{0} SCORE: {1:.4f}, {0} PPL: {2:.2f} NB SENTENCES: {3}",
                                         name, mean, std::exp(-mean), sentences));
}

// The options that change the output, for a later job to compare its own with.
JobIdentity identify_translation(const InferenceModel& model, const JobOptions& job,
                                 TranslateOptions options) {
  OptionTable table;
  options.declare(table);
  OptionValues values = table.values();
  for (const char* name : {"verbose", "attn_debug", "align_debug", "report_time"})
    values.erase(name);
  if (options.shortlist && model.shortlist && job.resume == ResumeOutput::kAuto) {
    values["shortlist"] = {fmt::format("{:016x}", stable_hash(model.shortlist->to_bytes()))};
  } else {
    values["shortlist"] = {"false"};
  }
  JobIdentity identity = identify_job("translate", model, job, std::move(values));
  identity.repeatable = !options.search.samples() || options.search.seed >= 1;
  return identity;
}

class TranslationJob {
 public:
  TranslationJob(InferenceModel model, const JobOptions& job, const TranslateOptions& options,
                 const JobIdentity& identity)
      : options_(options),
        scores_gold_(!job.tgt.empty() && !options.tgt_file_prefix),
        gold_limit_(input_limit(model, job, kDefaultScoringLimit)),
        blocks_(job, BadLines::kRepairEncoding),
        translator_(std::move(model), job, options),
        output_(job, options.search.n_best, identity) {}

  void run() {
    const Stopwatch watch;
    JobLog job_log(blocks_);
    output_.fill(blocks_, translator_.engines(), [&](const Part& part) {
      return [&, report = translate(part)] {
        for (const std::string& entry : report.log_entries) log::info(entry);
        job_log.report(report.notes, [&] { output_.write(part, report.output); });
        totals_.add(report.totals);
      };
    });
    job_log.finish();
    log_totals(watch.seconds());
  }

 private:
  PartReport translate(const Part& part) {
    std::vector<SourceLine> sources;
    for (std::size_t i = 0; i < part.sources.size(); ++i) {
      const bool has_prefix = options_.tgt_file_prefix && !part.targets.empty();
      sources.push_back({part.sources[i], has_prefix ? part.targets[i] : "", part.first_line + i});
    }
    const std::vector<Translation> lines =
        translator_.translate(sources, {options_}, engine_for(part));

    PartReport report;
    std::vector<Request> pairs;
    std::vector<Hypothesis> golds;
    if (scores_gold_) {
      pairs = encode_pairs(translator_.codec(), part, gold_limit_, report.notes);
      const AttentionWanted wanted{false, options_.gold_align, options_.alignment_layer,
                                   options_.alignment_heads};
      translator_.engines().use(
          engine_for(part), [&](EngineSlot& slot) { golds = slot.engine.score(pairs, wanted); });
    }
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const ReportedLine line{translator_.codec(),
                              options_,
                              part.first_line + i,
                              lines[i],
                              scores_gold_ ? &golds[i] : nullptr,
                              scores_gold_ ? pairs[i].source.size() : 0};
      const bool gold_failed = scores_gold_ && !std::isfinite(golds[i].score);
      if (gold_failed || !lines[i].failure.empty()) {
        report.notes.fail(line.number, gold_failed ? kNotFinite : lines[i].failure);
        break;
      }
      report.output += output_lines(line);
      if (i >= part.already_written) describe(line, report);
    }
    return report;
  }

  void describe(const ReportedLine& line, PartReport& report) const {
    const Translation& translation = line.translation;
    for (const std::string& warning : translation.warnings) {
      report.notes.warn(Side::kSource, line.number, warning);
    }
    // With references, encode_pairs has had the same doubts.
    if (!scores_gold_) report.notes.doubt(Side::kSource, line.number, translation.doubts);
    std::ranges::move(log_entries(line), std::back_inserter(report.log_entries));
    bool translated = false;
    for (std::size_t i = 0; i < translation.segments.size(); ++i) {
      const Segment& segment = translation.segments[i];
      if (segment.copied) continue;
      translated = true;
      report.totals.tokens += translation.hypotheses[i].front().ids.size();
    }
    if (translated) {
      report.totals.add({.sentences = 1,
                         .score = translation.alternatives.front().score,
                         .gold_score = scores_gold_ ? line.gold->score : 0});
    } else if (!translation.segments.empty()) {
      ++report.totals.copied_lines;
    }
  }

  void log_totals(double seconds) const {
    if (totals_.copied_lines > 0) {
      log::info(fmt::format("Lines copied for having no letter or digit: {}; see -copy_wordless",
                            totals_.copied_lines));
    }
    log_mean_score("PRED", totals_.score, totals_.sentences);
    if (scores_gold_) log_mean_score("GOLD", totals_.gold_score, totals_.sentences);
    if (!options_.report_time) return;
    const auto sentences = static_cast<double>(std::max<std::uint64_t>(totals_.sentences, 1));
    log::info(fmt::format("Total translation time (s): {:.1f}", seconds));
    log::info(fmt::format("Average translation time (ms): {:.1f}", 1000 * seconds / sentences));
    log::info(
        fmt::format("Tokens per second: {:.1f}", static_cast<double>(totals_.tokens) / seconds));
  }

  const TranslateOptions& options_;
  bool scores_gold_;
  int gold_limit_;
  LineBlocks blocks_;
  Translator translator_;
  LineOutput output_;
  TranslationTotals totals_;
};

}  // namespace

void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options) {
  options.validate(job);
  model.codec.require_languages();
  if (options.tgt_file_prefix && job.tgt.empty() && model.codec.encode_target_prefix("").empty()) {
    throw UserError("-tgt_file_prefix needs -tgt, or the prefix transform with -tgt_prefix");
  }
  if (options.shortlist && model.shortlist && !model.shortlist->suits(model.codec)) {
    log::warning("The model's shortlist is not used: it was made with other languages or prefixes");
  } else if (options.shortlist && model.shortlist) {
    log::info("Using the model's shortlist; -shortlist false searches the whole vocabulary");
  }
  const JobIdentity identity = identify_translation(model, job, options);
  if (!identity.repeatable) {
    options.search.seed = std::int64_t{std::random_device()()} + 1;
    log::info(fmt::format("Sampling with -seed {}", options.search.seed));
  }
  TranslationJob(std::move(model), job, options, identity).run();
}

}  // namespace onmt
