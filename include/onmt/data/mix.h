// The share that each corpus has in training.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "onmt/data/corpora.h"

namespace onmt {

// The number of different language pairs. `top_level` has the languages of corpora that give none.
int count_directions(std::span<const Corpus> corpora, const CorpusTransforms& top_level);

// Positive numbers in the proportions in which pairs are drawn from the corpora. At a temperature
// of 0 they are the corpora's weights; docs/guides/multilingual.md gives the rule for others.
std::vector<std::int64_t> mix_weights(std::span<const Corpus> corpora,
                                      const CorpusTransforms& top_level, double temperature);

// A log line for each of several corpora.
Words describe_mix(std::span<const Corpus> corpora, const CorpusTransforms& top_level,
                   const BatchOptions& batch);

}  // namespace onmt
