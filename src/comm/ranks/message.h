// The framing of messages between processes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

// What the processes of a job tell each other: a list of byte strings, each sent after its length.
using Message = std::vector<std::string>;

std::string encode(const Message& message);
// Empty if `bytes` is malformed.
Message decode(std::string_view bytes);

// Digits alone, or nothing.
std::optional<std::int64_t> parse_count(std::string_view text);

}  // namespace onmt
