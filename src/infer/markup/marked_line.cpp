// A line with tags, protected spans or terms, as sentences to translate and what stays around them.
#include "infer/markup/marked_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/documents/folded_text.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// The size of the white space at the start of `text`, if it lays out columns or lines.
std::size_t leading_layout(std::string_view text) {
  constexpr std::size_t kColumnGap = 3;
  const auto is_control = [](char byte) { return (byte & 0xFF) < 0x20; };
  const auto* end =
      std::ranges::find_if(text, [&](char byte) { return byte != ' ' && !is_control(byte); });
  const auto size = static_cast<std::size_t>(end - text.begin());
  return size >= kColumnGap || std::any_of(text.begin(), end, is_control) ? size : 0;
}

// Makes a kBreak of each such gap, and a kPoint of each symbol that the model would lose.
MarkedText with_layout(const MarkedText& marked, MarkupContext& context) {
  MarkedText cut;
  for (const Piece& piece : marked) {
    std::size_t done = 0;
    for (std::size_t at = 0; piece.kind == Piece::kText && at < piece.text.size();) {
      std::string_view rest = std::string_view(piece.text).substr(at);
      const std::size_t gap = leading_layout(rest);
      const char32_t character = first_character(rest);
      const bool is_lost =
          (is_symbol(character) || is_punctuation(character)) &&
          std::u32string_view(U".,'’-").find(character) == std::u32string_view::npos &&
          !context.can_spell(character);
      constexpr std::size_t kLongestEmoji = 64;
      const std::size_t size =
          gap > 0   ? gap
          : is_lost ? split_graphemes(repair_utf8(rest.substr(0, kLongestEmoji))).front().size()
                    : pop_character_bytes(rest).size();
      if (gap > 0 || is_lost) {
        if (at > done) cut.push_back(piece.part(done, at));
        done = std::min(at + size, piece.text.size());
        cut.push_back(piece.part(at, done));
        cut.back().kind = gap > 0 ? Piece::kBreak : Piece::kPoint;
      }
      at += size;
    }
    if (done == 0 || done < piece.text.size()) cut.push_back(piece.part(done, piece.text.size()));
  }
  return cut;
}

bool has_words(const Piece& piece) {
  return piece.kind == Piece::kText &&
         std::ranges::any_of(to_characters(piece.text), [](char32_t it) {
           std::string text;
           append_utf8(text, it);
           return !is_number(it) && has_letter_or_digit(text);
         });
}

// Widens a sentence's pieces over the tags next to it whose partners are inside, so that those
// pairs are free to move. Others stay outside: a sentence that is all in one pair needs no
// alignment.
Range with_partners(const MarkedText& pieces, std::span<const Range> bytes, Range sentence,
                    Range limit) {
  int open = 0;
  int unopened = 0;
  for (std::size_t i = sentence.begin; i < sentence.end; ++i) {
    if (pieces[i].kind == Piece::kOpen) ++open;
    if (pieces[i].kind == Piece::kClose) open > 0 ? --open : ++unopened;
  }
  const auto step = [&](std::size_t i, Piece::Kind wanted, int& missing) {
    if (missing == 0 || bytes[i].size() > 0) return false;
    if (pieces[i].kind == Piece::kOpen || pieces[i].kind == Piece::kClose)
      missing += pieces[i].kind == wanted ? -1 : 1;
    return true;
  };
  while (sentence.begin > limit.begin && step(sentence.begin - 1, Piece::kOpen, unopened))
    --sentence.begin;
  while (sentence.end < limit.end && step(sentence.end, Piece::kClose, open)) ++sentence.end;
  return sentence;
}

void append_pieces(MarkedText& to, const MarkedText& from, Range range) {
  to.insert(to.end(), from.begin() + static_cast<std::ptrdiff_t>(range.begin),
            from.begin() + static_cast<std::ptrdiff_t>(range.end));
}

std::string quoted_list(std::vector<std::string_view> items) {
  constexpr std::size_t kMostNamed = 5;
  const std::size_t more = items.size() - std::min(items.size(), kMostNamed);
  items.resize(items.size() - more);
  return fmt::format("'{}'{}", fmt::join(items, "', '"),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

}  // namespace

MarkedLine::MarkedLine(MarkedText source, bool keeps_layout, MarkupContext& context,
                       const TranslateOptions& options, int token_limit)
    : context_(&context), options_(&options), token_limit_(token_limit) {
  Piece& first = source.front();
  if (first.kind == Piece::kText) tag_ = context.codec.typed_prefix(first.text);
  if (!tag_.empty()) {
    first = first.part(std::min(first.text.find_first_not_of(' ', tag_.size()), first.text.size()),
                       first.text.size());
  }
  if (!context.protection.empty()) source = protect(source, context.protection);
  if (keeps_layout) source = with_layout(source, context);
  MarkedText run;
  for (Piece& piece : source) {
    if (piece.kind != Piece::kBreak) {
      run.push_back(std::move(piece));
      continue;
    }
    add_run(std::exchange(run, {}));
    around_.back().push_back(std::move(piece));
  }
  add_run(std::move(run));
}

// Sentences are found in an outline of the run, which has a word for each protected span.
void MarkedLine::add_run(MarkedText run) {
  std::string outline = with_tag(tag_, "");
  const std::vector<Range> run_bytes = append_readable(
      run, [](Range) { return "Xx"; }, outline);
  if (context_->glossary != nullptr) {
    for (const Glossary::Match& match :
         context_->glossary->find(std::string_view(outline).substr(tag_.size()))) {
      if (match.text != "Xx") terms_.push_back(match.term);
    }
  }
  if (std::ranges::none_of(run, has_words))
    return append_pieces(around_.back(), run, {0, run.size()});
  SegmentedLine split = split_line(outline, context_->codec, *options_, token_limit_);
  segments_.overlong_tokens = std::max(segments_.overlong_tokens, split.overlong_tokens);

  std::vector<std::size_t> cuts;
  for (const Segment& segment : split.segments) {
    cuts.insert(cuts.end(), {segment.offset, segment.offset + segment.text.size()});
  }
  MarkedText pieces;
  std::vector<Range> bytes;
  for (std::size_t i = 0; i < run.size(); ++i) {
    const Range whole = run_bytes[i];
    const bool is_cut = run[i].kind == Piece::kText && run[i].text.size() == whole.size() &&
                        (i == 0 || run_bytes[i - 1] != whole);
    std::size_t at = whole.begin;
    for (auto cut = std::ranges::upper_bound(cuts, at);
         is_cut && cut != cuts.end() && *cut < whole.end; ++cut) {
      if (*cut == at) continue;
      pieces.push_back(run[i].part(at - whole.begin, *cut - whole.begin));
      bytes.push_back({at, *cut});
      at = *cut;
    }
    pieces.push_back(is_cut ? run[i].part(at - whole.begin, whole.size()) : std::move(run[i]));
    bytes.push_back({at, whole.end});
  }

  std::size_t done = 0;
  for (Segment& segment : split.segments) {
    Range sentence = words_in(bytes, {segment.offset, segment.offset + segment.text.size()});
    sentence.begin = std::max(sentence.begin, done);
    if (sentence.begin >= sentence.end ||
        std::ranges::none_of(std::span(pieces).subspan(sentence.begin, sentence.size()), has_words))
      continue;
    sentence = with_partners(pieces, bytes, sentence, {done, pieces.size()});
    append_pieces(around_.back(), pieces, {done, sentence.begin});
    MarkedText own;
    append_pieces(own, pieces, sentence);
    add_sentence(std::move(own), std::move(segment));
    done = sentence.end;
  }
  append_pieces(around_.back(), pieces, {done, pieces.size()});
}

void MarkedLine::add_sentence(MarkedText pieces, Segment segment) {
  constexpr std::size_t kMostPieces = 2000;
  if (pieces.size() > kMostPieces) {
    throw UserError(
        fmt::format("one of its sentences has over {} tags and spans", kMostPieces / 2));
  }
  const TextCodec& codec = context_->codec;
  // Stand-ins take about as many tokens as the outline's words, but hints for terms take more.
  const bool has_room = 2 * std::ssize(segment.encoded.ids) < token_limit_;
  MarkedSentence& sentence = sentences_.emplace_back(std::move(pieces), *context_, has_room);
  EncodedLine& encoded = segment.encoded;
  if (sentence.text() != segment.text) {
    segment.text = sentence.text();
    encoded = codec.encode_with_tokens(Side::kSource, with_tag(tag_, segment.text));
    codec.truncate_source(encoded.ids, token_limit_ + token_limit_ / 2);
    encoded.tokens.resize(encoded.ids.size());
  }
  if (sentence.needs_alignment()) {
    const Tokens frame = codec.encode_with_tokens(Side::kSource, tag_).tokens;
    const auto before =
        static_cast<std::size_t>(std::ranges::mismatch(frame, encoded.tokens).in1 - frame.begin());
    sentence.set_tokens(encoded.tokens, before,
                        std::min(frame.size(), encoded.tokens.size()) - before);
  }
  segment.offset = 0;
  segments_.segments.push_back(std::move(segment));
  around_.emplace_back();
}

MarkedText MarkedLine::join(std::vector<MarkedText> translations) const {
  MarkedText joined = around_.front();
  for (std::size_t i = 0; i < translations.size(); ++i) {
    MarkedText after = around_[i + 1];
    // Languages differ in whether they put a space between sentences.
    const auto is_gap = [](const Piece& it) { return it.kind == Piece::kText && it.text == " "; };
    const auto is_tag = [](const Piece& it) {
      return it.kind == Piece::kOpen || it.kind == Piece::kClose;
    };
    if (i + 1 < translations.size() &&
        std::ranges::all_of(after, [&](const Piece& it) { return is_gap(it) || is_tag(it); })) {
      std::string both = plain_text(translations[i]);
      const std::size_t size = both.size();
      append_sentence(both, plain_text(translations[i + 1]));
      const bool has_space = both.size() > size && both[size] == ' ';
      if (!has_space) std::erase_if(after, is_gap);
      if (has_space && std::ranges::none_of(after, is_gap)) {
        after.insert(std::ranges::find(after, Piece::kOpen, &Piece::kind), {Piece::kText, " "});
      }
    }
    std::ranges::move(translations[i], std::back_inserter(joined));
    std::ranges::move(after, std::back_inserter(joined));
  }
  return joined;
}

void MarkedLine::check_terms(std::string_view translation, std::vector<std::string>& misses) const {
  std::set<const Term*> seen;
  const FoldedText folded(terms_.empty() ? "" : translation);
  for (const Term* term : terms_) {
    const auto is_used = [&](const std::string& target) {
      return folded.text.find(FoldedText(target).text) != std::string::npos;
    };
    if (seen.insert(term).second && std::ranges::none_of(term->targets, is_used)) {
      misses.push_back(fmt::format("the translation lacks '{}', the glossary's term for '{}'",
                                   term->targets[0], term->source));
    }
  }
}

void check_literals(std::string_view source, std::string_view translation,
                    std::vector<std::string>& misses) {
  std::vector<std::string_view> lost = missing_placeholders(source, translation);
  // In tokenised text &apos; and &quot; are punctuation.
  std::erase_if(lost, [](std::string_view text) { return text.starts_with('&'); });
  if (!lost.empty()) {
    misses.push_back(
        fmt::format("the translation lacks {}; -protect keeps such spans", quoted_list(lost)));
  }
  lost = missing_numbers(source, translation);
  if (!lost.empty()) {
    misses.push_back(fmt::format("the translation lacks the number{} {}",
                                 lost.size() > 1 ? "s" : "", quoted_list(lost)));
  }
}

}  // namespace onmt
