// Reads and writes XML and HTML as marked text.
//
// No parser library is used, because each either refuses or repairs a fragment that is not well
// formed, and none gives back the bytes of a tag as they were written.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "documents/markup/cursor.h"
#include "documents/markup/pieces.h"
#include "documents/markup/syntax.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// The named references that are part of words and sentences. Others are protected as symbols.
const std::map<std::string_view, char32_t>& named_characters() {
  static const auto kCharacters = [] {
    std::map<std::string_view, char32_t> characters;
    const auto add = [&characters](std::string_view names, std::u32string_view values) {
      std::size_t place = 0;
      for (const std::string_view name : split_words(names)) characters[name] = values[place++];
    };
    add("amp lt gt quot apos nbsp shy iexcl iquest laquo raquo ndash mdash lsquo rsquo sbquo ldquo "
        "rdquo bdquo hellip euro pound szlig",
        U"&<>\"'\u00A0\u00AD¡¿«»–—‘’‚“”„…€£ß");
    add("Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute "
        "Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml Oslash Ugrave Uacute Ucirc Uuml "
        "Yacute THORN Yuml OElig Scaron",
        U"ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÐÑÒÓÔÕÖØÙÚÛÜÝÞŸŒŠ");
    add("agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml igrave iacute "
        "icirc iuml eth ntilde ograve oacute ocirc otilde ouml oslash ugrave uacute ucirc uuml "
        "yacute thorn yuml oelig scaron",
        U"àáâãäåæçèéêëìíîïðñòóôõöøùúûüýþÿœš");
    return characters;
  }();
  return kCharacters;
}

// What "&name;" or "&#N;" stands for, or 0.
char32_t referenced_character(std::string_view reference) {
  TextCursor cursor{reference.substr(0, reference.size() - 1), 1};
  if (!cursor.take("#")) {
    const auto found = named_characters().find(cursor.text.substr(1));
    return found == named_characters().end() ? 0 : found->second;
  }
  const int base = cursor.take_one_of("xX") ? 16 : 10;
  const auto code = parse_integer<std::uint32_t>(cursor.text.substr(cursor.at), base).value_or(0);
  const bool is_character = code >= ' ' && code <= 0x10FFFF && (code < 0xD800 || code >= 0xE000);
  return is_character ? code : 0;
}

class FragmentReader {
 public:
  explicit FragmentReader(std::string_view fragment) : rest_(fragment) {}

  MarkedText read() {
    std::size_t text_size = 0;
    while (text_size < rest_.size()) {
      text_size = std::min(rest_.find_first_of("<&", text_size), rest_.size());
      const std::string_view ahead = rest_.substr(text_size);
      const Tag tag = leading_tag(ahead);
      const std::size_t size = std::max({tag.size, leading_reference(ahead), special_size(ahead)});
      if (size == 0) {
        ++text_size;
        continue;
      }
      add_text(take(std::exchange(text_size, 0)));
      if (tag.size > 0) {
        add_tag(tag);
      } else {
        add_special(take(size));
      }
    }
    add_text(rest_);
    settle_elements();
    protect_unended_blocks();
    return std::move(marked_);
  }

 private:
  // What is known of a start tag, by its place in `marked_`.
  struct Start {
    Element element = Element::kUnknown;
    bool untranslated = false;
    bool has_text = false;  // of its own
    std::size_t blocks_before = 0;
    std::optional<std::size_t> parent, end;
  };

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void add(Piece::Kind kind, std::string_view bytes, std::string text = "") {
    marked_.push_back({kind, std::move(text), std::string(bytes)});
  }

  // The size of a comment, a CDATA section, a processing instruction or a declaration, or 0.
  std::size_t special_size(std::string_view text) {
    constexpr std::pair<std::string_view, std::string_view> kEnclosures[] = {
        {"<!--", "-->"}, {"<![CDATA[", "]]>"}, {"<?", "?>"}, {"<!", ">"}};
    for (auto [start, end] : kEnclosures) {
      if (!text.starts_with(start)) continue;
      if (absent_ends_.contains(end)) return 0;
      const std::size_t bracket = start == "<!" ? text.find_first_of("[>") : text.npos;
      const bool has_subset = bracket != text.npos && text[bracket] == '[' &&
                              text.starts_with("<!DOCTYPE") && !absent_ends_.contains("]>");
      if (has_subset) end = "]>";
      const std::size_t at = text.find(end, start.size());
      if (at != std::string_view::npos) return at + end.size();
      absent_ends_.insert(end);
      return 0;
    }
    return 0;
  }

  void note_text() {
    const std::optional<std::size_t> parent = pairs_.innermost();
    (parent ? starts_[*parent].has_text : top_has_text_) = true;
  }

  void add_text(std::string_view text) {
    // A plain space between two elements separates words, and a line break only lays them out.
    const bool between_words = text == " " && !marked_.empty() && !rest_.empty() &&
                               marked_.back().kind == Piece::kClose && !rest_.starts_with("</");
    if (between_words || !is_blank(text)) note_text();
    const std::optional<std::size_t> parent = pairs_.innermost();
    const bool flows = parent && !marked_[*parent].bytes.starts_with("<pre");
    append_lines(marked_, text, flows ? LineBreaks::kWrap : LineBreaks::kBreak, true);
  }

  void add_special(std::string_view bytes) {
    constexpr std::string_view kData = "<![CDATA[";
    if (bytes.starts_with('&')) {
      std::string text;
      if (const char32_t character = referenced_character(bytes)) append_utf8(text, character);
      note_text();
      add(text.empty() ? Piece::kProtected : Piece::kText, bytes, text);
    } else if (bytes.starts_with(kData)) {
      note_text();
      add(Piece::kText, bytes,
          std::string(bytes.substr(kData.size(), bytes.size() - kData.size() - 3)));
    } else {
      add(bytes.starts_with("<!--") || bytes.starts_with("<?") ? Piece::kPoint : Piece::kBreak,
          bytes);
    }
  }

  // From the start tag to the end of the end tag.
  std::size_t script_size(const Tag& tag, const std::string& name) const {
    for (std::size_t at = rest_.find("</", tag.size); at != rest_.npos;
         at = rest_.find("</", at + 1)) {
      const Tag end = leading_tag(rest_.substr(at));
      if (end.size > 0 && to_lower(end.name) == name) return at + end.size;
    }
    return rest_.size();
  }

  void add_tag(const Tag& tag) {
    const std::string name = to_lower(tag.name);
    const Element element = html_element(name);
    if (element == Element::kScript && tag.kind == Tag::kStart) {
      ++blocks_;
      return add(Piece::kBreak, take(script_size(tag, name)));
    }
    Piece piece{.bytes = std::string(take(tag.size))};
    const bool is_block = element == Element::kBlock;
    if (element == Element::kLineBreak) {
      const bool wraps = !marked_.empty() && continues_sentence(marked_.back().text, rest_);
      add(wraps ? Piece::kPoint : Piece::kBreak, piece.bytes);
    } else if (tag.kind == Tag::kEmpty || name == "img" || name == "wbr") {
      add(is_block ? Piece::kBreak : Piece::kPoint, piece.bytes);
    } else if (tag.kind == Tag::kStart) {
      starts_[marked_.size()] = {element, element == Element::kCode || tag.forbids_translation(),
                                 false, blocks_, pairs_.innermost()};
      pairs_.start(std::move(piece), name);
      if (is_block) marked_.back().kind = Piece::kBreak;
    } else if (const std::optional<std::size_t> start = pairs_.end(std::move(piece), name)) {
      end_element(*start);
    } else if (is_block) {
      marked_.back().kind = Piece::kBreak;
    }
    blocks_ += is_block ? 1 : 0;
  }

  void end_element(std::size_t place) {
    Start& start = starts_[place];
    if (blocks_ > start.blocks_before) start.element = Element::kBlock;
    start.end = marked_.size() - 1;
    if (!start.untranslated) return;
    Piece whole{Piece::kProtected};
    for (std::size_t i = place; i < marked_.size(); ++i) {
      whole.text += marked_[i].text;
      whole.bytes += marked_[i].bytes;
    }
    marked_.resize(place);
    marked_.push_back(std::move(whole));
    start.end = place;
    starts_.erase(starts_.upper_bound(place), starts_.end());
  }

  // An element that HTML does not know is inline if it is within text, and a block otherwise.
  void settle_elements() {
    for (auto& [place, start] : starts_) {
      const bool within_text = start.parent ? starts_[*start.parent].has_text : top_has_text_;
      const bool is_block =
          start.element == Element::kBlock ||
          (!within_text && (start.element == Element::kUnknown || start.element == Element::kVoid));
      if (start.element != Element::kBlock) start.has_text |= within_text;
      if (is_block && start.end) marked_[place].kind = marked_[*start.end].kind = Piece::kBreak;
      if (start.element == Element::kVoid) marked_[place].sequential = false;
    }
  }

  // HTML may leave out </p>, </li> and the like. Such a block ends with its parent, at its next
  // sibling, and if it is a paragraph at any block.
  std::size_t implied_end(std::size_t place) const {
    const std::string name = to_lower(leading_tag(marked_[place].bytes).name);
    while (++place < marked_.size()) {
      const std::string next = to_lower(leading_tag(marked_[place].bytes).name);
      if (html_element(next) != Element::kBlock) continue;
      const auto start = starts_.find(place);
      if (name == "p" || next == name || start == starts_.end() || !start->second.end) break;
      place = *start->second.end;
    }
    return place;
  }

  void protect_unended_blocks() {
    std::size_t done = 0;
    for (const auto& [place, start] : starts_) {
      if (place < done || !start.untranslated || start.end || start.element != Element::kBlock)
        continue;
      done = implied_end(place);
      for (std::size_t i = place; i < done; ++i) {
        if (marked_[i].kind == Piece::kText) marked_[i].kind = Piece::kProtected;
      }
    }
  }

  std::string_view rest_;
  MarkedText marked_;
  TagPairs pairs_{marked_};
  std::map<std::size_t, Start> starts_;
  bool top_has_text_ = false;
  std::size_t blocks_ = 0;                  // the tags of blocks so far
  std::set<std::string_view> absent_ends_;  // known to be missing, so not searched for again
};

}  // namespace

MarkedText read_markup(std::string_view fragment) {
  return FragmentReader(fragment).read();
}

std::string write_markup(const MarkedText& marked) {
  std::string bytes;
  for (const Piece& piece : marked) {
    bytes += piece.bytes;
    for (const char byte : piece.bytes.empty() ? std::string_view(piece.text) : "") {
      if (byte == '&' || byte == '<' || byte == '>') {
        bytes += byte == '&' ? "&amp;" : byte == '<' ? "&lt;" : "&gt;";
      } else if ((byte & 0xFF) < 0x20 && byte != '\n' && byte != '\t') {
        bytes += fmt::format("&#{};", int{byte});
      } else {
        bytes += byte;
      }
    }
  }
  return bytes;
}

}  // namespace onmt
