// What the model reads of a sentence with tags, protected spans or terms.
#include "infer/markup/marked_sentence.h"

#include <fmt/core.h>

#include <algorithm>

#include "onmt/documents/folded_text.h"
#include "onmt/text/hints.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// The end of the protected pieces from `first` on that make one word, as in "%s:%d".
std::size_t end_of_span(std::span<const Piece> pieces, std::size_t first) {
  std::size_t end = first + 1;
  for (std::size_t next = end; next < pieces.size(); ++next) {
    const Piece& piece = pieces[next];
    if (piece.kind == Piece::kProtected) {
      end = next + 1;
    } else if (piece.kind != Piece::kText ||
               piece.text.find_first_not_of(":/\\.,;-_=@#*+|") != std::string::npos) {
      break;
    }
  }
  return end;
}

bool is_capital(char32_t character) {
  std::string text;
  append_utf8(text, character);
  return to_lower(text) != text;
}

}  // namespace

MarkupContext::MarkupContext(const TextCodec& text_codec, Protection spans, const Glossary* terms)
    : codec(text_codec),
      protection(std::move(spans)),
      glossary(terms),
      placeholder_tokens(known_placeholders(codec)),
      reads_term_hints(glossary != nullptr && knows_term_tokens(codec)) {}

bool MarkupContext::can_spell(char32_t character) {
  const auto [entry, is_new] = spellable_.emplace(character, true);
  if (!is_new) return entry->second;
  std::string text;
  append_utf8(text, character);
  const auto is_known = [&](Side side) {
    return std::ranges::count(codec.encode(side, text), codec.special_ids().unknown[side]) == 0;
  };
  // A subword model may normalise a symbol away, as it does ™ to TM.
  const bool survives =
      !is_symbol(character) ||
      codec.decode(codec.encode(Side::kTarget, text)).find(text) != std::string::npos;
  return entry->second = is_known(Side::kSource) &&
                         (!is_symbol(character) || is_known(Side::kTarget)) && survives;
}

std::vector<Range> append_readable(std::span<const Piece> pieces,
                                   const std::function<std::string(Range pieces)>& word_for,
                                   std::string& text) {
  std::vector<Range> bytes;
  bool separates = false;  // a point or a span came since the last text
  bool closed = false;     // an end tag did
  while (bytes.size() < pieces.size()) {
    const Piece& piece = pieces[bytes.size()];
    const bool is_span = piece.kind == Piece::kProtected;
    const Range run{bytes.size(), is_span ? end_of_span(pieces, bytes.size()) : bytes.size() + 1};
    const std::string part = is_span                      ? word_for(run)
                             : piece.kind == Piece::kWrap ? " "
                             : piece.kind == Piece::kText ? piece.text
                                                          : "";
    const char32_t left = last_character(text);
    const char32_t right = first_character(part);
    // A pair may be in the middle of a word, but <a>File</a><a>Open</a> are two.
    const bool starts_word =
        separates || is_span || (closed && is_capital(right) && !is_capital(left));
    if (starts_word && in_one_word(left, right)) text += ' ';
    bytes.resize(run.end, {text.size(), text.size() + part.size()});
    text += part;
    separates = is_span || piece.kind == Piece::kPoint || (separates && part.empty());
    closed = piece.kind == Piece::kClose || (closed && part.empty());
  }
  return bytes;
}

MarkedSentence::MarkedSentence(MarkedText pieces, const MarkupContext& context, bool hints_terms)
    : context_(&context), pieces_(std::move(pieces)) {
  // Some tokenisers do not end a word at a no-break space, which pages are full of.
  for (Piece& piece : pieces_) {
    if (piece.kind == Piece::kText) piece.text = replace_all(piece.text, "\u00A0", " ");
  }
  std::string folded;
  for (const Piece& piece : pieces_)
    folded += piece.kind == Piece::kText ? to_lower(piece.text) : "";
  piece_bytes_ = append_readable(
      pieces_, [&](Range run) { return stand_in(run, folded); }, text_);
  for (Anchor& anchor : anchors_) anchor.bytes = piece_bytes_[anchor.pieces.begin];
  if (context.glossary != nullptr) add_terms(hints_terms && context.reads_term_hints);

  std::vector<std::size_t> cuts;
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    if (pieces_[i].kind == Piece::kText) continue;
    cuts.insert(cuts.end(), {piece_bytes_[i].begin, piece_bytes_[i].end});
  }
  std::ranges::sort(cuts);
  words_ = word_ranges(text_, cuts);
}

// A number where the span is one, so that the words around it agree. Else the model's own token, or
// a name that models copy. It occurs nowhere else in the sentence.
std::string MarkedSentence::stand_in(Range pieces, const std::string& folded_text) {
  const Piece& first = pieces_[pieces.begin];
  const auto is_free = [&](const std::string& word) {
    return folded_text.find(to_lower(word)) == std::string::npos &&
           std::ranges::count(anchors_, word, &Anchor::spelling) == 0;
  };
  const bool is_taught = context_->placeholder_tokens > 0;
  // A model of a small corpus has copied numbers, but hardly such names.
  constexpr int kBroadVocabulary = 16'000;
  const bool is_narrow = context_->codec.vocabulary(Side::kTarget).size() < kBroadVocabulary;
  std::string word = pieces.size() == 1 ? first.example : "";
  for (int number = 1; word.empty() || !is_free(word); ++number) {
    constexpr int kFirstNumber = 17;
    constexpr int kNumberStep = 10;
    if (number <= context_->placeholder_tokens) {
      word = placeholder_token(number);
    } else if (!is_taught && (stands_for_number(first.text) || is_narrow)) {
      word = std::to_string(kFirstNumber + (number - 1) * kNumberStep);
    } else {
      word = fmt::format("X{}", number);
    }
  }
  anchors_.push_back({.pieces = pieces, .spelling = word});
  return word;
}

void MarkedSentence::add_terms(bool with_hints) {
  const std::size_t spans = anchors_.size();
  for (const Glossary::Match& match : context_->glossary->find(text_)) {
    const Range bytes = range_in(text_, match.text);
    const auto overlaps = [&](const Anchor& anchor) { return anchor.bytes.overlaps(bytes); };
    if (std::ranges::none_of(std::span(anchors_).first(spans), overlaps)) {
      anchors_.push_back({bytes, {}, match.term, std::string(match.text)});
    }
  }
  for (std::size_t i = spans; with_hints && i < anchors_.size(); ++i) {
    const Range old = anchors_[i].bytes;
    const std::string hint = term_with_hint(anchors_[i].spelling, anchors_[i].term->targets[0]);
    text_.replace(old.begin, old.size(), hint);
    const auto shift = [&](Range& range) {
      for (std::size_t* at : {&range.begin, &range.end}) {
        if (*at > old.begin) *at = std::max(*at, old.end) - old.size() + hint.size();
      }
    };
    std::ranges::for_each(piece_bytes_, shift);
    std::ranges::for_each(anchors_, shift, &Anchor::bytes);
  }
}

bool MarkedSentence::needs_alignment() const {
  return !anchors_.empty() || std::ranges::any_of(pieces_, [](const Piece& piece) {
    return piece.kind != Piece::kText && piece.kind != Piece::kWrap;
  });
}

void MarkedSentence::set_tokens(std::span<const std::string> tokens, std::size_t before,
                                std::size_t after) {
  tokens_ = token_ranges(text_, tokens.subspan(before, tokens.size() - before - after));
  tokens_.insert(tokens_.begin(), before, {});
  tokens_.resize(tokens.size());
}

}  // namespace onmt
