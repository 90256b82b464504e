// Judges validation scores, and stops a run that no longer improves.
#include "train/loop/early_stopping.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace onmt {
namespace {

double score_or_worst(const Scores& scores, const std::string& criterion) {
  const auto found = scores.find(criterion);
  if (found != scores.end() && std::isfinite(found->second)) return found->second;
  return std::numeric_limits<double>::infinity() * (criterion == "ppl" ? 1 : -1);
}

bool beats(const Scores& one, const Scores& other, const std::string& criterion) {
  const double mine = score_or_worst(one, criterion);
  const double theirs = score_or_worst(other, criterion);
  return criterion == "ppl" ? mine < theirs : mine > theirs;
}

}  // namespace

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
