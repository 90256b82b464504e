// Reads and writes JSON as Values.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "checkpoint/value.h"
#include "onmt/base/files.h"

namespace onmt {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxJsonDepth = 32;
constexpr std::size_t kMaxJsonValues = 1'000'000;
constexpr std::size_t kMaxJsonFileBytes = std::size_t{16} << 20;

class ValueBuilder final : public nlohmann::json_sax<Json> {
 public:
  const Value& root() const { return root_; }

  bool null() override { return add({}); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(std::int64_t number) override { return add(number); }
  bool number_unsigned(std::uint64_t number) override {
    return number > INT64_MAX ? add(static_cast<double>(number)) : add(number);
  }
  bool number_float(double number, const std::string& /*text*/) override { return add(number); }
  bool string(std::string& text) override { return add(std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool key(std::string& text) override {
    key_ = std::move(text);
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return open(Value::dict()); }
  bool start_array(std::size_t /*size*/) override { return open(Value::list()); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    throw Malformed(fmt::format("its JSON is invalid at byte {}", position));
  }

 private:
  bool add(Value value) {
    if (++count_ > kMaxJsonValues) throw Malformed("its JSON has over a million values");
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().is_sequence()) {
      open_.back().items().push_back(std::move(value));
    } else {
      open_.back().entries().emplace_back(key_, std::move(value));
    }
    return true;
  }
  bool open(const Value& container) {
    if (open_.size() == kMaxJsonDepth) throw Malformed("its JSON is nested too deeply");
    add(container);
    open_.push_back(container);
    return true;
  }

  Value root_;
  std::vector<Value> open_;
  std::string key_;
  std::size_t count_ = 0;
};

std::string scalar_json(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kNone:
      return "null";
    case Value::Kind::kFlag:
      return value.truthy() ? "true" : "false";
    case Value::Kind::kInteger:
      return std::to_string(value.integer());
    case Value::Kind::kReal:
      return Json(value.real()).dump();
    default:
      return Json(value.text()).dump(-1, ' ', false, Json::error_handler_t::replace);
  }
}

void append_json(const Value& value, std::size_t indent, std::size_t depth, std::string& out) {
  const bool is_dict = value.kind() == Value::Kind::kDict;
  if (!is_dict && !value.is_sequence()) {
    out += scalar_json(value);
    return;
  }
  const auto break_line = [&](std::size_t level) {
    if (indent > 0) out.append("\n").append(level * indent, ' ');
  };
  out += is_dict ? '{' : '[';
  const std::size_t count = is_dict ? value.entries().size() : value.items().size();
  for (std::size_t index = 0; index < count; ++index) {
    if (index > 0) out += ',';
    break_line(depth + 1);
    if (is_dict) out += scalar_json(value.entries()[index].first) + (indent > 0 ? ": " : ":");
    append_json(is_dict ? value.entries()[index].second : value.item(index), indent, depth + 1,
                out);
  }
  if (count > 0) break_line(depth);
  out += is_dict ? '}' : ']';
}

}  // namespace

Value parse_json(std::string_view text) {
  ValueBuilder builder;
  Json::sax_parse(text.begin(), text.end(), &builder);
  return builder.root();
}

Value read_json_file(const std::string& path) {
  const std::string text = read_file(path, kMaxJsonFileBytes);
  return reading("cannot use " + path, [&] { return parse_json(text); });
}

std::string to_json(const Value& value, int indent) {
  std::string out;
  append_json(value, indent, 0, out);
  return out;
}

}  // namespace onmt
