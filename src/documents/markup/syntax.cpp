// Recognises tags, character references and printf's directives at the start of a text.
#include "documents/markup/syntax.h"

#include <fmt/core.h>

#include <algorithm>

#include "documents/markup/cursor.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

bool is_name_byte(char byte) {
  return is_word_byte(byte) || byte == ':' || byte == '-' || byte == '.' || (byte & 0x80) != 0;
}

bool is_attribute_byte(char byte) {
  return std::string_view(" \t\r\n\f\"'<>/=").find(byte) == std::string_view::npos;
}

// Code that a template engine replaces. Its quotes do not end an attribute: href="{% url "a" %}".
bool take_template_code(TextCursor& cursor) {
  constexpr std::size_t kLongest = 200;
  const std::string_view ahead = cursor.text.substr(cursor.at, kLongest);
  for (const auto& [start, end] :
       {std::pair("{{", "}}"), std::pair("{%", "%}"), std::pair("<?", "?>")}) {
    if (!ahead.starts_with(start)) continue;
    const std::size_t close = ahead.find(end, 2);
    return close < ahead.find('<', 2) && cursor.take(ahead.substr(0, close + 2));
  }
  return false;
}

// `angles` counts down the "<" that quoted values may hold, which keeps a scan of many unfinished
// tags linear.
bool read_value(TextCursor& cursor, int& angles, std::string_view& value) {
  const char quote = cursor.peek();
  if (!cursor.take_one_of("\"'")) {
    value = cursor.take_while(
        [](char byte) { return is_attribute_byte(byte) || byte == '/' || byte == '='; });
    return !value.empty();
  }
  const std::size_t start = cursor.at;
  while (cursor.at < cursor.text.size() && cursor.peek() != quote) {
    if (take_template_code(cursor)) continue;
    if (cursor.peek() == '<' && --angles < 0) return false;
    ++cursor.at;
  }
  value = cursor.text.substr(start, cursor.at - start);
  return cursor.take({&quote, 1});
}

// "12$", which numbers an argument.
bool take_argument_number(TextCursor& cursor) {
  TextCursor ahead = cursor;
  if (ahead.take_while(is_ascii_digit).empty() || !ahead.take("$")) return false;
  cursor = ahead;
  return true;
}

bool take_width(TextCursor& cursor) {
  if (!cursor.take("*")) return !cursor.take_while(is_ascii_digit).empty();
  take_argument_number(cursor);
  return true;
}

}  // namespace

bool Tag::has(std::string_view attribute, std::string_view value) const {
  return std::ranges::any_of(attributes, [&](const auto& present) {
    return to_lower(present.first) == attribute && to_lower(present.second) == value;
  });
}

bool Tag::forbids_translation() const {
  const auto is_class = [](const auto& attribute) {
    return to_lower(attribute.first) == "class" &&
           is_listed("notranslate", to_lower(attribute.second));
  };
  return has("translate", "no") || has("its:translate", "no") || has("translatable", "false") ||
         std::ranges::any_of(attributes, is_class);
}

Tag leading_tag(std::string_view text) {
  TextCursor cursor{text};
  Tag tag;
  if (!cursor.take("<")) return {};
  if (cursor.take("/")) tag.kind = Tag::kEnd;
  const bool numbered = is_ascii_digit(cursor.peek());
  if (!is_word_byte(cursor.peek()) && (cursor.peek() & 0x80) == 0) return {};
  tag.name = cursor.take_while(numbered ? is_ascii_digit : is_name_byte);
  const std::size_t after_name = cursor.at;
  for (int angles = 8;;) {
    const bool spaced = cursor.skip_spaces();
    if (tag.kind == Tag::kStart && cursor.take("/>")) {
      tag.kind = Tag::kEmpty;
      break;
    }
    if (cursor.take(">")) break;
    if (numbered || tag.kind == Tag::kEnd || (!spaced && cursor.at == after_name)) return {};
    if (take_template_code(cursor)) continue;
    // Browsers pass over a stray quote, as in href="a"".
    if (!tag.attributes.empty() && !tag.has_bare_attribute && cursor.take_one_of("\"'")) continue;
    auto& [name, value] = tag.attributes.emplace_back(cursor.take_while(is_attribute_byte), "");
    if (name.empty()) return {};
    cursor.skip_spaces();
    if (!cursor.take("=")) {
      tag.has_bare_attribute = true;
      continue;
    }
    cursor.skip_spaces();
    if (!read_value(cursor, angles, value)) return {};
  }
  tag.size = cursor.at;
  return tag;
}

void set_attribute(std::string& raw, std::string_view name, std::string_view value) {
  const Tag tag = leading_tag(raw);
  if (tag.size == 0) return;
  for (const auto& [present, old_value] : tag.attributes) {
    if (present != name) continue;
    raw.replace(old_value.data() - raw.data(), old_value.size(), value);
    return;
  }
  raw.insert(tag.size - (tag.kind == Tag::kEmpty ? 2 : 1), fmt::format(R"( {}="{}")", name, value));
}

std::size_t leading_reference(std::string_view text) {
  TextCursor cursor{text};
  if (!cursor.take("&")) return 0;
  const auto is_entity_byte = [](char byte) { return is_name_byte(byte) && (byte & 0x80) == 0; };
  const bool numeric = cursor.take("#");
  if (!numeric && !is_ascii_letter(cursor.peek())) return 0;
  const bool named = !cursor.take_while(numeric ? is_word_byte : +is_entity_byte).empty();
  return named && cursor.take(";") ? cursor.at : 0;
}

Directive leading_directive(std::string_view text, bool in_format_string) {
  TextCursor cursor{text};
  if (!cursor.take("%")) return {};
  if (cursor.take("%")) return {cursor.at, false};
  bool named = take_argument_number(cursor);
  if (!named && cursor.take("(")) {
    named = !cursor.take_while(is_name_byte).empty() && cursor.take(")");
    if (!named) return {};
  }
  const std::string_view flags = in_format_string ? "-+#0' " : "-+#0'";
  const std::string_view used =
      cursor.take_while([&](char byte) { return flags.find(byte) != std::string_view::npos; });
  const bool has_width = take_width(cursor);
  if (!in_format_string && !has_width && used == "-") return {};
  if (cursor.take(".") && !take_width(cursor) && !in_format_string) return {};
  // gettext's %<PRIu64>, and Ruby's %<name>s
  if (cursor.take("<")) {
    const std::string_view name = cursor.take_while(is_word_byte);
    if (name.empty() || !cursor.take(">")) return {};
    if (name.starts_with("PRI")) return {cursor.at, !named};
    if (is_ascii_letter(cursor.peek())) ++cursor.at;
    return {cursor.at, false};
  }
  for (const std::string_view size :
       {"hh", "ll", "I64", "I32", "h", "l", "L", "q", "j", "z", "t"}) {
    TextCursor ahead = cursor;
    if (ahead.take(size) && is_ascii_letter(ahead.peek())) return {ahead.at + 1, !named};
  }
  if (!is_ascii_letter(cursor.peek()) && cursor.peek() != '@') return {};
  return {cursor.at + 1, !named};
}

}  // namespace onmt
