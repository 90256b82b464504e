// The work of `onmt translate`.
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "infer/jobs/line_output.h"
#include "infer/jobs/pairs.h"
#include "infer/translator/rendering.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/stopwatch.h"

namespace onmt {
namespace {

// Beyond this a line is rarely one sentence, and models rarely saw such lengths in training.
constexpr int kDefaultSegmentLimit = 256;
// A line has fewer segments than bytes.
constexpr std::uint64_t kMostSegments = kMaxLineBytes;

struct TranslationTotals {
  std::uint64_t sentences = 0;
  std::uint64_t tokens = 0;
  double score = 0;
  double gold_score = 0;

  void add(const TranslationTotals& other) {
    sentences += other.sentences;
    tokens += other.tokens;
    score += other.score;
    gold_score += other.gold_score;
  }
};

struct PartReport {
  std::string output;
  std::vector<std::string> warnings, log_entries;
  TranslationTotals totals;
};

void log_mean_score(const char* name, double sum, std::uint64_t sentences) {
  const double mean = sum / static_cast<double>(sentences);
  log::info(sentences == 0 ? fmt::format("{} No translations", name)
                           : fmt::format("{0} SCORE: {1:.4f}, {0} PPL: {2:.2f} NB SENTENCES: {3}",
                                         name, mean, std::exp(-mean), sentences));
}

class TranslationJob {
 public:
  TranslationJob(InferenceModel& model, const JobOptions& job, const TranslateOptions& options)
      : codec_(model.codec),
        options_(options),
        scores_gold_(!job.tgt.empty() && !options.tgt_file_prefix),
        segment_limit_(input_limit(model, job, kDefaultSegmentLimit)),
        gold_limit_(input_limit(model, job, kDefaultScoringLimit)),
        segmenter_(codec_, segment_limit_, options.split_sentences, options.split_language),
        renderer_(codec_, options),
        blocks_(job),
        pool_(model, job, positions()),
        output_(job, options.search.n_best) {}

  void run() {
    const Stopwatch watch;
    stream_parts(blocks_, output_.plan(pool_), [this](const Part& part) {
      return [this, report = translate(part), skipped = part.already_written] {
        for (const std::string& entry : report.log_entries) log::info(entry);
        for (const std::string& warning : report.warnings) log::warning(warning);
        output_.write(report.output, skipped);
        totals_.add(report.totals);
      };
    });
    log_mean_score("PRED", totals_.score, totals_.sentences);
    if (scores_gold_) log_mean_score("GOLD", totals_.gold_score, totals_.sentences);
    if (!options_.report_time) return;
    const double seconds = watch.seconds();
    const auto sentences = static_cast<double>(std::max<std::uint64_t>(totals_.sentences, 1));
    log::info(fmt::format("Total translation time (s): {:.1f}", seconds));
    log::info(fmt::format("Average translation time (ms): {:.1f}", 1000 * seconds / sentences));
    log::info(
        fmt::format("Tokens per second: {:.1f}", static_cast<double>(totals_.tokens) / seconds));
  }

 private:
  int positions() const {
    const int prefix = options_.tgt_file_prefix ? segment_limit_ : 0;
    return std::max(
        {segment_limit_, prefix + options_.search.max_length, scores_gold_ ? gold_limit_ + 1 : 0});
  }

  AttentionWanted attention(bool last_layer, bool alignment) const {
    return {last_layer, alignment, options_.alignment_layer, options_.alignment_heads};
  }

  // The line's prefix starts its first segment. The others get only the one that transforms add.
  TokenIds forced_prefix(const Part& part, std::size_t line, std::size_t segment,
                         PartReport& report) const {
    if (!options_.tgt_file_prefix) return {};
    const bool given = segment == 0 && !part.targets.empty();
    TokenIds ids = codec_.encode_target_prefix(given ? part.targets[line] : "");
    if (std::ssize(ids) > segment_limit_) {
      report.warnings.push_back(cut_warning(blocks_.where(Side::kTarget, part.first_line + line),
                                            ids.size(), segment_limit_));
      ids.resize(segment_limit_);
    }
    return ids;
  }

  PartReport translate(const Part& part) {
    PartReport report;
    std::vector<SegmentedLine> lines;
    std::vector<Request> requests;
    for (std::size_t i = 0; i < part.sources.size(); ++i) {
      const SegmentedLine& line = lines.emplace_back(segmenter_.split(part.sources[i]));
      for (std::size_t s = 0; s < line.segments.size(); ++s) {
        requests.push_back({line.segments[s].encoded.ids, forced_prefix(part, i, s, report),
                            (part.first_line + i) * kMostSegments + s});
      }
    }
    std::vector<Request> pairs;
    if (scores_gold_) pairs = encode_pairs(codec_, blocks_, part, gold_limit_, report.warnings);

    std::vector<Hypotheses> hypotheses;
    std::vector<Hypothesis> golds;
    pool_.use(part, [&](Engine& engine) {
      hypotheses = engine.translate(
          requests, options_.search,
          attention(options_.replace_unk || options_.attn_debug, options_.report_align));
      golds = engine.score(pairs, attention(false, options_.gold_align));
    });

    for (std::size_t i = 0, first = 0; i < lines.size(); first += lines[i++].segments.size()) {
      const TranslatedLine line{part.first_line + i, lines[i].segments,
                                std::span(hypotheses).subspan(first, lines[i].segments.size()),
                                scores_gold_ ? &golds[i] : nullptr,
                                scores_gold_ ? pairs[i].source.size() : 0};
      report.output += renderer_.output(line);
      if (i >= part.already_written) describe(line, lines[i].overlong_tokens, report);
    }
    return report;
  }

  void describe(const TranslatedLine& line, std::size_t overlong_tokens, PartReport& report) const {
    const auto warn = [&](const std::string& what) {
      report.warnings.push_back(blocks_.where(Side::kSource, line.number) + ": " + what);
    };
    if (overlong_tokens > 0) {
      warn(
          fmt::format("{} tokens are more than -max_input_length {}, so it is translated in {} "
                      "pieces",
                      overlong_tokens, segment_limit_, line.segments.size()));
    }
    std::string doubt;
    for (std::size_t i = 0; i < line.segments.size(); ++i) {
      if (doubt.empty()) doubt = quality_warning(line.segments[i], line.hypotheses[i].front());
      report.totals.tokens += line.hypotheses[i].front().ids.size();
    }
    if (!doubt.empty()) warn(doubt);
    std::ranges::move(renderer_.log_entries(line), std::back_inserter(report.log_entries));
    if (line.segments.empty()) return;
    report.totals.add({.sentences = 1, .score = Renderer::score(line, 0)});
    if (line.gold != nullptr) report.totals.gold_score += line.gold->score;
  }

  const TextCodec& codec_;
  const TranslateOptions& options_;
  bool scores_gold_;
  int segment_limit_;
  int gold_limit_;
  LineSplitter segmenter_;
  Renderer renderer_;
  LineBlocks blocks_;
  EnginePool pool_;
  LineOutput output_;
  TranslationTotals totals_;
};

}  // namespace

void run_translate(InferenceModel model, const JobOptions& job, TranslateOptions options) {
  options.validate(job);
  if (options.tgt_file_prefix && job.tgt.empty() && model.codec.encode_target_prefix("").empty()) {
    throw UserError("-tgt_file_prefix needs -tgt, or the prefix transform with -tgt_prefix");
  }
  const int layers = model.members.front().config.dec_layers;
  if (options.report_align && options.alignment_layer >= layers) {
    throw UserError(fmt::format("-alignment_layer {}: the decoder's layers are 0 to {}",
                                options.alignment_layer, layers - 1));
  }
  if (options.search.samples() && options.search.seed < 1) {
    options.search.seed = std::int64_t{std::random_device()()} + 1;
    log::info(fmt::format("Sampling with -seed {}", options.search.seed));
  }
  TranslationJob(model, job, options).run();
}

}  // namespace onmt
