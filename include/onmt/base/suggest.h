// Finds the name that a typo most likely meant.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

// Insertions, deletions, replacements and swaps of neighbours that turn `from` into `to`.
int edit_distance(std::string_view from, std::string_view to);

// The candidate that `word` most likely misspells or abbreviates; none if nothing is close.
std::optional<std::string> nearest_name(std::string_view word,
                                        const std::vector<std::string>& candidates);

// "; did you mean PREFIX + NAME?" for the end of a message, or "" if nothing is close.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates,
                         std::string_view prefix = "");

}  // namespace onmt
