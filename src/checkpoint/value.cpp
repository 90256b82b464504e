// The tree of values that a pickle holds.
#include "checkpoint/value.h"

#include <fmt/core.h>

#include <array>
#include <bit>

namespace onmt {

struct Value::Node {
  std::string text;
  std::vector<Value> items;
  std::vector<Entry> entries;
};

Value::Value(double real) : kind_(Kind::kReal), bits_(std::bit_cast<std::int64_t>(real)) {}

Value::Value(Kind kind, Node node) : kind_(kind), node_(std::make_shared<Node>(std::move(node))) {}

Value::Value(std::string text) : Value(Kind::kText, {.text = std::move(text)}) {}

Value Value::list(std::vector<Value> items) {
  return {Kind::kList, {.items = std::move(items)}};
}

Value Value::tuple(std::vector<Value> items) {
  return {Kind::kTuple, {.items = std::move(items)}};
}

Value Value::dict(std::vector<Entry> entries) {
  return {Kind::kDict, {.entries = std::move(entries)}};
}

Value Value::global(std::string name) {
  return {Kind::kGlobal, {.text = std::move(name)}};
}

Value Value::object(std::string name, std::vector<Value> arguments) {
  return {Kind::kObject, {.text = std::move(name), .items = std::move(arguments)}};
}

void Value::expect(bool holds, const char* expected) const {
  constexpr std::array kNames = {"nothing",      "a flag",   "a whole number", "a number",
                                 "a text",       "a list",   "a tuple",        "a dictionary",
                                 "a class name", "an object"};
  if (!holds) {
    throw Malformed(
        fmt::format("it has {} where {} belongs", kNames.at(static_cast<int>(kind_)), expected));
  }
}

bool Value::truthy() const {
  if (kind_ == Kind::kReal) return real() != 0;
  if (!node_) return bits_ != 0;
  return !node_->text.empty() || !node_->items.empty() || !node_->entries.empty();
}

std::int64_t Value::integer() const {
  expect(kind_ == Kind::kInteger, "a whole number");
  return bits_;
}

double Value::real() const {
  expect(kind_ == Kind::kReal || kind_ == Kind::kInteger, "a number");
  return kind_ == Kind::kReal ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

const std::string& Value::text() const {
  expect(kind_ == Kind::kText || kind_ == Kind::kGlobal || kind_ == Kind::kObject, "a text");
  return node_->text;
}

std::vector<Value>& Value::items() const {
  expect(is_sequence() || kind_ == Kind::kObject, "a list");
  return node_->items;
}

std::vector<Value::Entry>& Value::entries() const {
  expect(kind_ == Kind::kDict || kind_ == Kind::kObject, "a dictionary");
  return node_->entries;
}

const Value& Value::item(std::size_t index) const {
  if (index >= items().size()) throw Malformed("one of its lists is too short");
  return items()[index];
}

const Value* Value::find(std::string_view key) const {
  const Value* last = nullptr;
  for (const auto& [name, value] : entries()) {
    if (name.kind_ == Kind::kText && name.text() == key) last = &value;
  }
  return last;
}

const Value& Value::at(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) throw Malformed(fmt::format("it has no '{}' entry", key));
  return *value;
}

Value Value::get(std::string_view key, const Value& fallback) const {
  const Value* value = find(key);
  return value == nullptr || value->is_none() ? fallback : *value;
}

void Value::set(const std::string& key, Value value) const {
  for (auto& [name, old] : entries()) {
    if (name.kind_ == Kind::kText && name.text() == key) {
      old = std::move(value);
      return;
    }
  }
  entries().emplace_back(key, std::move(value));
}

void Value::clear() const noexcept {
  if (!node_) return;
  node_->items.clear();
  node_->entries.clear();
}

}  // namespace onmt
