// Streams the entries of a gettext catalogue.
#include "onmt/documents/po_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/base/strings.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxPoEntryBytes = std::size_t{4} << 20;

std::string po_charset(std::string_view start) {
  constexpr std::string_view kKey = "Content-Type:text/plain;charset=";
  // The field may be wrapped over several strings.
  std::string joined(start);
  std::erase_if(joined, [](char byte) { return byte == '"' || (byte & 0xFF) <= ' '; });
  const std::size_t at = joined.find(kKey);
  if (at == std::string::npos) return "";
  const std::string_view rest = std::string_view(joined).substr(at + kKey.size());
  const std::string_view name = rest.substr(0, rest.find_first_of("\\;"));
  // A template says CHARSET. ASCII and UTF-16 are stale names in a file that an editor has saved as
  // UTF-8.
  return name == "CHARSET" || name == "ASCII" || name == "UTF-16" ? "" : std::string(name);
}

// Removes the escape that follows a backslash, and returns its byte.
std::optional<char> pop_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "ntrabfv\\\"";
  constexpr std::string_view kBytes = "\n\t\r\a\b\f\v\\\"";
  if (text.empty()) return std::nullopt;
  if (const std::size_t known = kLetters.find(text[0]); known != std::string_view::npos) {
    text.remove_prefix(1);
    return kBytes[known];
  }
  const bool hex = text[0] == 'x';
  const std::string_view digits = hex ? text.substr(1) : text.substr(0, 3);
  unsigned char byte = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), byte, hex ? 16 : 8);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return static_cast<char>(byte);
}

}  // namespace

bool PoEntry::has_flag(std::string_view flag) const {
  return std::ranges::find(flags, flag) != flags.end();
}

std::string_view PoEntry::field(std::string_view name) const {
  if (translations.empty()) return {};
  for (std::string_view fields = translations[0]; !fields.empty();) {
    std::string_view line = pop_until(fields, '\n');
    if (trim(pop_until(line, ':')) == name) return trim(line);
  }
  return {};
}

PoReader::PoReader(ByteStream stream) : lines_(std::move(stream), BadLines::kRefuse, po_charset) {
  std::string nothing;
  advance(nothing);
  if (!ended_ && !lines_.flaw().empty()) throw UserError(lines_.flaw());
}

void PoReader::advance(std::string& raw) {
  if (&raw != &blank_lines_) raw += std::exchange(blank_lines_, {});
  raw.append(line_) += lines_.ended_with_cr() ? "\r\n" : "\n";
  entry_bytes_ += line_.size() + 1;
  if (entry_bytes_ > kMaxPoEntryBytes) refuse("is in an entry longer than the limit of 4 MiB");
  ended_ = !lines_.next(line_);
  if (ended_) line_ = {};
  trimmed_ = trim(without_byte_order_marks(line_));
}

void PoReader::refuse(std::string_view problem) const {
  throw UserError(fmt::format("{}: line {} {}", lines_.name(), lines_.line_number(), problem));
}

void PoReader::unquote(std::string_view strings, std::string& text) const {
  for (; !strings.empty() && strings[0] != '#'; strings = trim(strings)) {
    if (strings[0] != '"') refuse(R"(has text outside quotes; write a quote in a string as \")");
    strings.remove_prefix(1);
    for (char found = 0; found != '"';) {
      const std::size_t at = strings.find_first_of("\"\\");
      if (at == std::string_view::npos) refuse("has a string without its closing quote");
      text += strings.substr(0, at);
      found = strings[at];
      strings.remove_prefix(at + 1);
      if (found == '"') continue;
      const std::optional<char> byte = pop_escape(strings);
      if (!byte) refuse(R"(has an unknown escape; write a backslash as \\)");
      text += *byte;
    }
  }
}

std::optional<std::string> PoReader::read_strings(std::string_view keyword, std::string& raw) {
  if (trimmed_.substr(0, trimmed_.find_first_of(" \t\"")) != keyword) return std::nullopt;
  const std::uint64_t first_line = lines_.line_number();
  bool has_string = trimmed_.find('"') != std::string_view::npos;
  std::string text;
  unquote(trim(trimmed_.substr(keyword.size())), text);
  advance(raw);
  while (!ended_ && (trimmed_.empty() || trimmed_[0] == '"')) {
    unquote(trimmed_, text);
    has_string |= !trimmed_.empty();
    advance(trimmed_.empty() ? blank_lines_ : raw);
  }
  if (has_string && find_invalid_utf8(text) == std::string_view::npos) return text;
  throw UserError(fmt::format("{}: line {} has a {} {}", lines_.name(), first_line, keyword,
                              has_string ? "whose escapes are not UTF-8" : "without a string"));
}

void PoReader::read_comments(PoEntry& entry) {
  entry.raw_comments = std::exchange(blank_lines_, {});
  bool obsolete = false;
  while (!ended_) {
    if (obsolete && !trimmed_.starts_with("#~")) return;
    obsolete = trimmed_.starts_with("#~");
    if (!trimmed_.empty() && trimmed_[0] != '#' && !trimmed_.starts_with("domain ")) {
      entry.is_message = true;
      return;
    }
    if (trimmed_.starts_with("#,")) {
      for (std::string_view flags = trimmed_.substr(2); !flags.empty();) {
        const std::string_view flag = trim(pop_until(flags, ','));
        if (!flag.empty()) entry.flags.emplace_back(flag);
      }
    }
    advance(entry.raw_comments);
  }
}

bool PoReader::next(PoEntry& entry) {
  entry = {};
  entry_bytes_ = 0;
  read_comments(entry);
  if (!entry.is_message) return !entry.raw_comments.empty();
  entry.context = read_strings("msgctxt", entry.raw_ids);
  entry.line = lines_.line_number();
  std::optional<std::string> text = read_strings("msgid", entry.raw_ids);
  if (!text) refuse("should have a msgid; is this a PO file?");
  entry.id = std::move(*text);
  entry.plural = read_strings("msgid_plural", entry.raw_ids);
  do {
    const std::string keyword =
        entry.plural ? fmt::format("msgstr[{}]", entry.translations.size()) : "msgstr";
    text = read_strings(keyword, entry.raw_translations);
    if (text) {
      entry.translations.push_back(std::move(*text));
    } else if (entry.translations.empty() || trimmed_.starts_with("msgstr")) {
      refuse(fmt::format("should have the {} for the msgid of line {}", keyword, entry.line));
    }
  } while (text && entry.plural);
  return true;
}

}  // namespace onmt
