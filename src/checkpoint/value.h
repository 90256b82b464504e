// The tree of values that a pickle holds.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/malformed.h"

namespace onmt {

// What a pickle holds. As in Python, copies of a container are the same container.
// Asking a value for what it is not throws Malformed.
class Value {
 public:
  enum class Kind : std::uint8_t {
    kNone,
    kFlag,
    kInteger,
    kReal,
    kText,
    kList,
    kTuple,
    kDict,
    kGlobal,  // the name of a Python class or function, such as "torch.FloatStorage"
    kObject,  // an inert record of a call: the callee's name, its arguments and any state
  };
  using Entry = std::pair<Value, Value>;

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor): literals read better in documents
  Value(bool flag) : kind_(Kind::kFlag), bits_(flag ? 1 : 0) {}
  template <std::integral Int>
  Value(Int integer) : kind_(Kind::kInteger), bits_(static_cast<std::int64_t>(integer)) {}
  Value(double real);
  Value(std::string text);
  Value(const char* text) : Value(std::string(text)) {}
  // NOLINTEND(google-explicit-constructor)

  static Value list(std::vector<Value> items = {});
  static Value tuple(std::vector<Value> items = {});
  static Value dict(std::vector<Entry> entries = {});
  static Value global(std::string name);
  static Value object(std::string name, std::vector<Value> arguments = {});
  template <typename Item>
  static Value list_of(const std::vector<Item>& items) {
    return list({items.begin(), items.end()});
  }

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_sequence() const { return kind_ == Kind::kList || kind_ == Kind::kTuple; }
  // As Python judges it: false for None, zero, and what is empty.
  bool truthy() const;

  std::int64_t integer() const;
  double real() const;  // of an integer too
  // A text, or the name of a global or of an object's callee.
  const std::string& text() const;
  // A sequence's items, or an object's arguments.
  std::vector<Value>& items() const;
  // A dictionary's entries, or an object's attributes, in their order.
  std::vector<Entry>& entries() const;

  const Value& item(std::size_t index) const;
  // By text key. `get` gives None, or the fallback, for a key that is absent or None.
  const Value& at(std::string_view key) const;
  Value get(std::string_view key) const { return get(key, Value()); }
  Value get(std::string_view key, const Value& fallback) const;
  bool has(std::string_view key) const { return find(key) != nullptr; }
  void set(const std::string& key, Value value) const;
  // Empties a container.
  void clear() const noexcept;

 private:
  struct Node;

  Value(Kind kind, Node node);
  const Value* find(std::string_view key) const;
  void expect(bool holds, const char* expected) const;

  Kind kind_ = Kind::kNone;
  std::int64_t bits_ = 0;
  std::shared_ptr<Node> node_;
};

}  // namespace onmt
