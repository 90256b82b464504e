// Applies -filters to whole corpora.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "data/corpus/cache_folder.h"
#include "data/loader/corpus_encoder.h"

namespace onmt {

// Marks the pairs of the training corpora that their filters drop, and logs the counts. For
// cleaning, a pair is also a duplicate of one in an earlier corpus.
void filter_corpora(Corpora& corpora, const CorpusOptions& options, CorpusUse use,
                    CacheFolder& cache);

// Calls `visit` with the pairs of the corpus in order, a stretch at a time, and the first's index.
void for_each_stretch(const Corpus& corpus,
                      const std::function<void(std::int64_t, std::span<RawPair>)>& visit);

}  // namespace onmt
