// Finds the name that a typo most likely meant.
#include "onmt/base/suggest.h"

#include <algorithm>
#include <numeric>

#include "onmt/base/strings.h"

namespace onmt {
namespace {

constexpr std::size_t kLongestName = 100;
constexpr std::size_t kShortestAbbreviation = 3;
// An abbreviation ranks behind a name that is two slips away.
constexpr int kAbbreviationDistance = 3;
constexpr int kMostSlips = 3;

std::string folded(std::string_view word) {
  return replace_all(ascii_lower(word), "-", "_");
}

// By its beginning, or by whole words of it: "port" is no abbreviation of "report_align".
bool abbreviates(const std::string& typed, const std::string& name) {
  return name.starts_with(typed) || ("_" + name + "_").find("_" + typed + "_") != std::string::npos;
}

}  // namespace

int edit_distance(std::string_view from, std::string_view to) {
  std::vector<int> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<int> above = row;
  std::vector<int> two_above = row;
  for (std::size_t i = 1; i <= from.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = static_cast<int>(i);
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const int replacement = above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, replacement});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

std::optional<std::string> nearest_name(std::string_view word,
                                        const std::vector<std::string>& candidates) {
  if (word.size() > kLongestName) return std::nullopt;
  const std::string typed = folded(word);
  const int tolerated = std::clamp(static_cast<int>(typed.size()) / 4, 1, kMostSlips);
  std::optional<std::string> best;
  int best_distance = 0;
  for (const std::string& candidate : candidates) {
    const std::string name = folded(candidate);
    int distance = edit_distance(typed, name);
    if (typed.size() >= kShortestAbbreviation && abbreviates(typed, name)) {
      distance = std::min(distance, kAbbreviationDistance);
    } else if (distance > tolerated) {
      continue;
    }
    if (!best || distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  return best;
}

std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates,
                         std::string_view prefix) {
  const std::optional<std::string> nearest = nearest_name(word, candidates);
  return nearest ? "; did you mean " + std::string(prefix) + *nearest + "?" : "";
}

}  // namespace onmt
