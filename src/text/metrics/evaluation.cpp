// Scores files of translations against references, and compares systems.
#include "onmt/text/evaluation.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"
#include "text/metrics/bootstrap.h"

namespace onmt {
namespace {

// Enough references to tell their script.
constexpr std::size_t kReferencesToInspect = 10'000;

// The systems' files and then the references, read a line of each at a time.
class ParallelFiles {
 public:
  ParallelFiles(const Words& systems, const Words& references) {
    for (const Words* paths : {&systems, &references}) {
      for (const std::string& path : *paths) files_.emplace_back(path);
    }
    row_.resize(files_.size());
  }

  // False at the end.
  bool next() {
    const bool after_blank = lines_ == 0 || std::ranges::any_of(row_, is_blank);
    std::size_t ended = 0;
    for (std::size_t index = 0; index < files_.size(); ++index) {
      if (!files_[index].next(row_[index])) {
        row_[index] = {};
        ++ended;
      } else {
        warn_of_damage(files_[index], row_[index]);
      }
    }
    if (ended > 0 && ended < files_.size()) finish_unequal(after_blank);
    if (ended == 0) ++lines_;
    return ended == 0;
  }

  std::span<const std::string_view> row() const { return row_; }
  std::uint64_t lines() const { return lines_; }
  const std::string& name(std::size_t index) const { return files_[index].name(); }

 private:
  void warn_of_damage(const LineReader& file, std::string_view line) {
    if (!file.flaw().empty()) log::warning(file.flaw());
    if (!line.starts_with(kUtf8ByteOrderMark) || std::exchange(named_mark_, true)) return;
    log::warning(fmt::format(
        "{}: line {} starts with a byte-order mark (U+FEFF), as joined files do; it counts as "
        "text, as in sacreBLEU, so delete it",
        file.name(), file.line_number()));
  }

  // Editors leave blank lines at the end of a file. They cannot hide a missing line, unless the
  // last full row has a blank too.
  void finish_unequal(bool after_blank) {
    bool is_harmless = !after_blank && std::ranges::all_of(row_, is_blank);
    Words counts;
    for (LineReader& file : files_) {
      for (std::string_view line; file.next(line);) is_harmless &= is_blank(line);
      counts.push_back(fmt::format("{} has {}", file.name(), file.line_number()));
    }
    if (!is_harmless) {
      throw UserError(fmt::format("-hyp and -ref must have the same number of lines: {}",
                                  fmt::join(counts, ", ")));
    }
    log::warning(fmt::format("the line counts differ ({}); the blank lines at the end are ignored",
                             fmt::join(counts, ", ")));
  }

  std::vector<LineReader> files_;
  std::vector<std::string_view> row_;
  std::uint64_t lines_ = 0;
  bool named_mark_ = false;
};

bool wants_metric(const EvaluationOptions& options, const char* key) {
  return std::ranges::count(options.metrics, key) > 0;
}

// Notices text whose scores would mislead.
class TextInspection {
 public:
  explicit TextInspection(std::size_t systems) : systems_(systems) {}

  void add(const ParallelFiles& files) {
    const std::string_view reference = files.row()[systems_.size()];
    if (references_.size() < kReferencesToInspect) references_.emplace_back(reference);
    if (reference_not_nfc_ == 0 && !is_nfc(reference)) reference_not_nfc_ = files.lines();
    for (std::size_t index = 0; index < systems_.size(); ++index) {
      const std::string_view line = files.row()[index];
      Seen& seen = systems_[index];
      if (line.ends_with(" .")) ++seen.tokenised_lines;
      if (seen.not_nfc == 0 && !is_nfc(line)) seen.not_nfc = files.lines();
      seen.differs_from_first |= line != files.row().front();
    }
  }

  void warn(const ParallelFiles& files, const EvaluationOptions& options) const {
    const auto is_tokenised = [&](const Seen& seen) {
      return 2 * seen.tokenised_lines > files.lines();
    };
    if (options.tokenizer != BleuTokenizer::kNone && std::ranges::any_of(systems_, is_tokenised)) {
      log::warning(
          "most translations end in ' .'; scores of tokenised text cannot be compared with "
          "published ones");
    }
    warn_of_script(options);
    for (std::size_t index = 0; index < systems_.size(); ++index) {
      const Seen& seen = systems_[index];
      if (index > 0 && !seen.differs_from_first) {
        log::warning(fmt::format("{} has the same lines as {}, so its p-values mean nothing",
                                 files.name(index), files.name(0)));
      }
      if ((seen.not_nfc == 0) == (reference_not_nfc_ == 0)) continue;
      const bool is_system = seen.not_nfc != 0;
      log::warning(fmt::format(
          "{} line {} is not in Unicode's form NFC, but all of {} is; letters that are composed "
          "differently do not match, so normalise both, as `uconv -x nfc` does",
          files.name(is_system ? index : systems_.size()), seen.not_nfc + reference_not_nfc_,
          files.name(is_system ? systems_.size() : index)));
    }
  }

 private:
  struct Seen {
    std::uint64_t tokenised_lines = 0;
    std::uint64_t not_nfc = 0;  // the first such line, or 0
    bool differs_from_first = false;
  };

  void warn_of_script(const EvaluationOptions& options) const {
    const std::string unfit = bleu_tokenizer_warning(options.tokenizer, references_);
    if (wants_metric(options, "bleu") && !unfit.empty()) log::warning("-tokenize: " + unfit);
    const BleuTokenizer fitting = fitting_bleu_tokenizer(references_);
    if (fitting == BleuTokenizer::k13a) return;
    const bool is_chinese = fitting == BleuTokenizer::kZh;
    const auto warn_of_words = [](const char* metric, const char* cure) {
      log::warning(fmt::format(
          "{} counts words, and the references have no spaces between theirs; {}", metric, cure));
    };
    if (wants_metric(options, "chrf++")) warn_of_words("chrF++", "chrf measures them better");
    if (wants_metric(options, "ter") &&
        !(is_chinese && options.ter_tokenizer == TerTokenizer::kAsian)) {
      warn_of_words("TER", is_chinese ? "add -ter_tokenize asian" : "split them into words first");
    }
  }

  std::vector<Seen> systems_;
  Words references_;
  std::uint64_t reference_not_nfc_ = 0;
};

// One metric on one system.
struct Scorer {
  std::unique_ptr<Metric> metric;
  std::vector<Metric::Counts> sentences;  // only if they are needed
  std::vector<double> resampled;
};

std::unique_ptr<Metric> make_metric(const std::string& key, const EvaluationOptions& options) {
  if (key == "bleu") return std::make_unique<Bleu>(options.tokenizer, options.lowercase);
  if (key == "ter")
    return std::make_unique<Ter>(options.ter_tokenizer, !options.ter_case_sensitive);
  if (key != "chrf" && key != "chrf++") throw UserError("-metrics has no metric '" + key + "'");
  return std::make_unique<Chrf>(options.lowercase, key == "chrf" ? 0 : 2);
}

// `baseline` is the first system's scorer, which has been summarised unless it is `scorer`.
MetricResult summarise(Scorer& scorer, const Scorer& baseline, const EvaluationOptions& options) {
  const Metric& metric = *scorer.metric;
  MetricResult result{{}, metric.name(), metric.details(), metric.signature(), metric.score()};
  if (options.sentence_level) {
    for (const Metric::Counts& counts : scorer.sentences) {
      result.sentences.push_back(metric.sentence_score_of(counts));
    }
  }
  if (!options.confidence) return result;
  scorer.resampled = resampled_scores(metric, scorer.sentences, options.resamples, options.seed);
  result.signature =
      metric.signature(fmt::format("bs:{}|seed:{}", options.resamples, options.seed));
  result.mean = mean_of(scorer.resampled);
  result.interval = half_interval(scorer.resampled);
  if (&scorer != &baseline) {
    result.p_value = paired_p_value(baseline.resampled, scorer.resampled,
                                    result.score - baseline.metric->score());
  }
  return result;
}

EvaluationOptions completed(EvaluationOptions options) {
  if (options.systems.empty()) options.systems = {options.hypotheses};
  options.confidence |= options.systems.size() > 1;
  if (options.references.empty()) throw UserError("-ref is required: the reference translations");
  if (std::ranges::count(options.references, "-") + std::ranges::count(options.systems, "-") > 1) {
    throw UserError("only one of -hyp and -ref can be stdin");
  }
  if (options.metrics.empty()) throw UserError("-metrics names no metric");
  for (const std::string& key : options.metrics) {
    if (std::ranges::count(options.metrics, key) > 1) {
      throw UserError("-metrics names " + key + " twice");
    }
  }
  return options;
}

}  // namespace

void EvaluationOptions::declare(OptionTable& table) {
  table.group("Evaluation");
  table
      .add("hyp", &systems,
           "Translations, one per line, not tokenised; stdin by default, or as -. Of several "
           "files, each is compared with the first")
      .keep_commas()
      .reads();
  table.add("ref", &references, "One or more files of reference translations")
      .keep_commas()
      .reads();
  table.add("metrics", &metrics, "The scores to compute")
      .choices({"bleu", "chrf", "chrf++", "ter"});
  table.add_enum("tokenize", &tokenizer, {kBleuTokenizerNames.begin(), kBleuTokenizerNames.end()},
                 "sacreBLEU's tokeniser for BLEU; use zh for Chinese, and char for other "
                 "languages written without spaces");
  table.add("lowercase", &lowercase, "Ignore case in BLEU and chrF");
  table.add_enum("ter_tokenize", &ter_tokenizer, {"spaces", "normalized", "asian"},
                 "TER's words: split at spaces, also at punctuation, or also around Chinese "
                 "characters");
  table.add("ter_case_sensitive", &ter_case_sensitive, "Tell capitals from small letters in TER");
  table.add("confidence", &confidence, "Give 95% confidence intervals for a single system too");
  table.add("resamples", &resamples, "Test sets drawn for intervals and paired tests")
      .range(40, 1'000'000);
  table.add("seed", &seed, "Seed of those draws; sacreBLEU's SACREBLEU_SEED").range(0);
  table.add("sentence_level", &sentence_level,
            "Print each line's scores instead, a column for each metric of each system");

  const auto lacks = [this](const char* metric) {
    return std::ranges::count(metrics, metric) == 0;
  };
  table.at("tokenize").idle_if([lacks] { return lacks("bleu"); }, "unless -metrics lists bleu");
  for (const char* name : {"ter_tokenize", "ter_case_sensitive"}) {
    table.at(name).idle_if([lacks] { return lacks("ter"); }, "unless -metrics lists ter");
  }
  for (const char* name : {"resamples", "seed"}) {
    table.at(name).idle_if([this] { return !confidence && systems.size() < 2; },
                           "without -confidence or several -hyp files");
  }
}

Evaluation evaluate_files(const EvaluationOptions& given) {
  const EvaluationOptions options = completed(given);
  ParallelFiles files(options.systems, options.references);
  std::vector<std::vector<Scorer>> systems(options.systems.size());
  for (std::vector<Scorer>& scorers : systems) {
    for (const std::string& key : options.metrics) scorers.push_back({make_metric(key, options)});
  }
  TextInspection inspection(systems.size());
  while (files.next()) {
    inspection.add(files);
    for (std::size_t system = 0; system < systems.size(); ++system) {
      for (Scorer& scorer : systems[system]) {
        Metric::Counts counts =
            scorer.metric->add(files.row()[system], files.row().subspan(systems.size()));
        if (options.confidence || options.sentence_level) {
          scorer.sentences.push_back(std::move(counts));
        }
      }
    }
  }
  if (files.lines() == 0) throw UserError(files.name(0) + " has no lines to evaluate");
  inspection.warn(files, options);

  Evaluation result{Bleu(options.tokenizer, options.lowercase), Chrf(options.lowercase),
                    files.lines()};
  for (std::vector<Scorer>& scorers : systems) {
    result.systems.push_back({files.name(result.systems.size())});
    for (std::size_t index = 0; index < scorers.size(); ++index) {
      result.systems.back()
          .metrics.emplace_back(summarise(scorers[index], systems.front()[index], options))
          .key = options.metrics[index];
    }
  }
  for (std::size_t index = 0; index < options.metrics.size(); ++index) {
    const Metric& metric = *systems.front()[index].metric;
    if (options.metrics[index] == "bleu") result.bleu = dynamic_cast<const Bleu&>(metric);
    if (options.metrics[index] == "chrf") result.chrf = dynamic_cast<const Chrf&>(metric);
  }
  return result;
}

}  // namespace onmt
