// One sentence with tags, protected spans or terms: what the model reads, and what is made of its
// answer.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "infer/markup/draft.h"
#include "onmt/documents/glossary.h"
#include "onmt/documents/placeholders.h"
#include "onmt/text/codec.h"

namespace onmt {

// What the lines of one call share. One thread uses it at a time.
class MarkupContext {
 public:
  MarkupContext(const TextCodec& text_codec, Protection spans, const Glossary* terms);

  // Whether the model can read a character and write it.
  bool can_spell(char32_t character);

  const TextCodec& codec;
  const Protection protection;
  const Glossary* const glossary;  // may be null
  // What the model was taught: see hints.h.
  const int placeholder_tokens;
  const bool reads_term_hints;

 private:
  std::map<char32_t, bool> spellable_;
};

// Appends what a model should read of `pieces`, with `word_for` each run of protected ones. Returns
// the bytes of each piece.
std::vector<Range> append_readable(std::span<const Piece> pieces,
                                   const std::function<std::string(Range pieces)>& word_for,
                                   std::string& text);

// What the model made of a sentence.
struct RawTranslation {
  std::string_view text;
  std::span<const std::string> tokens;
  std::span<const float> attention;
};

class MarkedSentence {
 public:
  // `pieces` have no kBreak. A tag's partner may be in another sentence.
  MarkedSentence(MarkedText pieces, const MarkupContext& context, bool hints_terms);

  // Without tags, and with a stand-in for each protected span.
  const std::string& text() const { return text_; }
  bool needs_alignment() const;
  // `tokens` are those of `text`, between `before` and `after` others.
  void set_tokens(std::span<const std::string> tokens, std::size_t before, std::size_t after);

  // Adds to `misses` what a reviewer should look at.
  MarkedText restore(const RawTranslation& raw, std::vector<std::string>& misses) const;

 private:
  // A protected span or a term: something that the translation must have.
  struct Anchor {
    Range bytes;   // in `text_`
    Range pieces;  // of a span
    const Term* term = nullptr;
    std::string spelling;  // a span's stand-in, or the term as the source has it
  };

  // Where the model wrote one.
  struct Occurrence {
    Range bytes;
    int anchor;               // -1 for a taught token that has no place in a translation
    std::string_view target;  // how a term is to be spelled; empty for a span
  };

  std::string stand_in(Range pieces, const std::string& folded_text);
  void add_terms(bool with_hints);
  Range source_words(const Anchor& anchor) const { return words_in(words_, anchor.bytes); }
  DraftWord word_of(int anchor, std::string_view target) const;
  std::vector<Occurrence> find_anchors(std::string_view text) const;
  Draft first_draft(const RawTranslation& raw) const;
  bool find_in_compound(int anchor, Draft& draft) const;
  Range words_to_replace(const Anchor& anchor, const Draft& draft) const;
  void add_missing(int anchor, Draft& draft, std::vector<std::string>& misses) const;
  void settle_spans(Draft& draft, std::vector<std::string>& misses) const;
  void wrap(Draft& draft) const;

  const MarkupContext* context_;
  MarkedText pieces_;
  std::string text_;
  std::vector<Range> piece_bytes_;
  std::vector<Anchor> anchors_;  // the spans in their order, then the terms in theirs
  std::vector<Range> words_, tokens_;
};

}  // namespace onmt
