// Puts a sentence's protected spans, terms and line breaks into its translation.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>

#include "infer/markup/marked_sentence.h"
#include "onmt/documents/folded_text.h"
#include "onmt/text/hints.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// A word with less of a span's or a term's source in it is not its translation.
constexpr float kLeastShare = 0.125F;

// In any case, and not as part of a longer number.
std::vector<Range> find_stand_in(const FoldedText& text, const std::string& stand_in) {
  const std::string word = FoldedText(stand_in).text;
  const auto is_digit = [&](std::size_t at) {
    return at < text.text.size() && is_decimal_digit(text.text[at]);
  };
  std::vector<Range> found;
  for (std::size_t at = text.text.find(word); at != std::string::npos;
       at = text.text.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((is_digit(at) && is_digit(at - 1)) || (is_digit(end - 1) && is_digit(end))) continue;
    found.push_back({text.offsets[at], text.offsets[end]});
  }
  return found;
}

std::string with_first_letter(std::string_view word, bool capital) {
  const std::string_view first = pop_character_bytes(word);
  return (capital ? to_upper(first) : to_lower(first)).append(word);
}

bool starts_in_capital(std::string_view word) {
  return with_first_letter(word, false) != word;
}

bool is_lower_case_after_first(std::string_view word) {
  pop_character(word);
  return to_lower(word) == word;
}

// The model's spelling of a term stands if it is the glossary's, or if a heading or the start of a
// sentence explains the difference.
std::string_view accepted_spelling(std::string_view found, std::string_view target,
                                   const Term& term, std::string_view source) {
  const bool in_capitals =
      source != term.source && source == to_upper(source) && found == to_upper(target);
  const bool raised = is_lower_case_after_first(target) && found == with_first_letter(target, true);
  const bool lowered = starts_in_capital(term.source) && !starts_in_capital(source) &&
                       found == with_first_letter(target, false) && to_lower(source) != found;
  return in_capitals || raised || lowered ? found : target;
}

// Its preferred translation, with a capital unless it is a name like "iPhone" or "grep".
std::string at_start_of_sentence(const Term& term) {
  const std::string& target = term.targets[0];
  return is_lower_case_after_first(target) && target != term.source
             ? with_first_letter(target, true)
             : target;
}

// The model's words. Its mark for an unknown one is a word too.
std::vector<Range> written_words(std::string_view text, std::span<const std::size_t> cuts) {
  std::vector<Range> words;
  for (const Range& word : word_ranges(text, cuts)) {
    if (!words.empty() && word.begin < words.back().end) continue;
    const bool is_unknown = text.substr(word.begin).starts_with(kUnknownToken);
    words.push_back({word.begin, is_unknown ? word.begin + kUnknownToken.size() : word.end});
  }
  return words;
}

void erase_word(Draft& draft, std::size_t word) {
  if (word + 1 < draft.size() &&
      (word == 0 || (draft[word + 1].space.text.empty() && !draft[word + 1].is_punctuation))) {
    draft[word + 1].space = draft[word].space;
  }
  draft.erase(draft.begin() + static_cast<std::ptrdiff_t>(word));
}

// `word` takes the place and the space of the words in `run`, which may be empty.
void replace_words(Draft& draft, Range run, DraftWord word) {
  const auto first = draft.begin() + static_cast<std::ptrdiff_t>(run.begin);
  const auto spaced = [](const DraftWord& left, const DraftWord& right) {
    return !is_unspaced_script(last_character(plain_text(left.pieces))) &&
           !is_unspaced_script(first_character(plain_text(right.pieces)));
  };
  if (run.size() > 0) word.space = first->space;
  const auto at = draft.insert(draft.erase(first, first + static_cast<std::ptrdiff_t>(run.size())),
                               std::move(word));
  if (run.size() > 0) return;
  const auto next = at + 1;
  const bool joins_next = at != draft.begin() && next != draft.end() && next->space.text.empty() &&
                          !next->is_punctuation;
  if (at != draft.begin() && !joins_next && spaced(at[-1], *at)) at->space.text = " ";
  if (next != draft.end() && !next->is_punctuation && spaced(*at, *next)) next->space.text = " ";
}

// Removes what no document can hold, and with `placeholders` those that the model made up.
void clean(std::string& text, const MarkedText& source, bool placeholders, bool before_span) {
  const auto source_has = [&](std::string_view part) {
    return std::ranges::any_of(source, [&](const Piece& piece) {
      return piece.kind == Piece::kText && piece.text.find(part) != std::string::npos;
    });
  };
  std::erase_if(text, [](char byte) { return (byte & 0xFF) < 0x20 && byte != '\t'; });
  for (const char* illegal : {"\uFFFE", "\uFFFF"}) text = replace_all(text, illegal, "");
  for (std::size_t size = 0; placeholders && size != text.size();) {
    size = text.size();
    std::string kept;
    std::size_t done = 0;
    for (const Placeholder& found : find_placeholders(text)) {
      if (found.text == kUnknownToken) continue;
      const Range range = range_in(text, found.text);
      kept += trim_end(std::string_view(text).substr(done, range.begin - done));
      done = range.end;
    }
    text = kept + text.substr(done);
    for (const char* brace : {"{", "}"}) {
      if (text.find(brace) != std::string::npos && !source_has(brace))
        text = replace_all(text, brace, "");
    }
    if (before_span && !text.empty() && std::string_view("%$#").find(text.back()) != text.npos &&
        !source_has(text.substr(text.size() - 1))) {
      text.pop_back();
    }
  }
}

}  // namespace

DraftWord MarkedSentence::word_of(int anchor, std::string_view target) const {
  const Range pieces = anchors_[anchor].pieces;
  DraftWord word{.shares = std::vector<float>(words_.size()), .anchor = anchor};
  for (std::size_t i = pieces.begin; i < pieces.end; ++i) {
    word.pieces.push_back(pieces_[i]);
    word.pieces.back().kind = Piece::kProtected;
  }
  if (word.pieces.empty()) word.pieces.push_back({Piece::kText, std::string(target)});
  const Range source = source_words(anchors_[anchor]);
  for (std::size_t i = source.begin; i < source.end; ++i) {
    word.shares[i] = 1.0F / static_cast<float>(source.size());
  }
  return word;
}

std::vector<MarkedSentence::Occurrence> MarkedSentence::find_anchors(std::string_view text) const {
  const FoldedText folded(anchors_.empty() ? "" : text);
  std::vector<Occurrence> found;
  const auto add_stand_ins = [&](const std::string& spelling, int anchor) {
    for (const Range& bytes : find_stand_in(folded, spelling)) found.push_back({bytes, anchor});
  };
  for (int i = 0; i < std::ssize(anchors_); ++i) {
    if (anchors_[i].term == nullptr) {
      add_stand_ins(anchors_[i].spelling, i);
      continue;
    }
    for (const std::string& target : anchors_[i].term->targets) {
      for (const std::string_view view : find_target_term(text, target)) {
        found.push_back({range_in(text, view), i,
                         accepted_spelling(view, target, *anchors_[i].term, anchors_[i].spelling)});
      }
    }
  }
  for (int i = 1; i <= context_->placeholder_tokens; ++i) add_stand_ins(placeholder_token(i), -1);
  for (const std::string_view hint : {kTermStart, kTermTarget, kTermEnd})
    add_stand_ins(std::string(hint), -1);
  return found;
}

// The model's words, with each stand-in and term that it wrote made into its anchor.
Draft MarkedSentence::first_draft(const RawTranslation& raw) const {
  std::vector<Occurrence> found = find_anchors(raw.text);
  std::vector<std::size_t> cuts;
  for (const Occurrence& it : found) {
    if (it.target.empty()) cuts.insert(cuts.end(), {it.bytes.begin, it.bytes.end});
  }
  std::ranges::sort(cuts);
  const std::vector<Range> words = written_words(raw.text, cuts);
  std::vector<std::vector<float>> shares(words.size());
  if (needs_alignment()) {
    shares = align_words({text_, tokens_, words_},
                         {raw.text, token_ranges(raw.text, raw.tokens), words}, raw.attention);
  }
  Draft draft;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::size_t after = i == 0 ? words[0].begin : words[i - 1].end;
    const std::string text(raw.text.substr(words[i].begin, words[i].size()));
    const std::string_view space = raw.text.substr(after, words[i].begin - after);
    draft.push_back({{Piece::kText, std::string(space.starts_with(' ') ? " " : space)},
                     {{Piece::kText, text}},
                     std::move(shares[i]),
                     !has_letter_or_digit(text) && text != "⁇"});
  }

  // Spans choose before terms, a longer term before a shorter, and else the better aligned.
  const auto rank = [&](const Occurrence& it) {
    const bool is_term = !it.target.empty();
    const Range run = words_in(words, it.bytes);
    const float share = it.anchor < 0 || run.size() == 0
                            ? -1
                            : draft[run.begin].share_of(source_words(anchors_[it.anchor]));
    return std::tuple(is_term, is_term ? -std::ssize(it.target) : 0, -share);
  };
  std::ranges::stable_sort(found, {}, rank);
  std::vector<bool> is_met(anchors_.size()), is_taken(words.size());
  std::map<std::size_t, std::pair<Range, std::optional<DraftWord>>, std::greater<>> edits;
  for (const Occurrence& it : found) {
    const Range run = words_in(words, it.bytes);
    const bool is_repeat = it.anchor < 0 || is_met[it.anchor];
    if (run.size() == 0 || is_taken[run.begin] || is_taken[run.end - 1] ||
        (is_repeat && !it.target.empty()))
      continue;
    for (std::size_t i = run.begin; i < run.end; ++i) is_taken[i] = true;
    edits[run.begin].first = run;
    if (is_repeat) continue;
    is_met[it.anchor] = true;
    const std::string_view ending = raw.text.substr(
        it.bytes.end, std::max(words[run.end - 1].end, it.bytes.end) - it.bytes.end);
    edits[run.begin].second = word_of(it.anchor, std::string(it.target).append(ending));
  }
  for (auto& [begin, edit] : edits) {
    auto& [run, word] = edit;
    if (word) replace_words(draft, run, std::move(*word));
    for (std::size_t i = run.end; !word && i-- > run.begin;) erase_word(draft, i);
  }
  return draft;
}

// Whether the model made a term part of a longer word. If that cost the term its capital, a hyphen
// gives it back: "Benutzerprofil" becomes "Benutzer-Profil".
bool MarkedSentence::find_in_compound(int number, Draft& draft) const {
  constexpr std::size_t kShortestPart = 4;
  const Anchor& anchor = anchors_[number];
  for (DraftWord& word : draft) {
    if (anchor.term == nullptr || word.pieces[0].kind != Piece::kText ||
        word.share_of(source_words(anchor)) < kLeastShare)
      continue;
    std::string& text = word.pieces[0].text;
    const FoldedText folded(text);
    for (const std::string& target : anchor.term->targets) {
      const std::string part = FoldedText(target).text;
      const std::size_t at = folded.text.find(part);
      if (at == std::string::npos || part.size() < kShortestPart) continue;
      const Range bytes{folded.offsets[at], folded.offsets[at + part.size()]};
      if (at > 0 && text.compare(bytes.begin, bytes.size(), target) != 0) {
        text.replace(bytes.begin, bytes.size(), (folded.is_word_boundary(at) ? "" : "-") + target);
      } else if (starts_in_capital(target)) {
        text.replace(bytes.begin, bytes.size(), target);
      }
      word.anchor = number;
      return true;
    }
  }
  return false;
}

// The words that the model wrote for it; none if it left it out.
Range MarkedSentence::words_to_replace(const Anchor& anchor, const Draft& draft) const {
  // The share that a second word needs, up to as many as the source has, and then any other.
  constexpr float kFurtherShare = 0.5F;
  constexpr float kSurplusShare = 0.9F;
  const Range source = source_words(anchor);
  const std::string& wanted = anchor.term != nullptr ? anchor.term->targets[0] : anchor.spelling;
  const auto text_of = [&](std::size_t word) -> const std::string& {
    return draft[word].pieces[0].text;
  };
  const auto is_free = [&](std::size_t word) {
    return word < draft.size() && draft[word].anchor < 0 && !draft[word].is_punctuation;
  };
  // An article attends to its noun, but is shorter than a term, and may differ in case.
  const auto likeness = [&](std::size_t word) {
    constexpr std::size_t kLongWord = 6;
    constexpr float kOtherCase = 0.3F;
    const auto size = static_cast<float>(std::min(text_of(word).size(), kLongWord));
    const float by_size =
        std::min(1.0F, size / static_cast<float>(std::min(wanted.size(), kLongWord)));
    const bool differs = word == 0 || starts_in_capital(text_of(word)) != starts_in_capital(wanted);
    return anchor.term == nullptr ? 1 : by_size * (differs ? kOtherCase : 1);
  };
  Range run;
  float best = kLeastShare;
  for (std::size_t word = 0; word < draft.size(); ++word) {
    if (!is_free(word)) continue;
    const float score = draft[word].share_of(source) * likeness(word);
    if (score > best) std::tie(run, best) = std::pair(Range{word, word + 1}, score);
  }
  std::size_t expected = word_ranges(anchor.spelling, {}).size();
  // Moves an end of the run by one word, or over a hyphen by two.
  const auto extend = [&](bool to_right) {
    std::size_t word = to_right ? run.end : run.begin - 1;
    const bool is_joined =
        word < draft.size() && text_of(word) == "-" && draft[word].space.text.empty();
    if (is_joined) word = to_right ? word + 1 : word - 1;
    if (!is_free(word)) return false;
    const bool is_part =
        is_joined || expected > 1 || is_unspaced_script(first_character(text_of(word)));
    if (draft[word].share_of(source) * (is_joined ? 1 : likeness(word)) <
        (is_part ? kFurtherShare : kSurplusShare))
      return false;
    run = {std::min(run.begin, word), std::max(run.end, word + 1)};
    expected -= expected > 1 ? 1 : 0;
    return true;
  };
  while (run.size() > 0 && (extend(true) || extend(false))) continue;
  return run;
}

// It replaces the words that the model wrote for it, if there are such, and else goes between two.
void MarkedSentence::add_missing(int number, Draft& draft, std::vector<std::string>& misses) const {
  const Anchor& anchor = anchors_[number];
  const Range source = source_words(anchor);
  Range best = words_to_replace(anchor, draft);
  std::string target = anchor.term != nullptr ? anchor.term->targets[0] : "";
  if (best.size() == 0) {
    // A term that the source repeats need not be repeated.
    const auto is_same_term = [&](const DraftWord& word) {
      return word.anchor >= 0 && anchors_[word.anchor].term == anchor.term;
    };
    if (anchor.term != nullptr && std::ranges::any_of(draft, is_same_term)) return;
    const std::vector<float> gains = cut_gains(draft, {0, draft.size()}, source.begin);
    best.begin = best.end = source.begin == 0 ? 0
                            : source.end == words_.size()
                                ? draft.size()
                                : std::ranges::max_element(gains) - gains.begin();
    const MarkedText pieces = word_of(number, target).pieces;
    misses.push_back(fmt::format("the model had no word for '{}', so check where it was put",
                                 pieces[0].text.empty() ? pieces[0].bytes : plain_text(pieces)));
  }
  const bool starts_sentence = best.begin == 0 && !draft.empty() && draft[0].anchor < 0 &&
                               starts_in_capital(draft[0].pieces[0].text);
  if (anchor.term != nullptr && starts_sentence) target = at_start_of_sentence(*anchor.term);
  replace_words(draft, best, word_of(number, target));
}

// Spans that take arguments in turn get their order back, and all get the spacing that they had.
void MarkedSentence::settle_spans(Draft& draft, std::vector<std::string>& misses) const {
  std::vector<DraftWord*> places;
  Draft spans;
  for (DraftWord& word : draft) {
    if (std::ranges::none_of(word.pieces, &Piece::sequential)) continue;
    places.push_back(&word);
    spans.push_back(word);
  }
  if (!std::ranges::is_sorted(spans, {}, &DraftWord::anchor)) {
    misses.emplace_back(
        "the model changed the order of placeholders that have no numbers, so they were put back "
        "in order; check the meaning");
    std::ranges::sort(spans, {}, &DraftWord::anchor);
    for (std::size_t i = 0; i < spans.size(); ++i) {
      spans[i].space = places[i]->space;
      *places[i] = std::move(spans[i]);
    }
  }
  const auto touches_word = [&](std::size_t piece, char32_t (*edge)(std::string_view)) {
    return piece < pieces_.size() && pieces_[piece].kind == Piece::kText &&
           in_one_word(edge(pieces_[piece].text), 'x');
  };
  for (std::size_t i = 0; i < draft.size(); ++i) {
    if (draft[i].anchor < 0 || anchors_[draft[i].anchor].term != nullptr) continue;
    const Range pieces = anchors_[draft[i].anchor].pieces;
    const auto settle = [&](std::size_t neighbour, bool touched, std::string& space) {
      if (draft[neighbour].is_punctuation) return;
      const char32_t edge = first_character(plain_text(draft[neighbour].pieces));
      // A letter after an address or a variable's name would become part of it.
      if (touched || (space.empty() && !is_unspaced_script(edge)))
        space = touched && draft[neighbour].anchor < 0 ? "" : " ";
    };
    if (i > 0) settle(i - 1, touches_word(pieces.begin - 1, last_character), draft[i].space.text);
    if (i + 1 < draft.size())
      settle(i + 1, touches_word(pieces.end, first_character), draft[i + 1].space.text);
  }
}

// Each line break takes the space that is nearest to its relative position.
void MarkedSentence::wrap(Draft& draft) const {
  std::vector<double> starts = {0};
  for (const DraftWord& word : draft) {
    starts.push_back(starts.back() +
                     static_cast<double>(word.space.text.size() + plain_text(word.pieces).size()));
  }
  std::size_t first_free = 1;
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    if (pieces_[i].kind != Piece::kWrap) continue;
    const double wanted = starts.back() * static_cast<double>(piece_bytes_[i].begin) /
                          static_cast<double>(text_.size());
    std::size_t best = 0;
    for (std::size_t word = first_free; word < draft.size(); ++word) {
      const bool may_break = draft[word].space.text == " " ||
                             (!draft[word].is_punctuation &&
                              is_unspaced_script(first_character(plain_text(draft[word].pieces))));
      if (may_break &&
          (best == 0 || std::abs(starts[word] - wanted) < std::abs(starts[best] - wanted)))
        best = word;
    }
    if (best == 0) return;
    draft[best].space = pieces_[i];
    first_free = best + 1;
  }
}

MarkedText MarkedSentence::restore(const RawTranslation& raw,
                                   std::vector<std::string>& misses) const {
  if (is_blank(raw.text)) return pieces_;
  Draft draft = first_draft(raw);
  std::vector<bool> is_met(anchors_.size());
  for (const DraftWord& word : draft) {
    if (word.anchor >= 0) is_met[word.anchor] = true;
  }
  for (int i = 0; i < std::ssize(anchors_); ++i) {
    is_met[i] = is_met[i] || find_in_compound(i, draft);
  }
  for (int i = 0; i < std::ssize(anchors_); ++i) {
    if (!is_met[i]) add_missing(i, draft, misses);
  }
  if (draft.empty()) return pieces_;
  settle_spans(draft, misses);
  wrap(draft);

  std::vector<Range> piece_words;
  for (const Range& bytes : piece_bytes_) piece_words.push_back(words_in(words_, bytes));
  auto [restored, terms, has_wordless_pair] = place_tags(draft, pieces_, piece_words);
  if (has_wordless_pair)
    misses.emplace_back("a pair of tags has no words; the model may have left them out");
  for (std::size_t i = 0; i < restored.size(); ++i) {
    if (restored[i].kind != Piece::kText || terms.contains(i)) continue;
    const bool before_span = terms.contains(i + 1) ||
                             (i + 1 < restored.size() && restored[i + 1].kind == Piece::kProtected);
    std::string& text = restored[i].text;
    clean(text, pieces_, context_->protection.has_placeholders(), before_span);
    if (i + 1 == restored.size()) text.resize(trim_end(text).size());
    if (i == 0) text.erase(0, is_blank(text) ? text.size() : range_in(text, trim(text)).begin);
  }
  return is_blank(write_markup(restored)) ? pieces_ : restored;
}

}  // namespace onmt
