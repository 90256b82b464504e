// Judges validation scores, and stops a run that no longer improves.
#include "train/loop/early_stopping.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "onmt/base/error.h"

namespace onmt {
namespace {

bool beats(const Scores& one, const Scores& other, const std::string& criterion) {
  const double mine = score_or_worst(one, criterion);
  const double theirs = score_or_worst(other, criterion);
  return criterion == "ppl" ? mine < theirs : mine > theirs;
}

}  // namespace

double score_or_worst(const Scores& scores, const std::string& criterion) {
  const auto found = scores.find(criterion);
  if (found != scores.end() && std::isfinite(found->second)) return found->second;
  return std::numeric_limits<double>::infinity() * (criterion == "ppl" ? 1 : -1);
}

std::vector<std::size_t> deciding_sets(const RunOptions& options, const Words& names) {
  if (names.empty()) return {};
  const Words& chosen = options.early_stopping_sets;
  for (const std::string& name : chosen) {
    if (name == "all" || std::ranges::count(names, name) > 0) continue;
    throw UserError(
        fmt::format("-early_stopping_sets: there is no validation set {}; give all, or some of {}",
                    name, fmt::join(names, ", ")));
  }
  std::vector<std::size_t> indices;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const bool named = std::ranges::count(chosen, names[i]) + std::ranges::count(chosen, "all") > 0;
    if (named || (chosen.empty() && i == 0)) indices.push_back(i);
  }
  return indices;
}

Scores mean_scores(const std::vector<Scores>& sets) {
  if (sets.size() == 1) return sets.front();
  Scores mean;
  for (const Scores& scores : sets) {
    for (const auto& [name, value] : scores) {
      mean[name] += (name == "ppl" ? std::log(value) : value) / static_cast<double>(sets.size());
    }
  }
  mean["ppl"] = std::exp(mean["ppl"]);
  return mean;
}

EarlyStopping::EarlyStopping(const RunOptions& options)
    : limit_(options.early_stopping), criteria_(options.early_stopping_criteria) {
  if (criteria_.empty()) criteria_ = {"ppl", "accuracy"};
}

bool EarlyStopping::is_better(const Scores& scores, const Scores& best) const {
  return beats(scores, best, criteria_.front());
}

std::vector<std::string> EarlyStopping::record(const Scores& scores, std::int64_t step,
                                               Patience& patience) const {
  if (limit_ == 0) return {};
  const auto all_beat = [&](const Scores& one, const Scores& other) {
    return std::ranges::all_of(criteria_, [&](const auto& c) { return beats(one, other, c); });
  };
  std::vector<std::string> lines;
  if (all_beat(scores, patience.best)) {
    for (const std::string& criterion : criteria_) {
      lines.push_back(fmt::format("Model is improving {}: {:g} --> {:g}.",
                                  criterion == "accuracy" ? "acc" : criterion,
                                  score_or_worst(patience.best, criterion), scores.at(criterion)));
    }
    patience = {scores, step};
    return lines;
  }
  const bool worse = all_beat(patience.best, scores);
  const int left = limit_ - ++(worse ? patience.worse : patience.stalled);
  lines.push_back(
      fmt::format("{} patience: {}/{}", worse ? "Decreasing" : "Stalled", left, limit_));
  if (exhausted(patience)) {
    lines.push_back(fmt::format("Training finished after {}. Early Stop!",
                                worse ? "not improving" : "stalled validations"));
    lines.push_back(fmt::format("Best model found at step {}", patience.best_step));
  }
  return lines;
}

bool EarlyStopping::exhausted(const Patience& patience) const {
  return limit_ > 0 && std::max(patience.worse, patience.stalled) >= limit_;
}

}  // namespace onmt
