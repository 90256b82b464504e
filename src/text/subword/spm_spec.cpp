// Reads and writes the fields of a SentencePiece model file.
#include "text/subword/spm_spec.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <type_traits>
#include <utility>

namespace onmt {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::pbf_writer;

// The field numbers of sentencepiece_model.proto, message by message.
enum SpmField : protozero::pbf_tag_type {
  kModelPiece = 1,
  kModelTrainer = 2,
  kModelNormalizer = 3,
  kModelDenormalizer = 5,

  kPieceText = 1,
  kPieceScore = 2,
  kPieceType = 3,

  kTrainerAlgorithm = 3,
  kTrainerSize = 4,
  kTrainerSpaceAsSuffix = 24,
  kTrainerByteFallback = 35,
  kTrainerUnknownId = 40,

  kNormalizerName = 1,
  kNormalizerMap = 2,
  kNormalizerLeadingSpace = 3,
  kNormalizerCollapse = 4,
};

// Stores the reader's current field in `value` if it is `field` and has the right wire type.
template <typename Value>
bool take(pbf_reader& reader, SpmField field, Value& value) {
  const auto is = [&](pbf_wire_type type) {
    return reader.tag() == field && reader.wire_type() == type;
  };
  if constexpr (std::is_same_v<Value, float>) {
    if (!is(pbf_wire_type::fixed32)) return false;
    value = reader.get_float();
  } else if constexpr (std::is_class_v<Value>) {
    if (!is(pbf_wire_type::length_delimited)) return false;
    const protozero::data_view bytes = reader.get_view();
    value = Value(bytes.data(), bytes.size());
  } else {
    if (!is(pbf_wire_type::varint)) return false;
    value = static_cast<Value>(reader.get_uint64());
  }
  return true;
}

// Fills each value from the field that it is paired with, and skips the message's other fields.
template <typename... Values>
void read_fields(pbf_reader message, std::pair<SpmField, Values*>... wanted) {
  while (message.next()) {
    if (!(take(message, wanted.first, *wanted.second) || ...)) message.skip();
  }
}

void write_pieces(pbf_writer& model, const std::vector<SpmSpec::Piece>& pieces) {
  for (const SpmSpec::Piece& piece : pieces) {
    pbf_writer message(model, kModelPiece);
    message.add_string(kPieceText, piece.text);
    message.add_float(kPieceScore, piece.score);
    message.add_enum(kPieceType, static_cast<int>(piece.type));
  }
}

// SentencePiece goes by the pieces' types, but `transformers` reads this field.
void write_unknown_id(pbf_writer& trainer, const std::vector<SpmSpec::Piece>& pieces) {
  for (std::size_t id = 1; id < pieces.size(); ++id) {
    if (pieces[id].type == SpmSpec::Type::kUnknown) trainer.add_uint64(kTrainerUnknownId, id);
  }
}

}  // namespace

bool SpmSpec::parse(std::string_view bytes) try {
  for (pbf_reader model(bytes.data(), bytes.size()), message; model.next();) {
    if (take(model, kModelPiece, message)) {
      Piece& piece = pieces.emplace_back();
      read_fields(message, std::pair(kPieceText, &piece.text), std::pair(kPieceScore, &piece.score),
                  std::pair(kPieceType, &piece.type));
      if (piece.text.empty()) return false;
    } else if (take(model, kModelTrainer, message)) {
      read_fields(message, std::pair(kTrainerAlgorithm, &algorithm),
                  std::pair(kTrainerSpaceAsSuffix, &space_as_suffix),
                  std::pair(kTrainerByteFallback, &byte_fallback));
    } else if (take(model, kModelNormalizer, message)) {
      read_fields(message, std::pair(kNormalizerMap, &character_map),
                  std::pair(kNormalizerLeadingSpace, &add_leading_space),
                  std::pair(kNormalizerCollapse, &collapse_spaces));
    } else {
      model.skip();
    }
  }
  return !pieces.empty();
} catch (const protozero::exception&) {
  return false;
}

std::string SpmSpec::serialize() const {
  std::string bytes;
  pbf_writer model(bytes);
  write_pieces(model, pieces);
  pbf_writer trainer(model, kModelTrainer);
  trainer.add_enum(kTrainerAlgorithm, static_cast<int>(algorithm));
  trainer.add_uint64(kTrainerSize, pieces.size());
  trainer.add_bool(kTrainerSpaceAsSuffix, space_as_suffix);
  trainer.add_bool(kTrainerByteFallback, byte_fallback);
  write_unknown_id(trainer, pieces);
  trainer.commit();
  pbf_writer normalizer(model, kModelNormalizer);
  normalizer.add_string(kNormalizerName, character_map.empty() ? "identity" : "user_defined");
  normalizer.add_bytes(kNormalizerMap, character_map);
  normalizer.add_bool(kNormalizerLeadingSpace, add_leading_space);
  normalizer.add_bool(kNormalizerCollapse, collapse_spaces);
  normalizer.commit();
  return bytes;
}

std::vector<std::string> SpmSpec::texts() const {
  std::vector<std::string> all;
  all.reserve(pieces.size());
  for (const Piece& piece : pieces) all.push_back(piece.text);
  return all;
}

float SpmSpec::lowest_score() const {
  float lowest = 0;
  for (const Piece& piece : pieces) {
    if (piece.type == Type::kNormal) lowest = std::min(lowest, piece.score);
  }
  return lowest;
}

// The file's self-test is left out, since it holds the old pieces' results.
std::string with_other_pieces(std::string_view bytes, const std::vector<SpmSpec::Piece>& pieces) {
  std::string changed;
  pbf_writer model(changed);
  write_pieces(model, pieces);
  for (pbf_reader old(bytes.data(), bytes.size()); old.next();) {
    const protozero::pbf_tag_type field = old.tag();
    std::string_view message;
    if (take(old, kModelTrainer, message) || take(old, kModelNormalizer, message) ||
        take(old, kModelDenormalizer, message)) {
      model.add_message(field, message.data(), message.size());
    } else {
      old.skip();
    }
  }
  // A repeated message overrides the fields that it has.
  pbf_writer trainer(model, kModelTrainer);
  trainer.add_uint64(kTrainerSize, pieces.size());
  write_unknown_id(trainer, pieces);
  trainer.commit();
  return changed;
}

}  // namespace onmt
