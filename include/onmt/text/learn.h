// Learns subword models from sentences.
#pragma once

#include <span>
#include <string>

#include "onmt/text/codec.h"

namespace onmt {

// Enough sentences, both sides together, to learn from; more only take longer.
inline constexpr std::size_t kSentencesToLearnFrom = 1'000'000;

// The bytes of a SentencePiece model with byte fallback and no normalisation, of `vocab_size`
// pieces or as many as the text yields. The same sentences give the same bytes. With
// `split_digits`, each decimal digit of any script is a piece of its own. So is each of
// `whole_pieces`, wherever it stands, unless `vocab_size` is under 100.
std::string learn_sentencepiece(std::span<const std::string> sentences, int vocab_size,
                                LearnedSubwords type, bool split_digits = false,
                                const Tokens& whole_pieces = {});

// For build-vocab -learn_subwords: BPE codes with at most `size` merges, or else a unigram
// SentencePiece model, from space-separated tokens. Joiners and placeholders are ignored.
std::string learn_subword_model(std::span<const std::string> sentences, SubwordType type, int size);

// Whether the options give neither a vocabulary file nor a subword model.
bool needs_learning(const TextOptions& text, const VocabularyOptions& vocabulary);

// A source line as a newly learned model will read it: in NFC, unless `text` chooses otherwise.
std::string learned_source(std::string_view line, const TextOptions& text);

// Learns one model from the sentences of both sides, and makes the codec that shares it.
// The source sentences should be in the form that `learned_source` gives.
TextCodec learn_codec(std::span<const std::string> sentences, const TextOptions& text,
                      const VocabularyOptions& vocabulary,
                      std::span<const CorpusTransforms> corpora = {});

}  // namespace onmt
