// Checks that a model will read the corpora as their text is meant.
#pragma once

#include "onmt/data/corpora.h"
#include "onmt/text/codec.h"

namespace onmt {

// `codec` with the languages that a model trained on these corpora should translate by default.
// Throws UserError, naming the corpus, for a language that is missing or that the model lacks.
TextCodec with_corpus_languages(const TextCodec& codec, const Corpora& corpora);

// Warns of the first reserved token, missing language tag and unknown prefix in a sample of each
// corpus.
void warn_of_misread_text(const TextCodec& codec, const Corpora& corpora);

}  // namespace onmt
