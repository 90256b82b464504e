// The framing of messages between processes.
#include "comm/ranks/message.h"

#include <charconv>
#include <cstring>

namespace onmt {

std::string encode(const Message& message) {
  std::string bytes;
  for (const std::string& field : message) {
    const auto size = static_cast<std::uint32_t>(field.size());
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size).append(field);
  }
  return bytes;
}

Message decode(std::string_view bytes) {
  Message message;
  for (std::uint32_t size = 0; bytes.size() >= sizeof size;
       bytes.remove_prefix(sizeof size + size)) {
    std::memcpy(&size, bytes.data(), sizeof size);
    if (bytes.size() - sizeof size < size) break;
    message.emplace_back(bytes.substr(sizeof size, size));
  }
  return bytes.empty() ? message : Message{};
}

std::optional<std::int64_t> parse_count(std::string_view text) {
  std::int64_t count = 0;
  const char* end = text.data() + text.size();
  const auto [stop, status] = std::from_chars(text.data(), end, count);
  if (status != std::errc() || stop != end || text.starts_with('-')) return std::nullopt;
  return count;
}

}  // namespace onmt
