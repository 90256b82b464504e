// Reads a pickle without importing or running anything.
#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <map>

#include "checkpoint/torch/pickle.h"
#include "checkpoint/torch/pickle_opcodes.h"

namespace onmt {

// Python's unpickling stack machine, without its power to act.
class Pickle::Machine {
 public:
  Machine(Pickle& result, std::string_view bytes) : result_(result), input_(bytes) {}

  void run() {
    for (auto opcode = next_opcode(); opcode != Opcode::kStop; opcode = next_opcode()) {
      charge(kOpcodeCost);
      execute(opcode);
    }
    result_.root_ = pop();
    result_.rest_ = input_;
  }

 private:
  // Upper bounds on memory, in bytes, which also bound the time.
  static constexpr std::size_t kBudget = 700'000'000;
  static constexpr std::size_t kOpcodeCost = 32;
  static constexpr std::size_t kValueCost = 96;  // in a vector that is growing
  static constexpr std::size_t kNodeCost = 128;
  static constexpr std::size_t kMaxNameBytes = 256;

  void charge(std::size_t bytes) {
    spent_ += bytes;
    if (spent_ > kBudget) throw Malformed("its pickle is too large for a model's description");
  }

  std::string_view take(std::size_t count) {
    if (count > input_.size()) throw Malformed("it is cut short");
    const std::string_view bytes = input_.substr(0, count);
    input_.remove_prefix(count);
    return bytes;
  }
  std::uint64_t take_number(std::size_t width) {
    std::uint64_t number = 0;
    std::memcpy(&number, take(width).data(), width);
    return number;
  }
  Opcode next_opcode() { return static_cast<Opcode>(take_number(1)); }
  std::string take_line() {
    const std::size_t length = input_.substr(0, kMaxNameBytes).find('\n');
    if (length == std::string_view::npos) throw Malformed("its pickle has a broken name");
    return std::string(take(length + 1).substr(0, length));
  }
  // Only the magic number of old files is wider than 64 bits, and its value does not matter.
  std::int64_t take_long() {
    const std::string_view bytes = take(take_number(1));
    std::int64_t number = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof number));
    return number;
  }

  void push(Value value) {
    charge(kValueCost);
    stack_.push_back(std::move(value));
  }
  void push_text(std::size_t length_width) {
    const std::string_view bytes = take(take_number(length_width));
    charge(kNodeCost + 2 * bytes.size());  // the mapped bytes count too
    push(std::string(bytes));
  }
  void push_container(const Value& container) {
    charge(kNodeCost + kValueCost);
    result_.containers_.all.push_back(container);
    push(container);
  }
  void push_global(const std::string& module, const std::string& name) {
    if (module.size() + name.size() > kMaxNameBytes)
      throw Malformed("its pickle has a broken name");
    charge(kNodeCost + kMaxNameBytes);
    push(Value::global(module + "." + name));
  }
  void push_object(const std::string& callee, const Value& arguments) {
    charge(callee.size() + kValueCost * arguments.items().size());
    push_container(Value::object(callee, arguments.items()));
  }

  const Value& top() const {
    if (stack_.empty()) throw Malformed("its pickle reads an empty stack");
    return stack_.back();
  }
  std::vector<Value> pop(std::size_t count) {
    if (count > stack_.size()) throw Malformed("its pickle reads an empty stack");
    std::vector<Value> values(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }
  Value pop() { return pop(1).front(); }
  std::vector<Value> pop_to_mark() {
    if (marks_.empty()) throw Malformed("its pickle lacks a mark");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void append(const std::vector<Value>& values) {
    for (const Value& value : values) top().items().push_back(value);
  }
  void set_items(const std::vector<Value>& values) {
    for (std::size_t key = 0; key + 1 < values.size(); key += 2) {
      top().entries().emplace_back(values[key], values[key + 1]);
    }
  }

  // A dictionary's own attributes, such as a state dict's _metadata, are dropped.
  void set_attributes(const Value& state) {
    if (top().kind() != Value::Kind::kObject || state.kind() != Value::Kind::kDict) return;
    charge(2 * kValueCost * state.entries().size());
    top().entries().insert(top().entries().end(), state.entries().begin(), state.entries().end());
  }

  void remember(std::uint64_t slot) {
    charge(kValueCost / 2);
    memo_[slot] = top();
  }
  void recall(std::uint64_t slot) {
    if (!memo_.contains(slot)) throw Malformed("its pickle refers to a value that it lacks");
    push(memo_[slot]);
  }

  // The opcodes that make a plain value or a container.
  void execute(Opcode opcode) {
    switch (opcode) {
      case Opcode::kNone:
        return push({});
      case Opcode::kNewTrue:
      case Opcode::kNewFalse:
        return push(opcode == Opcode::kNewTrue);
      case Opcode::kBinInt1:
        return push(take_number(1));
      case Opcode::kBinInt2:
        return push(take_number(2));
      case Opcode::kBinInt:
        return push(static_cast<std::int32_t>(take_number(4)));
      case Opcode::kLong1:
        return push(take_long());
      case Opcode::kBinFloat:
        return push(std::bit_cast<double>(__builtin_bswap64(take_number(8))));
      case Opcode::kShortBinString:
      case Opcode::kShortBinBytes:
      case Opcode::kShortBinUnicode:
        return push_text(1);
      case Opcode::kBinString:
      case Opcode::kBinBytes:
      case Opcode::kBinUnicode:
        return push_text(4);
      case Opcode::kEmptyList:
      case Opcode::kEmptySet:
        return push_container(Value::list());
      case Opcode::kEmptyDict:
        return push_container(Value::dict());
      case Opcode::kEmptyTuple:
        return push_container(Value::tuple());
      case Opcode::kTuple1:
      case Opcode::kTuple2:
      case Opcode::kTuple3:
        return push_container(
            Value::tuple(pop(1 + static_cast<int>(opcode) - static_cast<int>(Opcode::kTuple1))));
      case Opcode::kTuple:
      case Opcode::kFrozenSet:
        return push_container(Value::tuple(pop_to_mark()));
      case Opcode::kAppend:
        return append(pop(1));
      case Opcode::kAppends:
      case Opcode::kAddItems:
        return append(pop_to_mark());
      case Opcode::kSetItem:
        return set_items(pop(2));
      case Opcode::kSetItems:
        return set_items(pop_to_mark());
      default:
        return execute_other(opcode);
    }
  }

  // Those that make an object, and those that manage the stack and the memo.
  void execute_other(Opcode opcode) {
    switch (opcode) {
      case Opcode::kGlobal: {
        const std::string module = take_line();
        return push_global(module, take_line());
      }
      case Opcode::kStackGlobal: {
        const std::vector<Value> parts = pop(2);
        return push_global(parts[0].text(), parts[1].text());
      }
      case Opcode::kReduce:
      case Opcode::kNewObj: {
        const std::vector<Value> call = pop(2);
        if (call[0].text() == "collections.OrderedDict") return push_container(Value::dict());
        return push_object(call[0].text(), call[1]);
      }
      case Opcode::kBuild:
        return set_attributes(pop());
      case Opcode::kBinPersId:
        push_object(kPersistentId, pop());
        return result_.persistent_ids_.push_back(top());
      case Opcode::kProto:
      case Opcode::kFrame:
        take(opcode == Opcode::kProto ? 1 : 8);
        return;
      case Opcode::kMark:
        return marks_.push_back(stack_.size());
      case Opcode::kPop:
        pop();
        return;
      case Opcode::kPopMark:
        pop_to_mark();
        return;
      case Opcode::kBinPut:
      case Opcode::kLongBinPut:
        return remember(take_number(opcode == Opcode::kBinPut ? 1 : 4));
      case Opcode::kMemoize:
        return remember(memo_.size());
      case Opcode::kBinGet:
      case Opcode::kLongBinGet:
        return recall(take_number(opcode == Opcode::kBinGet ? 1 : 4));
      default:
        throw Malformed(
            fmt::format("its pickle has the unexpected opcode 0x{:02x}", static_cast<int>(opcode)));
    }
  }

  Pickle& result_;
  std::string_view input_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Value> memo_;
  std::size_t spent_ = 0;
};

Pickle::Pickle(std::string_view bytes) {
  Machine(*this, bytes).run();
}

// Every container is still held here, so emptying them breaks cycles and never recurses.
Pickle::Containers::~Containers() {
  for (Value& container : all) container.clear();
}

}  // namespace onmt
