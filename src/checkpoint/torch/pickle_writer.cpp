// Writes a pickle in protocol 2.
#include <bit>

#include "checkpoint/torch/pickle.h"
#include "checkpoint/torch/pickle_opcodes.h"

namespace onmt {
namespace {

class PickleWriter {
 public:
  std::string write_document(const Value& value) {
    emit(Opcode::kProto, std::uint8_t{2});
    write(value);
    emit(Opcode::kStop);
    return std::move(out_);
  }

 private:
  void emit(Opcode opcode) { out_ += static_cast<char>(opcode); }
  template <typename Number>
  void emit(Opcode opcode, Number operand) {
    emit(opcode);
    out_.append(reinterpret_cast<const char*>(&operand), sizeof operand);
  }

  void write_integer(std::int64_t number) {
    if (number == static_cast<std::int32_t>(number)) {
      emit(Opcode::kBinInt, static_cast<std::int32_t>(number));
      return;
    }
    emit(Opcode::kLong1, std::uint8_t{sizeof number});
    out_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void write_global(std::string name) {
    name[name.rfind('.')] = '\n';
    emit(Opcode::kGlobal);
    out_ += name + '\n';
  }

  void write_items(const Value& value, Opcode closing) {
    emit(Opcode::kMark);
    for (const Value& item : value.items()) write(item);
    emit(closing);
  }

  void write_entries(const Value& value) {
    emit(Opcode::kEmptyDict);
    emit(Opcode::kMark);
    for (const auto& [key, item] : value.entries()) {
      write(key);
      write(item);
    }
    emit(Opcode::kSetItems);
  }

  void write_object(const Value& value) {
    if (value.text() == kPersistentId) {
      write_items(value, Opcode::kTuple);
      emit(Opcode::kBinPersId);
      return;
    }
    write_global(value.text());
    write_items(value, Opcode::kTuple);
    emit(Opcode::kReduce);
    if (value.entries().empty()) return;
    write_entries(value);
    emit(Opcode::kBuild);
  }

  void write(const Value& value) {
    switch (value.kind()) {
      case Value::Kind::kNone:
        return emit(Opcode::kNone);
      case Value::Kind::kFlag:
        return emit(value.truthy() ? Opcode::kNewTrue : Opcode::kNewFalse);
      case Value::Kind::kInteger:
        return write_integer(value.integer());
      case Value::Kind::kReal:
        return emit(Opcode::kBinFloat,
                    __builtin_bswap64(std::bit_cast<std::uint64_t>(value.real())));
      case Value::Kind::kText:
        emit(Opcode::kBinUnicode, static_cast<std::uint32_t>(value.text().size()));
        out_ += value.text();
        return;
      case Value::Kind::kList:
        emit(Opcode::kEmptyList);
        return write_items(value, Opcode::kAppends);
      case Value::Kind::kTuple:
        return write_items(value, Opcode::kTuple);
      case Value::Kind::kDict:
        return write_entries(value);
      case Value::Kind::kGlobal:
        return write_global(value.text());
      case Value::Kind::kObject:
        return write_object(value);
    }
  }

  std::string out_;
};

}  // namespace

std::string to_pickle(const Value& value) {
  return PickleWriter().write_document(value);
}

}  // namespace onmt
