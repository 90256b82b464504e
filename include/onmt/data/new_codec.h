// Makes or learns the codec of a new run.
#pragma once

#include "onmt/data/corpora.h"
#include "onmt/data/options.h"
#include "onmt/text/codec.h"

namespace onmt {

// The codec of a new run: from vocabulary files and transforms, from a SentencePiece model alone,
// or else learned from a sample that depends only on the training text and its weights.
TextCodec new_codec(const Corpora& corpora, const DataOptions& options);

}  // namespace onmt
