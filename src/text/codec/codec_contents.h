// All that is stored of a codec.
#pragma once

#include <string>

#include "onmt/text/codec.h"

namespace onmt {

// A longer word is unknown to WordPiece.
inline constexpr int kMaxWordPieceCharacters = 100;

// What an imported tokeniser needs beyond its vocabulary and subword models.
struct ImportedSettings {
  Tokens whole_tokens;           // matched in raw text and never split, such as [MASK]
  bool lowercase_input = false;  // before anything else, as Sentence Transformers may ask
  // BERT's normalisation
  bool lowercase = false;
  bool strip_accents = false;
  bool split_ideographs = false;
};

struct CodecContents {
  CodecKind kind = CodecKind::kOpenNmt;
  Sided<Vocabulary> vocabularies;
  SpecialIds ids;
  TextRecipe recipe;
  ImportedSettings imported;
};

// Throws UserError, naming the file, if the folder's tokeniser is incomplete or unsupported.
CodecContents read_hugging_face_tokenizer(const std::string& folder);

}  // namespace onmt
