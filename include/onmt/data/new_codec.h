// Makes or learns the codec of a new run, and gathers the text for changing a trained one.
#pragma once

#include "onmt/data/corpora.h"
#include "onmt/data/options.h"
#include "onmt/text/resize.h"

namespace onmt {

// The codec of a new run: from vocabulary files and transforms, from a SentencePiece model alone,
// or else learned from a sample that depends only on the training text and its weights.
TextCodec new_codec(const Corpora& corpora, const DataOptions& options);
// The same for a model that records `languages`, with their tags.
TextCodec new_codec(const Corpora& corpora, const DataOptions& options, const Languages& languages);

// The training corpora. `with_lines` reads all of a small one, and an equal sample of large ones.
std::vector<CorpusSample> corpus_samples(const Corpora& corpora, const CorpusTransforms& top_level,
                                         bool with_lines = false);

// The tokens of the training text, as far as two million pairs of each corpus show them.
UsedTokens used_tokens(const Corpora& corpora, const TextCodec& codec, int threads);

}  // namespace onmt
