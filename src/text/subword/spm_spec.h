// Reads and writes the fields of a SentencePiece model file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onmt {

// U+2581, which stands for a space in SentencePiece's pieces.
inline constexpr std::string_view kSpaceMark = "▁";

// The fields of a SentencePiece model file that we read or write. The library keeps its protobuf
// classes private, so this is the way to inspect a model or to make one from a list of pieces.
struct SpmSpec {
  enum class Algorithm { kUnigram = 1, kBpe = 2, kWord = 3, kCharacter = 4 };
  enum class Type { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  struct Piece {
    std::string text;
    float score = 0;
    Type type = Type::kNormal;
  };

  std::vector<Piece> pieces;  // in id order
  Algorithm algorithm = Algorithm::kUnigram;
  bool byte_fallback = false;
  bool space_as_suffix = false;
  std::string character_map;  // compiled normalisation rules; empty for none
  bool add_leading_space = true;
  bool collapse_spaces = true;

  // False if `bytes` is no such file.
  bool parse(std::string_view bytes);
  std::string serialize() const;

  std::vector<std::string> texts() const;
  // Of the normal pieces.
  float lowest_score() const;
};

// The model file `bytes` with other pieces, and all of its settings, also those that SpmSpec lacks.
std::string with_other_pieces(std::string_view bytes, const std::vector<SpmSpec::Piece>& pieces);

}  // namespace onmt
