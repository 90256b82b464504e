// Prints a survey of the corpora as text or JSON.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/loader/corpus_encoder.h"
#include "onmt/data/survey.h"

namespace onmt {
namespace {

using OrderedJson = nlohmann::ordered_json;

double unknown_rate(const CorpusSurvey& corpus, Side side) {
  return static_cast<double>(corpus.unknown_tokens[side]) /
         static_cast<double>(std::max<std::int64_t>(1, corpus.tokens[side]));
}

bool is_overlap(const Finding& finding) {
  return finding.what.ends_with("in training");
}

std::string findings_text(const char* title, const std::vector<Finding>& findings) {
  if (findings.empty()) return fmt::format("  {}: none\n", title);
  std::string text = fmt::format("  {}:\n", title);
  for (const Finding& finding : findings) {
    text += fmt::format("  {:9}  {} ({})\n", finding.count, finding.what, finding.first);
  }
  return text;
}

OrderedJson findings_json(const std::vector<Finding>& findings) {
  OrderedJson list = OrderedJson::array();
  for (const Finding& finding : findings) {
    list.push_back({{"what", finding.what}, {"count", finding.count}, {"first", finding.first}});
  }
  return list;
}

}  // namespace

std::string Survey::text() const {
  constexpr double kMegabyte = 1e6;
  std::string text;
  for (const CorpusSurvey& corpus : corpora) {
    text += fmt::format("{} '{}': {} pairs\n",
                        corpus.is_validation ? "Validation set" : "Training corpus", corpus.name,
                        corpus.pairs);
    text +=
        findings_text("damaged lines", corpus.damage) + findings_text("repeats", corpus.repeats);
    if (corpus.is_validation && std::ranges::any_of(corpus.repeats, is_overlap)) {
      text += "  -drop_valid_overlap keeps such lines out of training\n";
    }
    if (corpus.tokenised_pairs < corpus.pairs) {
      text += fmt::format("  in a random sample of {} pairs:\n", corpus.tokenised_pairs);
    }
    text += findings_text("dropped pairs", corpus.drops);
    for (const Side side : kSides) {
      text +=
          fmt::format("  {}: {} tokens, {:.3f}% unknown, longest sentence {}\n", side_name(side),
                      corpus.tokens[side], 100 * unknown_rate(corpus, side), corpus.longest[side]);
      if (100 * unknown_rate(corpus, side) <= kAlarmingUnknownPercent) continue;
      text += "    that is many; check that the vocabulary was made with the same -transforms\n";
    }
  }
  text += fmt::format("Loader: about {:.0f} MB of memory, and {:.0f} MB of disk for its cache\n",
                      static_cast<double>(loader_bytes) / kMegabyte,
                      static_cast<double>(cache_bytes) / kMegabyte);
  return text;
}

std::string Survey::json() const {
  OrderedJson list = OrderedJson::array();
  for (const CorpusSurvey& corpus : corpora) {
    OrderedJson entry = {{"name", corpus.name},
                         {"validation", corpus.is_validation},
                         {"pairs", corpus.pairs},
                         {"damage", findings_json(corpus.damage)},
                         {"repeats", findings_json(corpus.repeats)},
                         {"tokenised_pairs", corpus.tokenised_pairs},
                         {"drops", findings_json(corpus.drops)}};
    for (const Side side : kSides) {
      entry[side_name(side)] = {{"tokens", corpus.tokens[side]},
                                {"unknown_rate", unknown_rate(corpus, side)},
                                {"longest", corpus.longest[side]}};
    }
    list.push_back(std::move(entry));
  }
  const OrderedJson survey = {{"corpora", list},
                              {"cache_bytes", cache_bytes},
                              {"loader_bytes", loader_bytes},
                              {"errors", errors}};
  // A path need not be UTF-8.
  return survey.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

}  // namespace onmt
