// Builds marked text: pairs its tags, and finds its line breaks and protected spans.
#include "documents/markup/pieces.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>

#include "documents/markup/cursor.h"
#include "documents/markup/syntax.h"
#include "onmt/documents/placeholders.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// Tags that stay open under more than this many are taken to have no end.
constexpr std::size_t kDeepestTags = 100;

// A tag that a reader of the document would see, such as "<b>" in a message of a program.
void append_tag_of_text(MarkedText& marked, TagPairs& pairs, Piece piece, std::string_view after) {
  const Tag tag = leading_tag(piece.text);
  const std::string name = to_lower(tag.name);
  const Element element = html_element(name);
  const Tag::Kind kind = tag.kind;
  if (element == Element::kBlock || element == Element::kLineBreak) {
    const bool wraps = element == Element::kLineBreak && !marked.empty() &&
                       continues_sentence(marked.back().text, after);
    piece.kind = wraps ? Piece::kPoint : Piece::kBreak;
    marked.push_back(std::move(piece));
  } else if (kind == Tag::kEmpty || element == Element::kVoid) {
    piece.kind = element == Element::kUnknown ? Piece::kProtected : Piece::kPoint;
    marked.push_back(std::move(piece));
  } else if (kind == Tag::kEnd) {
    pairs.end(std::move(piece), name);
  } else {
    pairs.start(std::move(piece), name);
    // Without an end tag it is a word, as in "Usage: copy <file>".
    if (element == Element::kUnknown || element == Element::kCode) {
      marked.back().kind = Piece::kProtected;
      marked.back().sequential = false;
    }
  }
}

// Consecutive kText pieces, read from left to right. A span may reach over several, as a URL with
// "&amp;" in it does.
struct TextRun {
  // The next `size` bytes of their text.
  MarkedText take(std::size_t size) {
    MarkedText parts;
    while (size > 0) {
      const Piece& piece = pieces.front();
      const std::size_t end = std::min(piece.text.size(), done + size);
      parts.push_back(piece.part(done, end));
      size -= end - done;
      done = end == piece.text.size() ? 0 : end;
      if (done == 0) pieces = pieces.subspan(1);
    }
    return parts;
  }

  std::span<const Piece> pieces;
  std::size_t done = 0;  // of the first piece's text
};

using Finder = std::function<std::vector<Placeholder>(std::string_view)>;

void cut_out_of_run(TextRun run, const Finder& find, MarkedText& cut, TagPairs& pairs) {
  const std::string text = plain_text({run.pieces.begin(), run.pieces.end()});
  std::string_view rest = text;
  for (const Placeholder& found : find(text)) {
    std::ranges::move(run.take(found.text.data() - rest.data()), std::back_inserter(cut));
    rest = {found.text.end(), rest.end()};
    const MarkedText parts = run.take(found.text.size());
    const bool is_spelled =
        std::ranges::any_of(parts, [](const Piece& it) { return !it.bytes.empty(); });
    Piece span{found.kind == Placeholder::kBranch ? Piece::kBreak : Piece::kProtected,
               std::string(found.text), is_spelled ? write_markup(parts) : "", found.sequential};
    if (found.kind == Placeholder::kTag) {
      append_tag_of_text(cut, pairs, std::move(span), rest);
    } else {
      cut.push_back(std::move(span));
    }
  }
  std::ranges::move(run.take(rest.size()), std::back_inserter(cut));
  cut.insert(cut.end(), run.pieces.begin(), run.pieces.end());  // empty CDATA sections
}

MarkedText cut_out(const MarkedText& marked, const Finder& find) {
  MarkedText cut;
  TagPairs pairs(cut);
  for (auto piece = marked.begin(); piece != marked.end(); ++piece) {
    if (piece->kind == Piece::kOpen) {
      pairs.start(*piece, "", true);
    } else if (piece->kind == Piece::kClose) {
      pairs.end(*piece, "", true);
    } else if (piece->kind == Piece::kText) {
      const auto end = std::find_if(piece, marked.end(),
                                    [](const Piece& it) { return it.kind != Piece::kText; });
      cut_out_of_run({{piece, end}}, find, cut, pairs);
      piece = end - 1;
    } else {
      cut.push_back(*piece);
      if (piece->kind != Piece::kProtected) continue;
      cut.back().sequential |= std::ranges::any_of(find(piece->text), &Placeholder::sequential);
    }
  }
  return cut;
}

// The tag, if the piece is one that a reader of the document would see.
Tag tag_of_text(const Piece& piece) {
  const Tag tag = piece.kind == Piece::kText ? Tag() : leading_tag(piece.text);
  return piece.bytes.empty() && tag.size == piece.text.size() ? tag : Tag();
}

// How many pieces the element has that starts `pieces`. It is 0 if the element has no end, crosses
// another, or holds a tag of the document's own syntax.
std::size_t element_size(std::span<const Piece> pieces, const std::string& name) {
  int open_pairs = 0;
  int open_namesakes = 0;
  for (std::size_t i = 0; i < pieces.size() && pieces[i].bytes.empty(); ++i) {
    open_pairs += pieces[i].nesting();
    if (open_pairs < 0) break;
    const Tag tag = tag_of_text(pieces[i]);
    if (to_lower(tag.name) != name || tag.kind == Tag::kEmpty) continue;
    open_namesakes += tag.kind == Tag::kStart ? 1 : -1;
    if (open_namesakes == 0) return open_pairs == 0 ? i + 1 : 0;
  }
  return 0;
}

// HTML inside a message has a page's rules: code, scripts and translate="no" become one piece each.
MarkedText with_untranslated_elements_joined(MarkedText marked) {
  MarkedText joined;
  std::size_t unended = 0;  // elements with no end tag; the search stops after many
  for (std::span<Piece> rest = marked; !rest.empty();) {
    const Tag tag = tag_of_text(rest.front());
    const std::string name = to_lower(tag.name);
    const Element element = html_element(name);
    const bool is_copied =
        tag.kind == Tag::kStart && unended < kDeepestTags &&
        (element == Element::kCode || element == Element::kScript || tag.forbids_translation());
    const std::size_t size = is_copied ? element_size(rest, name) : 0;
    if (size == 0) {
      unended += is_copied ? 1 : 0;
      joined.push_back(std::move(rest.front()));
      rest = rest.subspan(1);
      continue;
    }
    const bool is_block = element == Element::kBlock || element == Element::kScript;
    Piece& whole = joined.emplace_back(Piece{is_block ? Piece::kBreak : Piece::kProtected});
    for (const Piece& piece : rest.first(size)) {
      whole.text += piece.text;
      whole.sequential |= piece.kind == Piece::kProtected && piece.sequential;
    }
    rest = rest.subspan(size);
  }
  return joined;
}

}  // namespace

Piece Piece::part(std::size_t begin, std::size_t end) const {
  if (begin == 0 && end == text.size()) return *this;
  std::string cut = text.substr(begin, end - begin);
  // Equal sizes mean that there is no escape; comparing the bytes would make many cuts quadratic.
  return {kText, cut, bytes.size() == text.size() ? cut : ""};
}

std::string plain_text(const MarkedText& marked) {
  std::string text;
  for (const Piece& piece : marked) text += piece.text;
  return text;
}

MarkedText protect(const MarkedText& marked, const Protection& protection) {
  return with_untranslated_elements_joined(
      cut_out(marked, [&](std::string_view text) { return protection.find(text); }));
}

MarkedText with_tags_of_text(const MarkedText& marked) {
  return cut_out(marked, [](std::string_view text) {
    std::vector<Placeholder> found = find_placeholders(text);
    std::erase_if(found, [](const Placeholder& it) { return it.kind != Placeholder::kTag; });
    return found;
  });
}

bool stands_for_number(std::string_view placeholder) {
  if (placeholder.empty() || placeholder == "#") return !placeholder.empty();
  if (std::string_view("%${#").find(placeholder[0]) == std::string_view::npos) return false;
  const std::string text = to_lower(placeholder);
  const auto has = [&](const char* part) { return text.find(part) != std::string::npos; };
  const bool by_type =
      text[0] == '%' && std::string_view("diuf").find(placeholder.back()) != text.npos;
  return by_type || has("<pri") || (has("count") && !has("account") && !has("country")) ||
         has("num") || has("total") || has("{n}") || has("(n)") || text == "%n";
}

void TagPairs::start(Piece tag, std::string key, bool firm) {
  if (open_.size() == kDeepestTags) open_.pop_front();
  open_.push_back({marked_.size(), std::move(key), firm});
  tag.kind = Piece::kPoint;
  tag.sequential = true;
  marked_.push_back(std::move(tag));
}

std::optional<std::size_t> TagPairs::end(Piece tag, std::string_view key, bool firm) {
  const auto found = std::find_if(open_.rbegin(), open_.rend(), [&](const Start& start) {
    return start.firm || (!firm && start.key == key);
  });
  const bool paired = found != open_.rend() && found->firm == firm;
  tag.kind = paired ? Piece::kClose : Piece::kPoint;
  tag.sequential = !paired;
  marked_.push_back(std::move(tag));
  if (!paired) return std::nullopt;
  const std::size_t place = found->place;
  marked_[place].kind = Piece::kOpen;
  marked_[place].sequential = false;
  open_.erase(std::prev(found.base()), open_.end());
  return place;
}

std::optional<std::size_t> TagPairs::innermost() const {
  return open_.empty() ? std::nullopt : std::optional(open_.back().place);
}

Element html_element(std::string_view name) {
  static const auto kElements = [] {
    std::map<std::string_view, Element> elements;
    const auto add = [&elements](Element element, std::string_view names) {
      for (const std::string_view each : split_words(names)) elements[each] = element;
    };
    add(Element::kInline,
        "a abbr b bdi bdo big cite data del dfn em font i ins mark q ruby s small span strike "
        "strong sub sup time u");
    add(Element::kCode, "code kbd math samp svg tt var xliff:g");
    add(Element::kCode, "apiname cmdname codeblock codeph filepath");  // DITA
    add(Element::kCode, "command filename literal programlisting");    // DocBook
    add(Element::kVoid, "area embed img input param source track wbr");
    add(Element::kLineBreak, "br");
    add(Element::kBlock,
        "address article aside base blockquote body button caption col colgroup dd details dialog "
        "div dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html "
        "legend li main menu meta nav noscript ol optgroup option p pre rt section select summary "
        "table tbody td textarea tfoot th thead title tr ul");
    add(Element::kScript, "script style");
    return elements;
  }();
  const auto found = kElements.find(name);
  return found == kElements.end() ? Element::kUnknown : found->second;
}

bool continues_sentence(std::string_view before, std::string_view after) {
  before = trim(before);
  after = trim(after);
  if (before.empty() || after.empty()) return false;
  return std::string_view(".:!?").find(before.back()) == std::string_view::npos &&
         u_islower(static_cast<UChar32>(pop_character(after))) != 0;
}

void append_lines(MarkedText& marked, std::string_view text, LineBreaks breaks, bool verbatim) {
  const auto append = [&](Piece::Kind kind, std::string_view part) {
    if (!part.empty())
      marked.push_back({kind, std::string(part), std::string(verbatim ? part : "")});
  };
  for (std::size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n')) {
    while (at > 0 && is_ascii_space(text[at - 1])) --at;
    TextCursor cursor{text, at};
    const std::string_view gap = cursor.take_while(is_ascii_space);
    const std::string_view before = text.substr(0, at);
    text.remove_prefix(cursor.at);
    // Indented lines of a message are rows of a list, whatever they start with.
    const bool wraps =
        breaks == LineBreaks::kWrap ||
        (breaks == LineBreaks::kGuess && gap.ends_with('\n') && continues_sentence(before, text));
    append(Piece::kText, before);
    append(wraps && std::ranges::count(gap, '\n') == 1 ? Piece::kWrap : Piece::kBreak, gap);
  }
  append(Piece::kText, text);
}

}  // namespace onmt
