// Counts the edits of TER: insertions, deletions, substitutions and shifts of phrases.
#pragma once

#include <string>
#include <string_view>

namespace onmt {

// Each symbol is a word. Finding the fewest edits is NP-hard, so this is Tercom's greedy search,
// with the limits and the order of preference that sacreBLEU's scores depend on.
int count_edits(std::u32string hypothesis, std::u32string_view reference);

}  // namespace onmt
