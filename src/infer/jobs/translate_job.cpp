// The work of `onmt translate`.
#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <random>

#include "infer/jobs/line_output.h"
#include "infer/jobs/pairs.h"
#include "infer/jobs/reports.h"
#include "infer/markup/document_input.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/stopwatch.h"
#include "onmt/base/whole_output.h"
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
  std::vector<MarkedText> marked;  // of each line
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
                                 const TranslationOrder& order, DocumentOptions documents) {
  OptionTable table;
  TranslateOptions options = order.options;
  options.declare(table);
  documents.input_format = documents.format_of(job);
  documents.declare(table);
  OptionValues values = table.values();
  if (order.glossary) {
    std::string terms;
    for (const Term& term : order.glossary->terms()) {
      terms += fmt::format("{}\t{}\n", term.source, fmt::join(term.targets, "\t"));
    }
    values["glossary"] = {fmt::format("{:016x}", stable_hash(terms))};
  }
  if (job.resume == ResumeOutput::kAuto && is_file(options.phrase_table)) {
    values["phrase_table"] = {fmt::format("{:016x}", stable_hash(read_file(options.phrase_table)))};
  }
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
  TranslationJob(InferenceModel model, const JobOptions& job, const TranslationOrder& order)
      : job_(job),
        order_(order),
        options_(order.options),
        scores_gold_(!job.tgt.empty() && !options_.tgt_file_prefix),
        gold_limit_(input_limit(model, job, kDefaultScoringLimit)),
        translator_(std::move(model), job, options_) {}

  void translate_lines(LineBlocks& blocks, const JobIdentity& identity, bool as_markup) {
    LineOutput output(job_, options_.search.n_best, identity);
    const Stopwatch watch;
    JobLog job_log(blocks);
    output.fill(blocks, translator_.engines(), [&](const Part& part) {
      std::vector<SourceLine> sources;
      for (std::size_t i = 0; i < part.sources.size(); ++i) {
        const bool has_prefix = options_.tgt_file_prefix && !part.targets.empty();
        sources.push_back(
            {part.sources[i], has_prefix ? part.targets[i] : "", part.first_line + i});
        if (as_markup) sources.back().marked = read_markup(part.sources[i]);
      }
      return [&, report = translate(part, sources)] {
        take(report, job_log, [&] { output.write(part, report.output); });
      };
    });
    job_log.finish();
    log_totals(watch.seconds());
  }

  // Half a document is of no use, so an earlier output stays until the new one is whole.
  void translate_document(const Document& document) {
    refuse_to_overwrite_input(job_);
    if (is_file(job_.output) && access(job_.output.c_str(), W_OK) != 0) {
      throw UserError(fmt::format("cannot write -output {}: {}", job_.output, system_reason()));
    }
    WholeOutput output(job_.output);
    const Stopwatch watch;
    PassageBlocks blocks(document);
    JobLog job_log(blocks);
    const std::vector<SourceLine> sources = source_lines(document);
    std::vector<MarkedText> translations;
    stream_parts(blocks, plan_stream(translator_.engines()), [&](const Part& part) {
      const auto own = std::span(sources).subspan(part.first_line - 1, part.sources.size());
      return [&, report = translate(part, own)] {
        take(report, job_log,
             [&] { std::ranges::copy(report.marked, std::back_inserter(translations)); });
      };
    });
    job_log.finish();
    output.write(document.write(translations));
    output.finish();
    ResumeRecord::discard(job_.output);
    log::info(fmt::format("Passages filled in: {}", translations.size()));
    log_totals(watch.seconds());
  }

 private:
  void take(const PartReport& report, JobLog& job_log, const std::function<void()>& write) {
    for (const std::string& entry : report.log_entries) log::info(entry);
    job_log.report(report.notes, write);
    totals_.add(report.totals);
  }

  PartReport translate(const Part& part, std::span<const SourceLine> sources) {
    std::vector<Translation> lines = translator_.translate(sources, order_, engine_for(part));

    PartReport report;
    if (part.first_line == 1 && !sources.empty() && sources[0].marked.empty() &&
        looks_like_document(sources[0].text)) {
      report.notes.warn(Side::kSource, 1,
                        "it starts a document, but the input is read as plain text, syntax and "
                        "all; name its format with -input_format");
    }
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
      report.marked.push_back(std::move(lines[i].alternatives.front().marked));
    }
    return report;
  }

  void describe(const ReportedLine& line, PartReport& report) const {
    const Translation& translation = line.translation;
    for (const auto* warnings : {&translation.warnings, &translation.misses}) {
      for (const std::string& warning : *warnings)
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
      log::info(
          order_.protection.empty()
              ? fmt::format("Lines copied for having no letter or digit: {}; see -copy_wordless",
                            totals_.copied_lines)
              : fmt::format("Lines copied for having nothing to translate: {}",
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

  const JobOptions& job_;
  const TranslationOrder& order_;
  const TranslateOptions& options_;
  bool scores_gold_;
  int gold_limit_;
  Translator translator_;
  TranslationTotals totals_;
};

}  // namespace

void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options) {
  run_translate(std::move(model), job, std::move(options), {InputFormat::kText});
}

void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options,
                   const DocumentOptions& documents) {
  options.validate(job);
  const std::unique_ptr<Document> document = open_document(job, options, documents, model.codec);
  model.codec.require_languages();
  if (options.tgt_file_prefix && job.tgt.empty() && model.codec.encode_target_prefix("").empty()) {
    throw UserError("-tgt_file_prefix needs -tgt, or the prefix transform with -tgt_prefix");
  }
  if (options.shortlist && model.shortlist && !model.shortlist->suits(model.codec)) {
    log::warning("The model's shortlist is not used: it was made with other languages or prefixes");
  } else if (options.shortlist && model.shortlist) {
    log::info("Using the model's shortlist; -shortlist false searches the whole vocabulary");
  }
  TranslationOrder order = documents.order(std::move(options), model.codec, document.get());
  const JobIdentity identity = identify_translation(model, job, order, documents);
  if (!identity.repeatable) {
    order.options.search.seed = std::int64_t{std::random_device()()} + 1;
    log::info(fmt::format("Sampling with -seed {}", order.options.search.seed));
  }
  if (document) return TranslationJob(std::move(model), job, order).translate_document(*document);
  LineBlocks blocks(job, BadLines::kRepairEncoding);
  TranslationJob(std::move(model), job, order)
      .translate_lines(blocks, identity, documents.format_of(job) == InputFormat::kMarkup);
}

}  // namespace onmt
