// The one reader of JSON from outside. It names nlohmann's types, so it is not in include/onmt,
// but any module may include it.
#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "onmt/base/error.h"

namespace onmt {

// Objects are sorted by key. nlohmann's ordered_json searches its keys one by one, so it suits only
// documents that we write.
using Json = nlohmann::json;

// The message says what is wrong with "its JSON", and the caller says whose that is.
struct InvalidJson : UserError {
  using UserError::UserError;
};

// Throws InvalidJson for bad syntax, nesting deeper than 32, or more than `max_values` values.
Json read_json(std::string_view text, std::size_t max_values = 1'000'000);

// Tokens and paths need not be UTF-8, which JSON requires. `indent` -1 gives one line.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace onmt
