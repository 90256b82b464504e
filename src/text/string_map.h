// A hash map of strings that is searched with views.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace onmt {

struct StringHash {
  using is_transparent = void;
  std::size_t operator()(std::string_view text) const {
    return std::hash<std::string_view>{}(text);
  }
};

// A map whose `find` takes a view without copying it.
template <typename Value>
using StringMap = std::unordered_map<std::string, Value, StringHash, std::equal_to<>>;

}  // namespace onmt
