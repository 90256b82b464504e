// Android's string resources as a document: each string, and each item of an array or a plural, is
// a passage. Android has escapes and rules for white space of its own, on top of XML's.
#include <fmt/core.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "documents/markup/cursor.h"
#include "documents/markup/pieces.h"
#include "documents/markup/syntax.h"
#include "documents/translate/filled_document.h"
#include "onmt/documents/placeholders.h"
#include "onmt/documents/xml_reader.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Reads a string's content as the app shows it.
class ResourceReader {
 public:
  MarkedText read(const XmlNode& string) {
    add_children(string);
    flush();
    return std::move(marked_);
  }

 private:
  void add_children(const XmlNode& parent) {
    for (const XmlNode& node : parent.children) {
      if (node.is_text()) {
        add_text(node.text);
        continue;
      }
      add_pending_space();
      flush();
      if (node.name == "xliff:g" || node.children.empty()) {
        Piece whole{node.children.empty() ? Piece::kPoint : Piece::kProtected, node.all_text()};
        node.append_raw(whole.bytes);
        marked_.push_back(std::move(whole));
      } else {
        pairs_.start({.bytes = node.raw}, "", true);
        add_children(node);
        flush();
        pairs_.end({.bytes = node.raw_end}, "", true);
      }
    }
  }

  // Double quotes are not shown. Outside them, a run of white space is one space.
  void add_text(std::string_view text) {
    for (TextCursor cursor{text}; cursor.at < text.size();) {
      if (!quoted_ && cursor.skip_spaces()) {
        has_space_ = !text_.empty() || !marked_.empty();
      } else if (cursor.take("\"")) {
        quoted_ = !quoted_;
      } else {
        add_pending_space();
        if (!take_tag(cursor) && !take_code_units(cursor)) take_byte(cursor);
      }
    }
  }

  // HTML inside the text keeps the quotes of its attributes, even if they are not escaped.
  bool take_tag(TextCursor& cursor) {
    const std::string_view rest = cursor.text.substr(cursor.at);
    const std::string_view tag = rest.substr(0, leading_tag(rest).size);
    if (tag.empty() || tag.find('\\') != std::string_view::npos) return false;
    text_ += tag;
    return cursor.take(tag);
  }

  // A run like \uD83D\uDE00, which is UTF-16.
  bool take_code_units(TextCursor& cursor) {
    constexpr std::size_t kDigits = 4;
    icu::UnicodeString units;
    for (TextCursor ahead = cursor; ahead.take("\\u"); cursor = ahead) {
      const std::string digits(ahead.text.substr(ahead.at, kDigits));
      const auto is_hex = [](unsigned char byte) { return std::isxdigit(byte) != 0; };
      if (digits.size() < kDigits || !std::ranges::all_of(digits, is_hex)) break;
      const auto unit = static_cast<char16_t>(std::stoi(digits, nullptr, 16));
      units += std::min<char16_t>(unit, kReplacementCharacter);  // XML forbids those above it
      ahead.at += kDigits;
    }
    units.toUTF8String(text_);
    return units.length() > 0;
  }

  void take_byte(TextCursor& cursor) {
    const bool escaped = cursor.take("\\");
    if (cursor.at == cursor.text.size()) return;
    const char byte = cursor.text[cursor.at++];
    text_ += escaped && byte == 'n' ? '\n' : escaped && byte == 't' ? '\t' : byte;
  }

  void add_pending_space() {
    if (std::exchange(has_space_, false)) text_ += ' ';
  }

  void flush() { append_lines(marked_, std::exchange(text_, {}), LineBreaks::kGuess, false); }

  MarkedText marked_;
  TagPairs pairs_{marked_};
  std::string text_;  // since the last tag
  bool quoted_ = false;
  bool has_space_ = false;
};

// `written` is the string so far.
std::string with_android_escapes(std::string_view text, std::string_view written) {
  std::string escaped;
  for (const char byte : text) {
    const bool is_first = escaped.empty() && written.empty();
    const bool follows_space = (escaped.empty() ? written : escaped).ends_with(' ');
    if (byte == '\n' || byte == '\t') {
      escaped += byte == '\n' ? "\\n" : "\\t";
    } else if ((byte & 0xFF) < ' ' || (byte == ' ' && (is_first || follows_space))) {
      escaped += fmt::format("\\u{:04X}", int{byte});
    } else {
      const std::string_view special = is_first ? "\\'\"@?" : "\\'\"";
      if (special.find(byte) != special.npos) escaped += '\\';
      escaped += byte;
    }
  }
  return escaped;
}

std::string spelled_resource(const MarkedText& translation, bool in_cdata) {
  const bool is_format = std::ranges::any_of(translation, [](const Piece& piece) {
    const auto is_directive = [](const Placeholder& it) { return it.kind == Placeholder::kPrintf; };
    return piece.kind != Piece::kText &&
           std::ranges::any_of(find_placeholders(piece.text), is_directive);
  });
  std::string written;
  for (Piece piece : translation) {
    if (is_format && piece.kind == Piece::kText) piece.text = replace_all(piece.text, "%", "%%");
    piece.text = with_android_escapes(piece.text, written);
    written += in_cdata ? piece.text : write_markup({piece});
  }
  if (written.ends_with(' ')) written.replace(written.size() - 1, 1, "\\u0020");
  return in_cdata ? "<![CDATA[" + replace_all(written, "]]>", "]]]]><![CDATA[>") + "]]>" : written;
}

bool is_string_resource(const XmlNode& element, XmlAncestors ancestors) {
  if (ancestors.empty()) return false;
  const XmlNode& parent = ancestors.back();
  const bool is_item =
      element.name == "item" && (parent.name == "string-array" || parent.name == "plurals");
  return (element.name == "string" || is_item) && element.attribute("translatable") != "false" &&
         parent.attribute("translatable") != "false";
}

}  // namespace

void read_android_strings(std::string_view text, FilledDocument& document) {
  const auto keep = [&](std::string_view raw) { document.keep(raw); };
  const auto add = [&](const XmlNode& string, XmlAncestors /*ancestors*/) {
    const std::string content(trim(string.all_text()));
    const bool is_reference = content.starts_with('@') || content.starts_with('?');
    MarkedText source = protect(ResourceReader().read(string), Protection(true));
    if (is_reference || !has_letter_or_digit(plain_text(source))) {
      std::string raw;
      string.append_raw(raw);
      return keep(raw);
    }
    const bool in_cdata =
        string.children.size() == 1 && trim(string.children[0].raw).starts_with("<![CDATA[");
    keep(string.raw);
    document.add_gap(std::move(source), string.line, [in_cdata](const MarkedText& translation) {
      return spelled_resource(translation, in_cdata);
    });
    keep(string.raw_end);
  };
  read_xml(ByteStream(document.name(), text), {is_string_resource, add, keep});
}

}  // namespace onmt
