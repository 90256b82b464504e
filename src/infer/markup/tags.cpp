// Puts a sentence's tags around the words of its translation.
//
// Tags and protected spans form a tree. Each pair gets a run of words inside its parent's and apart
// from its siblings', so the result nests as the source does whatever the alignment says.
#include <algorithm>
#include <limits>
#include <optional>

#include "infer/markup/draft.h"
#include "onmt/base/error.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kNoPlace = -1;

struct TagNode {
  // Places among the source's pieces. A pair lacks an end that is in another sentence, a point has
  // one place for both, and a span has neither.
  std::size_t open = kNoPlace;
  std::size_t close = kNoPlace;
  Range source;
  std::size_t span = kNoPlace;  // its word in the draft
  std::vector<TagNode> children;
  Range target;

  bool is_span() const { return span != kNoPlace; }
  bool is_point() const { return open != kNoPlace && close != kNoPlace && source.size() == 0; }
};

bool is_span(const DraftWord& word) {
  return word.pieces[0].kind == Piece::kProtected;
}

TagNode tag_tree(const Draft& draft, const MarkedText& pieces, std::span<const Range> words) {
  const std::size_t source_words = std::ranges::max(words, {}, &Range::end).end;
  std::vector<TagNode> open(1);
  const auto end_pair = [&open](std::size_t place, std::size_t word) {
    TagNode pair = std::move(open.back());
    open.pop_back();
    pair.close = place;
    pair.source.end = std::max(word, pair.source.begin);
    if (open.empty()) open.emplace_back();
    open.back().children.push_back(std::move(pair));
  };
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const Piece::Kind kind = pieces[i].kind;
    if (kind == Piece::kOpen) open.push_back({i, kNoPlace, words[i]});
    if (kind == Piece::kPoint) open.back().children.push_back({i, i, words[i]});
    if (kind == Piece::kClose) end_pair(i, words[i].end);
    if (kind != Piece::kProtected || (i > 0 && words[i - 1] == words[i])) continue;
    const auto word = std::ranges::find_if(
        draft, [&](const DraftWord& it) { return is_span(it) && it.share_of(words[i]) > 0; });
    require(word != draft.end(), "a protected span is missing from its draft");
    open.back().children.push_back(
        {.source = words[i], .span = static_cast<std::size_t>(word - draft.begin())});
  }
  while (open.size() > 1) end_pair(kNoPlace, source_words);
  open[0].source = {0, source_words};
  open[0].target = {0, draft.size()};
  return std::move(open[0]);
}

// The source's character next to a tag, in the direction `step`; a space at the ends.
char32_t character_beside(const MarkedText& source, std::size_t place, int step,
                          bool skips_spaces = false) {
  while ((place += step) < source.size()) {
    const Piece& piece = source[place];
    if (piece.kind == Piece::kProtected) return 'x';
    if (piece.kind != Piece::kText && piece.kind != Piece::kWrap) continue;
    const std::string_view text = skips_spaces ? trim(piece.text) : piece.text;
    if (!text.empty()) return step > 0 ? first_character(text) : last_character(text);
  }
  return ' ';
}

// What keeps the source's order among siblings.
enum class Order { kFree, kTags, kTagsAndSpans };

// Gives the children of one node their words, and sorts them by those.
class SiblingPlacer {
 public:
  SiblingPlacer(const Draft& draft, const MarkedText& source, TagNode& parent)
      : draft_(draft),
        source_(source),
        parent_(parent),
        within_(parent.target),
        taken_(draft.size()),
        inside_(draft.size() + 1) {}

  void place(Order order) {
    const std::span<TagNode> free = place_open_ends();
    // Spans have their words. Then the surest pairs choose, and the points last.
    std::vector<std::pair<float, TagNode*>> turns;
    for (TagNode& node : free) {
      float turn = std::numeric_limits<float>::max();
      if (node.is_span() && order != Order::kTagsAndSpans) turn = -turn;
      if (!node.is_span() && order == Order::kFree)
        turn = -best_run(node).value_or(Run{-turn}).gain;
      turns.emplace_back(turn, &node);
    }
    std::ranges::stable_sort(turns, {}, &std::pair<float, TagNode*>::first);
    for (const auto& [turn, node] : turns) {
      node->target = node->source == parent_.source && free.size() == 1 && !node->is_span()
                         ? within_
                         : choose(*node);
      for (std::size_t word = node->target.begin; word < node->target.end; ++word) {
        taken_[word] = true;
        inside_[word] = word > node->target.begin;
      }
      const bool is_ordered = node->is_span() ? order == Order::kTagsAndSpans
                                              : order != Order::kFree || node->is_point();
      if (is_ordered) within_.begin = node->target.end;
    }
    std::ranges::stable_sort(free, {}, [](const TagNode& node) {
      return std::pair(node.target.begin, node.target.end);
    });
  }

 private:
  struct Run {
    float gain = 0;
    Range words;
  };

  // A pair that began in an earlier sentence has the first words, and one that goes on the last.
  // Returns the other children.
  std::span<TagNode> place_open_ends() {
    std::span<TagNode> free = parent_.children;
    if (!free.empty() && !free.front().is_span() && free.front().open == kNoPlace) {
      free.front().target = {within_.begin, best_gap(free.front(), free.front().source.end)};
      within_.begin = free.front().target.end;
      free = free.subspan(1);
    }
    if (!free.empty() && !free.back().is_span() && free.back().close == kNoPlace) {
      free.back().target = {best_gap(free.back(), free.back().source.begin), within_.end};
      within_.end = free.back().target.begin;
      free = free.first(free.size() - 1);
    }
    return free;
  }

  // An empty range if it gets no word; a span then leaves its own.
  Range choose(const TagNode& node) const {
    if (node.is_span()) {
      const std::size_t gap = std::clamp(node.span, within_.begin, within_.end);
      return {gap, gap == node.span && gap < within_.end ? gap + 1 : gap};
    }
    if (const std::optional<Run> run = best_run(node)) return run->words;
    const std::size_t gap = best_gap(node, node.source.begin);
    return {gap, gap};
  }

  // A word belongs in a pair if over half of it comes from there. A span leaves no doubt.
  float gain(std::size_t word, Range source) const {
    constexpr float kCertainty = 100;
    return (draft_[word].share_of(source) - 0.5F) * (is_span(draft_[word]) ? kCertainty : 1);
  }

  // An article or a preposition attends to the word that follows it, as "auf" does in "Klicken Sie
  // auf Speichern". It stays outside unless the source starts with such a short word too.
  bool starts_with_particle(Range run, const TagNode& pair) const {
    constexpr std::size_t kLongest = 3;
    constexpr float kSure = 0.8F;
    const DraftWord& first = draft_[run.begin];
    const std::string_view source = trim(source_[pair.open + 1].text);
    return run.size() > 1 && first.anchor < 0 && !first.is_punctuation &&
           first.pieces[0].text.size() <= kLongest && !draft_[run.begin + 1].space.text.empty() &&
           first.share_of(pair.source) < kSure &&
           source.substr(0, source.find(' ')).size() > kLongest;
  }

  // The run of free words with the highest gain, by Kadane's method.
  std::optional<Run> best_run(const TagNode& pair) const {
    std::optional<Run> best;
    Run run;
    for (std::size_t word = within_.begin; word < within_.end && !pair.is_point(); ++word) {
      if (run.gain <= 0 || run.words.end != word) run = {0, {word, word}};
      if (taken_[word]) continue;
      run.gain += gain(word, pair.source);
      ++run.words.end;
      if (!best || run.gain > best->gain) best = run;
    }
    // Punctuation at an end stays outside, unless the source has it inside.
    const auto is_stray = [&](std::size_t word, std::size_t tag, int step) {
      const char32_t edge = character_beside(source_, tag, step, true);
      return best->words.size() > 1 && draft_[word].is_punctuation && !is_punctuation(edge) &&
             !is_symbol(edge);
    };
    if (best && starts_with_particle(best->words, pair)) ++best->words.begin;
    while (best && is_stray(best->words.begin, pair.open, 1)) ++best->words.begin;
    while (best && is_stray(best->words.end - 1, pair.close, -1)) --best->words.end;
    return best;
  }

  // For what stands before the source word `at`. A point that touches a word follows it.
  std::size_t best_gap(const TagNode& node, std::size_t at) const {
    constexpr float kPull = 2;
    if (at <= parent_.source.begin) return within_.begin;
    if (at >= parent_.source.end) return within_.end;
    const bool touches_left =
        node.is_point() && !is_space(character_beside(source_, node.open, -1));
    const bool touches_right =
        node.is_point() && !is_space(character_beside(source_, node.close, 1));
    const std::vector<float> gains = cut_gains(draft_, within_, at);
    std::optional<std::pair<float, std::size_t>> best;
    for (std::size_t gap = within_.begin; gap <= within_.end; ++gap) {
      float sum = gains[gap - within_.begin];
      if (touches_left && gap > 0) sum += kPull * draft_[gap - 1].share_of({at - 1, at});
      if (touches_right && gap < draft_.size()) sum += kPull * draft_[gap].share_of({at, at + 1});
      if (!inside_[gap] && (!best || sum > best->first)) best = {sum, gap};
    }
    return best ? best->second : within_.end;
  }

  const Draft& draft_;
  const MarkedText& source_;
  TagNode& parent_;
  Range within_;
  std::vector<bool> taken_;   // for each word: a child has it
  std::vector<bool> inside_;  // for each gap: a child has the words on both sides
};

class TagWriter {
 public:
  TagWriter(const Draft& draft, const MarkedText& source, Order order)
      : draft_(draft), source_(source), order_(order) {}

  void write(TagNode& node) {
    if (node.is_span()) return write_span(node);
    if (node.is_point()) return write_point(node);
    if (node.open != kNoPlace) write_start(node);
    SiblingPlacer(draft_, source_, node).place(order_);
    for (TagNode& child : node.children) {
      write_words(child.target.begin);
      write(child);
    }
    write_words(node.target.end);
    if (node.close != kNoPlace) add(source_[node.close]);
  }

  TaggedText result;
  std::vector<int> sequential_anchors;  // as they were written

 private:
  void write_start(const TagNode& pair) {
    const char32_t edge = character_beside(source_, pair.open, 1, true);
    // Some tokenisers join ".png" to the word before it.
    const bool lost_space = !write_space() && next_ > 0 && edge == '.' &&
                            is_space(character_beside(source_, pair.open, -1));
    if (lost_space && !result.pieces.empty() && result.pieces.back().kind != Piece::kOpen)
      add({Piece::kText, " "});
    add(source_[pair.open]);
    const auto words = std::span(draft_).subspan(pair.target.begin, pair.target.size());
    result.has_wordless_pair |= pair.children.empty() && is_letter(edge) &&
                                std::ranges::all_of(words, &DraftWord::is_punctuation);
  }

  void add(const Piece& piece) {
    MarkedText& written = result.pieces;
    if (piece.kind == Piece::kText && !written.empty() && written.back().kind == Piece::kText &&
        !result.terms.contains(written.size() - 1)) {
      written.back().text += piece.text;
    } else if (piece.kind != Piece::kText || !piece.text.empty()) {
      written.push_back(piece);
    }
  }

  // Returns whether there was a space before the next word.
  bool write_space() {
    if (next_ == draft_.size() || spaces_written_ > next_) return false;
    spaces_written_ = next_ + 1;
    add(draft_[next_].space);
    return !draft_[next_].space.text.empty();
  }

  // Each span is written by its own node.
  void write_words(std::size_t end) {
    for (; next_ < end; ++next_) {
      if (is_span(draft_[next_])) continue;
      write_space();
      if (draft_[next_].anchor < 0) {
        add(draft_[next_].pieces[0]);
        continue;
      }
      result.terms.insert(result.pieces.size());
      result.pieces.push_back(draft_[next_].pieces[0]);
    }
  }

  void write_span(const TagNode& node) {
    const bool is_moved = node.target.size() == 0;
    if (!write_space() && is_moved && !result.pieces.empty()) add({Piece::kText, " "});
    const DraftWord& word = draft_[node.span];
    for (const Piece& piece : word.pieces) add(piece);
    if (std::ranges::any_of(word.pieces, &Piece::sequential))
      sequential_anchors.push_back(word.anchor);
    if (is_moved && next_ < draft_.size() && !draft_[next_].is_punctuation)
      add({Piece::kText, " "});
    next_ = node.target.end;
  }

  // It keeps the spaces that it had, as far as the translation has one there.
  void write_point(const TagNode& point) {
    const char32_t before = character_beside(source_, point.open, -1);
    const char32_t after = character_beside(source_, point.close, 1);
    const bool took_space = is_space(before) && write_space();
    for (std::size_t i = point.open; i <= point.close; ++i) {
      const bool is_blank = source_[i].kind == Piece::kText || source_[i].kind == Piece::kWrap;
      add(is_blank ? Piece{Piece::kText, " "} : source_[i]);
    }
    if (took_space && is_space(after)) add({Piece::kText, " "});
    const auto is_word = [](char32_t edge) { return is_letter(edge) || is_number(edge); };
    if (is_word(before) && is_word(after) && next_ < draft_.size() &&
        draft_[next_].space.kind == Piece::kText) {
      spaces_written_ = next_ + 1;
    }
  }

  const Draft& draft_;
  const MarkedText& source_;
  Order order_;
  std::size_t next_ = 0;            // the first word that is not written
  std::size_t spaces_written_ = 0;  // the first word whose space is not
};

}  // namespace

float DraftWord::share_of(Range source) const {
  float sum = 0;
  for (std::size_t i = source.begin; i < std::min(source.end, shares.size()); ++i) sum += shares[i];
  return sum;
}

std::vector<float> cut_gains(const Draft& draft, Range within, std::size_t source) {
  std::vector<float> gains = {0};
  for (std::size_t word = within.begin; word < within.end; ++word) {
    gains.push_back(gains.back() + draft[word].share_of({0, source}) - 0.5F);
  }
  return gains;
}

TaggedText place_tags(const Draft& draft, const MarkedText& source, std::span<const Range> words) {
  const auto write = [&](Order order) {
    TagNode root = tag_tree(draft, source, words);
    TagWriter writer(draft, source, order);
    writer.write(root);
    return writer;
  };
  // Ends that do not nest, as XLIFF's <sc> and <ec> may not, must stay in their order.
  const bool has_loose_ends = std::ranges::any_of(
      source, [](const Piece& piece) { return piece.kind == Piece::kPoint && piece.sequential; });
  TagWriter writer = write(has_loose_ends ? Order::kTags : Order::kFree);
  return std::ranges::is_sorted(writer.sequential_anchors) ? std::move(writer.result)
                                                           : write(Order::kTagsAndSpans).result;
}

}  // namespace onmt
