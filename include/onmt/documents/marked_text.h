// Text with tags and protected spans in it, whatever format it came from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

struct Piece {
  enum Kind : std::uint8_t {
    kText,
    kOpen,       // a start tag; it goes before the words that translate those inside
    kClose,      // ends the nearest kOpen that is not yet closed; every kOpen has one
    kPoint,      // a tag or comment that encloses nothing and is no word
    kProtected,  // stands for a word, and is never translated: a placeholder, a URL, code
    kWrap,       // a line break that only wraps a sentence; dropped if its translation is too short
    kBreak,      // ends a sentence and stays where it is: a block's tag, a line break
  };

  Kind kind = kText;
  // What a reader sees, with no escapes; empty for a tag of the document's own syntax.
  std::string text;
  // How the document spells it. If this is empty, the document's writer escapes `text`.
  std::string bytes;
  // Sequential pieces keep their order in a translation. Such a piece is a kProtected that takes
  // the next argument, as "%s" does, or a kPoint that is a start or end tag without a partner.
  bool sequential = false;
  // For a kProtected that stands for a number: a number that the model reads in its place, if any.
  std::string example;

  // Bytes [begin, end) of a kText's `text`, spelled as before if that needs no escapes.
  Piece part(std::size_t begin, std::size_t end) const;

  // What it adds to the depth of nesting: 1 for kOpen, -1 for kClose, and else 0.
  int nesting() const { return kind == kOpen ? 1 : kind == kClose ? -1 : 0; }

  bool operator==(const Piece&) const = default;
};

// A translation has the source's pieces, each once and well nested, with new kText between them.
using MarkedText = std::vector<Piece>;

// The `text` of all pieces.
std::string plain_text(const MarkedText& marked);

class Protection;

// Cuts what `protection` finds out of the kText pieces. Throws UserError as Protection::find does.
MarkedText protect(const MarkedText& marked, const Protection& protection);

// Whether a placeholder is like "%d" or "{count}".
bool stands_for_number(std::string_view placeholder);

// A fragment of XML or HTML, which need not be well formed. Any valid UTF-8 is accepted, and
// write_markup gives the same bytes back.
MarkedText read_markup(std::string_view fragment);
std::string write_markup(const MarkedText& marked);

}  // namespace onmt
