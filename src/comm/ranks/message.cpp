// The framing of messages between processes.
#include "comm/ranks/message.h"

#include <charconv>
#include <cstring>

namespace onmt {

void append_field(std::string& bytes, std::string_view field) {
  const auto size = static_cast<std::uint32_t>(field.size());
  bytes.append(sizeof size, '\0');
  std::memcpy(&bytes[bytes.size() - sizeof size], &size, sizeof size);
  bytes += field;
}

std::optional<std::string_view> take_field(std::string_view& bytes) {
  std::uint32_t size = 0;
  if (bytes.size() < sizeof size) return std::nullopt;
  std::memcpy(&size, bytes.data(), sizeof size);
  if (bytes.size() - sizeof size < size) return std::nullopt;
  const std::string_view field = bytes.substr(sizeof size, size);
  bytes.remove_prefix(sizeof size + size);
  return field;
}

std::string encode(const Message& message) {
  std::string bytes;
  for (const std::string& field : message) append_field(bytes, field);
  return bytes;
}

Message decode(std::string_view bytes) {
  Message message;
  while (const auto field = take_field(bytes)) message.emplace_back(*field);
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
