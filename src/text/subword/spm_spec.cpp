// Reads and writes the fields of a SentencePiece model file.
#include "text/subword/spm_spec.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace onmt {
namespace {

enum Wire : std::uint64_t { kVarint = 0, kFixed64 = 1, kSized = 2, kFixed32 = 5 };

// Protobuf keys (field number and wire type) of sentencepiece_model.proto, message by message.
enum Key : std::uint64_t {
  kModelPiece = 1 << 3 | kSized,
  kModelTrainer = 2 << 3 | kSized,
  kModelNormalizer = 3 << 3 | kSized,

  kPieceText = 1 << 3 | kSized,
  kPieceScore = 2 << 3 | kFixed32,
  kPieceType = 3 << 3 | kVarint,

  kTrainerAlgorithm = 3 << 3 | kVarint,
  kTrainerSize = 4 << 3 | kVarint,
  kTrainerSpaceAsSuffix = 24 << 3 | kVarint,
  kTrainerByteFallback = 35 << 3 | kVarint,

  kNormalizerName = 1 << 3 | kSized,
  kNormalizerMap = 2 << 3 | kSized,
  kNormalizerLeadingSpace = 3 << 3 | kVarint,
  kNormalizerCollapse = 4 << 3 | kVarint,
};

struct ProtoField {
  std::uint64_t key = 0;
  std::uint64_t number = 0;
  std::string_view bytes;
};

bool pop_varint(std::string_view& bytes, std::uint64_t& value) {
  value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

// Calls `visit` on each field of a message. False if the message is malformed.
template <typename Visit>
bool visit_fields(std::string_view message, const Visit& visit) {
  while (!message.empty()) {
    ProtoField field;
    if (!pop_varint(message, field.key)) return false;
    const std::uint64_t wire = field.key & 7;
    if (wire == kFixed32 || wire == kFixed64) {
      field.number = wire == kFixed32 ? 4 : 8;
    } else if ((wire != kVarint && wire != kSized) || !pop_varint(message, field.number)) {
      return false;
    }
    if (wire != kVarint) {
      if (field.number > message.size()) return false;
      field.bytes = message.substr(0, field.number);
      message.remove_prefix(field.number);
    }
    visit(field);
  }
  return true;
}

void append_varint(std::string& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  bytes += static_cast<char>(value);
}

void put_number(std::string& message, Key key, std::uint64_t value) {
  append_varint(message, key);
  append_varint(message, value);
}

void put_bytes(std::string& message, Key key, std::string_view bytes) {
  append_varint(message, key);
  if ((key & 7) == kSized) append_varint(message, bytes.size());
  message += bytes;
}

}  // namespace

bool SpmSpec::parse(std::string_view bytes) {
  const auto read_piece = [&](const ProtoField& field) {
    Piece& piece = pieces.back();
    if (field.key == kPieceText) piece.text = field.bytes;
    if (field.key == kPieceScore) std::memcpy(&piece.score, field.bytes.data(), sizeof(float));
    if (field.key == kPieceType) piece.type = static_cast<Type>(field.number);
  };
  const auto read_trainer = [&](const ProtoField& field) {
    if (field.key == kTrainerAlgorithm) algorithm = static_cast<Algorithm>(field.number);
    if (field.key == kTrainerSpaceAsSuffix) space_as_suffix = field.number != 0;
    if (field.key == kTrainerByteFallback) byte_fallback = field.number != 0;
  };
  const auto read_normalizer = [&](const ProtoField& field) {
    if (field.key == kNormalizerMap) character_map = field.bytes;
    if (field.key == kNormalizerLeadingSpace) add_leading_space = field.number != 0;
    if (field.key == kNormalizerCollapse) collapse_spaces = field.number != 0;
  };
  bool sound = true;
  const auto read_model = [&](const ProtoField& field) {
    if (field.key == kModelPiece && sound) {
      pieces.emplace_back();
      sound = visit_fields(field.bytes, read_piece) && !pieces.back().text.empty();
    }
    if (field.key == kModelTrainer) sound &= visit_fields(field.bytes, read_trainer);
    if (field.key == kModelNormalizer) sound &= visit_fields(field.bytes, read_normalizer);
  };
  return visit_fields(bytes, read_model) && sound && !pieces.empty();
}

std::string SpmSpec::serialize() const {
  std::string model;
  for (const Piece& piece : pieces) {
    std::string message;
    put_bytes(message, kPieceText, piece.text);
    put_bytes(message, kPieceScore, {reinterpret_cast<const char*>(&piece.score), sizeof(float)});
    put_number(message, kPieceType, static_cast<std::uint64_t>(piece.type));
    put_bytes(model, kModelPiece, message);
  }
  std::string trainer;
  put_number(trainer, kTrainerAlgorithm, static_cast<std::uint64_t>(algorithm));
  put_number(trainer, kTrainerSize, pieces.size());
  put_number(trainer, kTrainerSpaceAsSuffix, space_as_suffix ? 1 : 0);
  put_number(trainer, kTrainerByteFallback, byte_fallback ? 1 : 0);
  put_bytes(model, kModelTrainer, trainer);
  std::string normalizer;
  put_bytes(normalizer, kNormalizerName, character_map.empty() ? "identity" : "user_defined");
  put_bytes(normalizer, kNormalizerMap, character_map);
  put_number(normalizer, kNormalizerLeadingSpace, add_leading_space ? 1 : 0);
  put_number(normalizer, kNormalizerCollapse, collapse_spaces ? 1 : 0);
  put_bytes(model, kModelNormalizer, normalizer);
  return model;
}

}  // namespace onmt
