// Scores the validation sets.
#include "train/loop/validation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "onmt/base/log.h"
#include "onmt/base/stopwatch.h"
#include "onmt/infer/engine.h"
#include "onmt/text/metrics.h"

namespace onmt {
namespace {

// What a token costs, as a multiple of training on it.
constexpr double kScoringCost = 0.4;
constexpr double kTranslatingCost = 1.6;

// One rank's part of a validation, after which a job may pause. It should take a few seconds at
// most.
struct PartSize {
  std::size_t batches_scored;
  std::size_t sentences_translated;
};
constexpr PartSize kCpuPart{8, 128};
constexpr PartSize kGpuPart{64, 2048};

bool translates_all(const RunOptions& run) {
  return wants_metric(run, "BLEU") || wants_metric(run, "chrF");
}

Words references_of(const ValidationSet& set) {
  Words references;
  for (const ValidationPair& pair : set.pairs) references.push_back(pair.text.target);
  return references;
}

BleuTokenizer bleu_tokenizer_for(const RunOptions& run, const ValidationSet& set) {
  const auto named = std::ranges::find(kBleuTokenizerNames, run.valid_bleu_tokenizer);
  if (named == kBleuTokenizerNames.end()) return fitting_bleu_tokenizer(references_of(set));
  return static_cast<BleuTokenizer>(named - kBleuTokenizerNames.begin());
}

// Up to `count` of `size` indices, evenly spaced.
std::vector<std::size_t> spread(std::size_t count, std::size_t size) {
  std::vector<std::size_t> indices(std::min(count, size));
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = i * size / indices.size();
  return indices;
}

template <typename Metric>
Metric measured(Metric metric, const ValidationSet& set, const Words& lines) {
  for (std::size_t i = 0; i < lines.size(); ++i) metric.add(lines[i], set.pairs[i].text.target);
  return metric;
}

class Validator {
 public:
  Validator(const TrainSetup& setup, TrainStep& train_step, Communicator& communicator,
            const Weights& weights, const AbandonValidation& abandon)
      : setup_(setup),
        run_(setup.options.run),
        train_step_(train_step),
        communicator_(communicator),
        weights_(weights),
        abandon_(abandon),
        part_(train_step.backend().info().is_asynchronous() ? kGpuPart : kCpuPart),
        whole_cost_(validation_cost(setup)) {}

  std::optional<ValidationResults> run(const BatchSize& limit) {
    ValidationResults results;
    for (const ValidationSet& set : setup_.validation) {
      ValidationResult& result = results.emplace_back(ValidationResult{set.name});
      score(set, limit, result);
      judge_translations(set, result);
      if (abandoned_) return std::nullopt;
    }
    return results;
  }

 private:
  // Gives `work` all items, about `each` per rank at a time, unless the validation is abandoned.
  template <typename Item, typename Work>
  void in_parts(const std::vector<Item>& items, std::size_t each, double cost, const Work& work) {
    const std::size_t size = each * communicator_.size();
    for (std::size_t first = 0; first < items.size() && !abandoned_; first += size) {
      abandoned_ = cost_done_ > 0 &&
                   communicator_.any(abandon_(watch_.seconds() * whole_cost_ / cost_done_));
      if (abandoned_) return;
      const std::span part(&items[first], std::min(size, items.size() - first));
      work(part);
      cost_done_ += cost * static_cast<double>(part.size()) / static_cast<double>(items.size());
    }
  }

  template <typename Item>
  std::vector<Item> my_share(std::span<const Item> all) const {
    std::vector<Item> mine;
    for (std::size_t i = communicator_.rank(); i < all.size(); i += communicator_.size()) {
      mine.push_back(all[i]);
    }
    return mine;
  }

  void score(const ValidationSet& set, const BatchSize& limit, ValidationResult& result) {
    const Stopwatch watch;
    const auto expected = static_cast<double>(set.total.target_tokens);
    std::array<double, 3> sums{};
    in_parts(set.batches(setup_.options.data.batch, limit), part_.batches_scored,
             kScoringCost * expected, [&](std::span<const MicroBatch> part) {
               communicator_.while_busy([&] {
                 const LossTotals mine = train_step_.score(weights_, my_share(part));
                 sums = {sums[0] + mine.loss, sums[1] + mine.correct, sums[2] + mine.tokens};
               });
             });
    communicator_.sum(sums);
    const auto [loss, correct, tokens] = sums;
    // Batches whose loss was not finite are missing from the sums.
    const bool finite = tokens == expected && std::isfinite(loss);
    result.xent = finite ? loss / tokens : std::numeric_limits<double>::infinity();
    result.target_tokens_per_second = expected / watch.seconds();
    result.scores = {{"ppl", perplexity(result.xent)}, {"accuracy", 100 * correct / expected}};
  }

  void judge_translations(const ValidationSet& set, ValidationResult& result) {
    const std::size_t size = set.pairs.size();
    const std::vector<std::size_t> shown = spread(run_.valid_samples, size);
    // A model with no finite loss has nothing to say, and scores 0.
    const bool all = translates_all(run_);
    const Words lines =
        std::isfinite(result.xent) ? translate(set, all ? spread(size, size) : shown) : Words(size);
    for (const std::size_t index : shown) {
      const RawPair& text = set.pairs[index].text;
      result.samples.push_back({text.source, text.target, lines[index]});
    }
    if (abandoned_) return;
    if (wants_metric(run_, "BLEU")) {
      const Bleu bleu = measured(Bleu(bleu_tokenizer_for(run_, set)), set, lines);
      result.scores["BLEU"] = bleu.score();
      result.bleu_signature = bleu.signature();
    }
    if (wants_metric(run_, "chrF")) result.scores["chrF"] = measured(Chrf(), set, lines).score();
  }

  // A line for each pair of the set; only those of `indices` are filled in.
  Words translate(const ValidationSet& set, std::vector<std::size_t> indices) {
    std::ranges::stable_sort(indices, {},
                             [&](std::size_t i) { return set.pairs[i].source.size(); });
    const double tokens = translates_all(run_) ? static_cast<double>(set.total.target_tokens) : 0;
    Words lines(set.pairs.size());
    in_parts(indices, part_.sentences_translated, kTranslatingCost * tokens,
             [&](std::span<const std::size_t> part) {
               std::string mine;
               communicator_.while_busy([&] { mine = translate_here(set, my_share(part)); });
               const Words shares = communicator_.all_gather(mine);
               std::vector<std::size_t> read(shares.size());
               for (std::size_t i = 0; i < part.size(); ++i) {
                 const std::size_t rank = i % shares.size();
                 const std::size_t end = shares[rank].find('\n', read[rank]);
                 lines[part[i]] = shares[rank].substr(read[rank], end - read[rank]);
                 read[rank] = end + 1;
               }
             });
    return lines;
  }

  // Greedy, with the search that `translate` uses; each line ends in LF.
  std::string translate_here(const ValidationSet& set, const std::vector<std::size_t>& indices) {
    if (indices.empty()) return {};
    std::vector<Request> requests;
    for (const std::size_t index : indices) requests.push_back({set.pairs[index].source});
    Engine engine(train_step_.backend(), train_step_.arena(), {{&setup_.model.value(), weights_}},
                  set.codec);
    const SearchOptions search{.beam_size = 1,
                               .max_length = setup_.options.data.batch.max_train_length,
                               .max_length_ratio = kSafeLengthRatio};
    std::string lines;
    for (const SearchOutcome& found : engine.translate_each(requests, search)) {
      lines += (found.failure.empty() ? set.codec.decode(found.hypotheses[0].ids) : "") + '\n';
    }
    return lines;
  }

  const TrainSetup& setup_;
  const RunOptions& run_;
  TrainStep& train_step_;
  Communicator& communicator_;
  const Weights& weights_;
  const AbandonValidation& abandon_;
  const PartSize part_;
  const double whole_cost_;
  double cost_done_ = 0;
  bool abandoned_ = false;
  Stopwatch watch_;
};

}  // namespace

bool wants_metric(const RunOptions& run, const std::string& metric) {
  return std::ranges::count(run.valid_metrics, metric) > 0 ||
         std::ranges::count(run.early_stopping_criteria, metric) > 0;
}

double perplexity(double xent) {
  return std::exp(std::min(xent, 100.0));
}

double validation_cost(const TrainSetup& setup) {
  std::int64_t tokens = 0;
  for (const ValidationSet& set : setup.validation) tokens += set.total.target_tokens;
  return static_cast<double>(tokens) *
         (kScoringCost + (translates_all(setup.options.run) ? kTranslatingCost : 0));
}

void check_bleu_tokenizer(const TrainSetup& setup) {
  const RunOptions& run = setup.options.run;
  if (!wants_metric(run, "BLEU") || run.valid_bleu_tokenizer == "auto") return;
  for (const ValidationSet& set : setup.validation) {
    const std::string fault =
        bleu_tokenizer_warning(bleu_tokenizer_for(run, set), references_of(set));
    if (fault.empty()) continue;
    log::warning(fmt::format("Validation set {}: {}. -valid_bleu_tokenizer auto chooses it",
                             set.name, fault));
  }
}

std::optional<ValidationResults> validate(const TrainSetup& setup, TrainStep& train_step,
                                          Communicator& communicator, const BatchSize& limit,
                                          const AbandonValidation& abandon) {
  std::optional<ValidationResults> results;
  train_step.parameters().with_final_weights([&](const Weights& weights) {
    results = Validator(setup, train_step, communicator, weights, abandon).run(limit);
  });
  return results;
}

}  // namespace onmt
