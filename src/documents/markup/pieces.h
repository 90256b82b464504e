// What the readers of marked text share: the pairing of tags, line breaks, and HTML's elements.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "onmt/documents/marked_text.h"

namespace onmt {

// Appends tags to a text. Each is a sequential kPoint until it finds a partner that nests well.
class TagPairs {
 public:
  explicit TagPairs(MarkedText& marked) : marked_(marked) {}

  // Tags with the same `key` pair up. A `firm` pair is the document's own structure: no other pair
  // may start inside it and end outside, or the reverse.
  void start(Piece tag, std::string key, bool firm = false);
  // The place of its start tag, if they have become a pair.
  std::optional<std::size_t> end(Piece tag, std::string_view key, bool firm = false);
  // The place of the innermost start tag that is still open.
  std::optional<std::size_t> innermost() const;

 private:
  struct Start {
    std::size_t place;
    std::string key;
    bool firm;
  };

  MarkedText& marked_;
  std::deque<Start> open_;
};

// By the name in lower case.
enum class Element {
  kUnknown,
  kInline,
  kCode,  // inline, and not for translation
  kVoid,  // inline, without content
  kLineBreak,
  kBlock,
  kScript,  // its content is neither markup nor language
};
Element html_element(std::string_view name);

// Whether a line break between two texts seems to be in the middle of a sentence.
bool continues_sentence(std::string_view before, std::string_view after);

enum class LineBreaks { kWrap, kGuess, kBreak };
// Appends `text`, with a kWrap or kBreak for the white space around each line break. A blank line
// is always a kBreak. With `verbatim`, the pieces' `bytes` are their `text`.
void append_lines(MarkedText& marked, std::string_view text, LineBreaks breaks, bool verbatim);

// Turns the tags in the kText pieces into tags of the marked text, and protects nothing else.
MarkedText with_tags_of_text(const MarkedText& marked);

}  // namespace onmt
