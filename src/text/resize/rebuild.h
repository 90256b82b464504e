// What extending and trimming a codec share.
#pragma once

#include <vector>

#include "onmt/text/codec_contents.h"
#include "text/subword/spm_spec.h"

namespace onmt {

// A SentencePiece model that cuts raw text, and the sides that it serves.
struct SideModel {
  SpmSpec spec;
  std::vector<Side> sides;
};

// One for both sides, one for each, or none.
std::vector<SideModel> sentencepiece_models(const CodecContents& contents);

// Stores `model.spec.pieces` in the model's file, which keeps its other settings.
void store_pieces(CodecContents& contents, const SideModel& model);

// Codes for `with_languages` after which any line can be encoded.
Sided<std::string> any_languages(const TextCodec& codec);

// Replaces the vocabularies, and finds the special tokens in the new ones.
void replace_vocabularies(CodecContents& contents, Sided<Tokens> tokens);

}  // namespace onmt
