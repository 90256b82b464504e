// All that is stored of a codec.
#pragma once

#include <string>

#include "onmt/text/codec.h"

namespace onmt {

// A longer word is unknown to WordPiece.
inline constexpr int kMaxWordPieceCharacters = 100;

inline constexpr std::string_view kMarianTagPattern = ">>{tgt}<<";

// The name of an embedding's row that has no token. No text can spell it.
inline std::string filler_token(std::size_t id) {
  return "<unused " + std::to_string(id) + ">";
}
inline bool is_filler_token(std::string_view token) {
  return token.starts_with("<unused ");
}

// What an imported tokeniser needs beyond its vocabulary and subword models.
struct ImportedSettings {
  Tokens whole_tokens;           // matched in raw text and never split, such as [MASK]
  Tokens spaced_tokens;          // those of them before which a space is a token, and not dropped
  bool lowercase_input = false;  // before anything else, as Sentence Transformers may ask
  // BERT's normalisation
  bool lowercase = false;
  bool strip_accents = false;
  bool split_ideographs = false;
  // A translation model's output
  Tokens special_tokens;         // the whole tokens that are never printed
  bool clean_up_spaces = false;  // drop the space before . , ? ! and English contractions
};

struct CodecContents {
  CodecKind kind = CodecKind::kOpenNmt;
  Sided<Vocabulary> vocabularies;
  SpecialIds ids;
  TextRecipe recipe;
  ImportedSettings imported;
  Languages languages;
  // The corpora's -src_prefix values, if every one had a prefix and they differ.
  Words source_prefixes;
};

// What TextCodec::to_blobs would give, without the time that it takes to load the subword models.
Blobs codec_blobs(CodecContents contents);

}  // namespace onmt
