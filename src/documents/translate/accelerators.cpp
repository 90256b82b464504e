// Takes accelerator marks out of messages, and puts them into their translations.
#include "documents/translate/accelerators.h"

#include <fmt/core.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "onmt/documents/placeholders.h"
#include "onmt/text/scripts.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// The word around a message's only mark.
struct MarkedWord {
  std::size_t at;  // of the mark
  std::string_view before, after;

  // "_File" or "Pre_ferences", but not "_exit", "off_t", "O_DIRECT" or "R&D".
  bool is_surely_accelerated() const {
    const auto is_capitalised = [](std::string_view word) {
      const std::string_view first = pop_character_bytes(word);
      return to_lower(first) != first && to_lower(word) == word;
    };
    return is_capitalised(std::string(before).append(after));
  }
};

std::string_view leading_letters(std::string_view text) {
  std::size_t size = 0;
  for (std::string_view rest = text; !rest.empty(); size = text.size() - rest.size()) {
    const char32_t character = pop_character(rest);
    if (!is_letter(character) && !is_decimal_digit(character)) break;
  }
  return text.substr(0, size);
}

// Nothing unless the message is one short line with exactly one mark. A doubled mark is text.
std::optional<MarkedWord> marked_word(std::string_view message, char mark) {
  constexpr std::size_t kLongestLabel = 120;
  if (message.size() > kLongestLabel || message.find('\n') != message.npos) return {};
  std::string text = replace_all(message, std::string(2, mark), "  ");
  for (const Placeholder& found : find_placeholders(message)) {
    text.replace(found.text.data() - message.data(), found.text.size(), found.text.size(), ' ');
  }
  const std::size_t at = text.find(mark);
  if (std::ranges::count(text, mark) != 1) return {};
  const std::string_view after = leading_letters(message.substr(at + 1));
  if (after.empty()) return {};
  std::string_view before = message.substr(0, at);
  while (leading_letters(before).size() < before.size()) pop_character(before);
  return MarkedWord{at, before, after};
}

// Whether a keyboard has a key for it.
bool is_typed_directly(char32_t character) {
  const bool is_hangul = character >= 0xAC00 && character < 0xD7A4;
  return is_letter(character) && !is_unspaced_script(character) && !is_hangul;
}

// "ファイル..." becomes "ファイル(_F)...".
void append_key(MarkedText& translation, char mark, char32_t key) {
  if (translation.empty() || translation.back().kind != Piece::kText) translation.emplace_back();
  std::string& text = translation.back().text;
  std::size_t end = text.size();
  for (const std::string_view ending : {"...", "…", ":", "："}) {
    if (text.ends_with(ending)) end -= ending.size();
  }
  std::string letter;
  append_utf8(letter, key);
  text.insert(end, fmt::format("({}{})", mark, to_upper(letter)));
}

}  // namespace

void Accelerator::put_into(MarkedText& translation) const {
  if (mark == 0) return;
  const auto lower = [](char32_t character) { return u_tolower(static_cast<UChar32>(character)); };
  // The key at the start of a word is best, then the key elsewhere, then the first letter.
  int best_rank = 0;
  std::string* best_text = nullptr;
  std::size_t best_at = 0;
  for (Piece& piece : translation) {
    if (piece.kind != Piece::kText) continue;
    piece.text = replace_all(piece.text, {&mark, 1}, std::string(2, mark));
    char32_t previous = ' ';
    for (std::string_view rest = piece.text; !rest.empty();) {
      const std::size_t at = piece.text.size() - rest.size();
      const char32_t character = pop_character(rest);
      int rank = is_typed_directly(character) ? 1 : 0;
      if (lower(character) == lower(key)) rank = is_letter(previous) ? 2 : 3;
      if (rank > best_rank && previous != static_cast<char32_t>(mark))
        std::tie(best_rank, best_text, best_at) = std::tuple(rank, &piece.text, at);
      previous = character;
    }
  }
  if (best_text == nullptr) return append_key(translation, mark, key);
  best_text->insert(best_at, 1, mark);
}

Accelerators::Accelerators(std::span<const PoEntry> entries) {
  for (const char mark : {'_', '&'}) {
    int marked = 0;
    int sure = 0;
    bool declared = false;
    for (const PoEntry& entry : entries) {
      declared |= entry.is_header() && entry.field("X-Accelerator-Marker").starts_with(mark);
      const std::optional<MarkedWord> word = marked_word(entry.id, mark);
      marked += word ? 1 : 0;
      sure += word && word->is_surely_accelerated() ? 1 : 0;
    }
    // A compiler's catalogue has "_Bool" among hundreds of other names.
    if (declared || (sure > 0 && 4 * sure >= marked)) marks_ += mark;
  }
  if (marks_.empty()) return;
  for (const PoEntry& entry : entries) {
    for (const std::string_view word : find_words(entry.id)) words_.insert(to_lower(word));
  }
}

Accelerator Accelerators::take_from(std::string& message) const {
  for (const char mark : marks_) {
    const std::optional<MarkedWord> word = marked_word(message, mark);
    if (!word) continue;
    // "hid_den" is a word if another message has "hidden".
    const bool is_name = !word->before.empty() && !word->is_surely_accelerated() &&
                         !words_.contains(to_lower(std::string(word->before).append(word->after)));
    if (is_name) continue;
    std::string_view after = word->after;
    const Accelerator accelerator{mark, pop_character(after)};
    message = replace_all(message.erase(word->at, 1), std::string(2, mark), {&mark, 1});
    return accelerator;
  }
  return {};
}

}  // namespace onmt
