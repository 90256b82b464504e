#pragma once

#include <cstddef>
#include <span>

#include "onmt/text/vocabulary.h"

namespace onmt {

// Byte-pair encoding (Sennrich et al. 2016): at most `count` new symbols, best first, each of which
// occurs at least twice in `words`. Characters outside `alphabet` take part in none.
//
// SentencePiece's own BPE trainer breaks ties by address, and every process of a job must learn the
// same model; this one depends on its input alone.
Tokens learn_merges(std::span<const TokenCount> words, const Tokens& alphabet, std::size_t count);

}  // namespace onmt
