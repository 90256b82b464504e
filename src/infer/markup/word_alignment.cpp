// From attention between tokens to an alignment between the words of two texts.
#include "infer/markup/word_alignment.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include "onmt/documents/folded_text.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

// A token without the marks of SentencePiece, BPE or OpenNMT's tokeniser.
std::string spelling_of(std::string_view token) {
  if (token.starts_with("｟mrk_")) return "";
  if (token.size() > 2 && token.ends_with("@@")) token.remove_suffix(2);
  return FoldedText(replace_all(replace_all(token, "▁", ""), "￭", "")).text;
}

// The byte of a token like <0xE2>, or -1.
int byte_of(std::string_view token) {
  int byte = -1;
  if (token.size() == 6 && token.starts_with("<0x"))
    std::from_chars(&token[3], &token[5], byte, 16);
  return byte;
}

void normalise(std::vector<float>& row) {
  const float sum = std::accumulate(row.begin(), row.end(), 0.0F);
  for (float& weight : row) weight = sum > 0 && std::isfinite(sum) ? weight / sum : 0;
}

std::vector<std::string> folded_words(const AlignedText& side) {
  std::vector<std::string> words;
  for (const Range& word : side.words) {
    words.push_back(FoldedText(side.text.substr(word.begin, word.size())).text);
  }
  return words;
}

// The attention of the steps that chose each word's tokens, summed by word.
std::vector<std::vector<float>> word_attention(const AlignedText& source, const AlignedText& target,
                                               std::span<const float> attention) {
  constexpr float kFloor = 1e-6F;
  const std::size_t cols = source.tokens.size();
  std::vector<Range> source_words;
  for (const Range& token : source.tokens) source_words.push_back(words_in(source.words, token));
  std::vector rows(target.words.size(), std::vector(source.words.size(), kFloor));
  for (std::size_t token = 0; token < target.tokens.size(); ++token) {
    if ((token + 1) * cols > attention.size()) break;
    const float* weights = &attention[token * cols];
    const Range words = words_in(target.words, target.tokens[token]);
    for (std::size_t word = words.begin; word < words.end; ++word) {
      for (std::size_t col = 0; col < cols; ++col) {
        const Range& shared = source_words[col];
        for (std::size_t i = shared.begin; i < shared.end; ++i) {
          rows[word][i] += weights[col] / static_cast<float>(shared.size());
        }
      }
    }
  }
  return rows;
}

}  // namespace

char32_t first_character(std::string_view text) {
  return text.empty() ? U' ' : pop_character(text);
}

char32_t last_character(std::string_view text) {
  std::size_t last = text.size() - (text.empty() ? 0 : 1);
  while (last > 0 && is_continuation_byte(text[last])) --last;
  return first_character(text.substr(last));
}

std::vector<Range> word_ranges(std::string_view text, std::span<const std::size_t> cuts) {
  std::vector<Range> words;
  char32_t previous = ' ';
  for (std::string_view rest = text; !rest.empty();) {
    const std::size_t at = text.size() - rest.size();
    const char32_t character = pop_character(rest);
    if (!is_space(character)) {
      if (!in_one_word(previous, character) || std::ranges::binary_search(cuts, at)) {
        words.push_back({at, at});
      }
      words.back().end = text.size() - rest.size();
    }
    previous = character;
  }
  return words;
}

Range words_in(std::span<const Range> words, Range bytes) {
  const auto count = [&](auto is_before) {
    return static_cast<std::size_t>(std::ranges::partition_point(words, is_before) - words.begin());
  };
  const std::size_t begin = count([&](const Range& word) { return word.end <= bytes.begin; });
  if (bytes.size() == 0) return {begin, begin};
  return {begin, count([&](const Range& word) { return word.begin < bytes.end; })};
}

std::vector<Range> token_ranges(std::string_view text, std::span<const std::string> tokens) {
  // How far a token may be from the last. Each one that is not found widens that.
  constexpr std::size_t kReach = 8;
  const FoldedText folded(text);
  std::vector<Range> ranges;
  std::size_t at = 0;
  std::size_t reach = kReach;
  for (std::string bytes; const std::string& token : tokens) {
    const int byte = byte_of(token);
    if (byte >= 0) bytes += static_cast<char>(byte);
    const bool is_incomplete = byte >= 0 && find_invalid_utf8(bytes) != std::string::npos;
    const std::string spelling = is_incomplete ? "" : spelling_of(byte >= 0 ? bytes : token);
    if (!is_incomplete) bytes.clear();
    const std::size_t skipped =
        std::string_view(folded.text).substr(at, reach + spelling.size()).find(spelling);
    if (skipped == std::string_view::npos || spelling.empty()) {
      reach += 2 * spelling.size();
      ranges.emplace_back();
      continue;
    }
    const std::size_t begin = folded.offsets[at + skipped];
    at += skipped + spelling.size();
    ranges.push_back({begin, std::max<std::size_t>(folded.offsets[at], begin + 1)});
    reach = kReach;
  }
  return ranges;
}

std::vector<std::vector<float>> align_words(const AlignedText& source, const AlignedText& target,
                                            std::span<const float> attention) {
  constexpr float kSameSpelling = 5;
  std::vector<std::vector<float>> rows = word_attention(source, target, attention);
  const std::vector<std::string> source_words = folded_words(source);
  const std::vector<std::string> target_words = folded_words(target);
  // A source word that many target words attend to says less about each.
  std::vector<float> demand(source_words.size(), 1);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t col = 0; col < demand.size(); ++col) {
      if (source_words[col] == target_words[row]) rows[row][col] *= kSameSpelling;
    }
    normalise(rows[row]);
    std::ranges::transform(demand, rows[row], demand.begin(), std::plus{});
  }
  for (std::vector<float>& row : rows) {
    std::ranges::transform(row, demand, row.begin(), std::divides{});
    normalise(row);
  }
  return rows;
}

}  // namespace onmt
