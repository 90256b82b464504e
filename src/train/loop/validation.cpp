// Scores the validation sets.
#include "train/loop/validation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "onmt/base/stopwatch.h"
#include "onmt/infer/engine.h"
#include "onmt/text/metrics.h"

namespace onmt {
namespace {

class SetValidator {
 public:
  SetValidator(const TrainSetup& setup, TrainStep& train_step, Communicator& communicator,
               const ValidationSet& set)
      : setup_(setup), train_step_(train_step), communicator_(communicator), set_(set) {}

  ValidationResult run(const Weights& weights, const BatchSize& limit) {
    ValidationResult result{set_.name};
    score(weights, limit, result);
    const bool all_pairs = wants("BLEU") || wants("chrF");
    const std::vector<std::size_t> shown = spread(setup_.options.run.valid_samples);
    const std::vector<std::string> lines =
        translate(weights, all_pairs ? spread(set_.pairs.size()) : shown);
    for (std::size_t i = 0; i < shown.size(); ++i) {
      const RawPair& text = set_.pairs[shown[i]].text;
      result.samples.push_back({text.source, text.target, lines[all_pairs ? shown[i] : i]});
    }
    if (wants("BLEU")) {
      const auto bleu = measure<Bleu>(lines);
      result.scores["BLEU"] = bleu.score();
      result.bleu_signature = bleu.signature();
    }
    if (wants("chrF")) result.scores["chrF"] = measure<Chrf>(lines).score();
    return result;
  }

 private:
  bool wants(const std::string& metric) const {
    const RunOptions& run = setup_.options.run;
    return std::ranges::count(run.valid_metrics, metric) > 0 ||
           std::ranges::count(run.early_stopping_criteria, metric) > 0;
  }

  // Up to `count` pairs' indices, evenly spaced.
  std::vector<std::size_t> spread(std::size_t count) const {
    std::vector<std::size_t> indices(std::min(count, set_.pairs.size()));
    for (std::size_t i = 0; i < indices.size(); ++i) {
      indices[i] = i * set_.pairs.size() / indices.size();
    }
    return indices;
  }

  template <typename Item>
  std::vector<Item> my_share(const std::vector<Item>& all) const {
    std::vector<Item> mine;
    for (std::size_t i = communicator_.rank(); i < all.size(); i += communicator_.size()) {
      mine.push_back(all[i]);
    }
    return mine;
  }

  void score(const Weights& weights, const BatchSize& limit, ValidationResult& result) {
    const Stopwatch watch;
    LossTotals mine;
    communicator_.while_busy([&] {
      mine = train_step_.score(weights, my_share(set_.batches(setup_.options.data.batch, limit)));
    });
    std::array<double, 3> sums = {mine.loss, mine.correct, mine.tokens};
    communicator_.sum(sums);
    const auto [loss, correct, tokens] = sums;
    // Batches whose loss was not finite are missing from the sums.
    const auto expected = static_cast<double>(set_.total.target_tokens);
    result.xent = tokens == expected ? loss / tokens : std::numeric_limits<double>::infinity();
    result.target_tokens_per_second = expected / watch.seconds();
    result.scores = {{"ppl", perplexity(result.xent)}, {"accuracy", 100 * correct / expected}};
  }

  // Greedy, with the search that `translate` uses; each line ends in LF.
  std::string translate_here(const Weights& weights, const std::vector<std::size_t>& indices) {
    if (indices.empty()) return {};
    std::vector<Request> requests;
    for (const std::size_t index : indices) requests.push_back({set_.pairs[index].source});
    Engine engine(train_step_.backend(), train_step_.arena(), {{&setup_.model.value(), weights}},
                  set_.codec);
    const SearchOptions search{.beam_size = 1,
                               .max_length = setup_.options.data.batch.max_train_length,
                               .max_length_ratio = kSafeLengthRatio};
    std::string lines;
    for (const Hypotheses& found : engine.translate(requests, search)) {
      lines += set_.codec.decode(found.front().ids) + '\n';
    }
    return lines;
  }

  std::vector<std::string> translate(const Weights& weights,
                                     const std::vector<std::size_t>& indices) {
    std::string mine;
    communicator_.while_busy([&] { mine = translate_here(weights, my_share(indices)); });
    const std::vector<std::string> shares = communicator_.all_gather(mine);
    std::vector<std::size_t> read(shares.size());
    std::vector<std::string> lines;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const std::size_t rank = i % shares.size();
      const std::size_t end = shares[rank].find('\n', read[rank]);
      lines.push_back(shares[rank].substr(read[rank], end - read[rank]));
      read[rank] = end + 1;
    }
    return lines;
  }

  template <typename Metric>
  Metric measure(const std::vector<std::string>& lines) const {
    Metric metric;
    for (std::size_t i = 0; i < lines.size(); ++i) metric.add(lines[i], set_.pairs[i].text.target);
    return metric;
  }

  const TrainSetup& setup_;
  TrainStep& train_step_;
  Communicator& communicator_;
  const ValidationSet& set_;
};

}  // namespace

double perplexity(double xent) {
  return std::exp(std::min(xent, 100.0));
}

std::vector<ValidationResult> validate(const TrainSetup& setup, TrainStep& train_step,
                                       Communicator& communicator, const BatchSize& limit) {
  std::vector<ValidationResult> results;
  train_step.parameters().with_final_weights([&](const Weights& weights) {
    for (const ValidationSet& set : setup.validation) {
      results.push_back(SetValidator(setup, train_step, communicator, set).run(weights, limit));
    }
  });
  return results;
}

}  // namespace onmt
