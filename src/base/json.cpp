// The one reader of JSON from outside.
#include "base/json.h"

#include <fmt/core.h>

#include <algorithm>

namespace onmt {
namespace {

// Copying and printing a tree recurse, so depth is what could overflow the stack.
constexpr int kMaxJsonDepth = 32;

// Checks the limits without building anything. The parser's own callback could do that too, but it
// takes quadratic time on a long list of objects.
class JsonLimits final : public nlohmann::json_sax<Json> {
 public:
  JsonLimits(std::string_view text, std::size_t max_values)
      : text_(text), max_values_(max_values) {}

  bool null() override { return count(); }
  bool boolean(bool /*flag*/) override { return count(); }
  bool number_integer(std::int64_t /*number*/) override { return count(); }
  bool number_unsigned(std::uint64_t /*number*/) override { return count(); }
  bool number_float(double /*number*/, const std::string& /*text*/) override { return count(); }
  bool string(std::string& /*text*/) override { return count(); }
  bool binary(binary_t& /*bytes*/) override { return count(); }
  bool key(std::string& /*text*/) override { return true; }
  bool start_object(std::size_t size) override { return start_array(size); }
  bool end_object() override { return end_array(); }
  bool start_array(std::size_t /*size*/) override {
    if (++depth_ > kMaxJsonDepth) throw InvalidJson("its JSON is nested too deeply");
    return count();
  }
  bool end_array() override {
    --depth_;
    return true;
  }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    const auto line = std::ranges::count(text_.substr(0, position - 1), '\n') + 1;
    throw InvalidJson(fmt::format("its JSON is invalid at byte {}{}", position,
                                  line > 1 ? fmt::format(", on line {}", line) : ""));
  }

 private:
  bool count() {
    if (++values_ > max_values_) {
      throw InvalidJson(fmt::format("its JSON has over {} values", max_values_));
    }
    return true;
  }

  std::string_view text_;
  std::size_t max_values_;
  std::size_t values_ = 0;
  int depth_ = 0;
};

}  // namespace

Json read_json(std::string_view text, std::size_t max_values) {
  JsonLimits limits(text, max_values);
  Json::sax_parse(text, &limits);
  return Json::parse(text);
}

}  // namespace onmt
