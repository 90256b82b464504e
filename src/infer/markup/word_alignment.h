// From attention between tokens to an alignment between the words of two texts.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

// Of bytes or of words; `end` is not part of it.
struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const { return end - begin; }
  bool overlaps(const Range& other) const { return begin < other.end && other.begin < end; }
  bool operator==(const Range&) const = default;
};

// `part` is a view into `text`.
inline Range range_in(std::string_view text, std::string_view part) {
  const auto begin = static_cast<std::size_t>(part.data() - text.data());
  return {begin, begin + part.size()};
}

// A space if `text` is empty.
char32_t first_character(std::string_view text);
char32_t last_character(std::string_view text);

// A word is a run of letters and digits, or any other character but white space. One also ends at
// each of the sorted `cuts`.
std::vector<Range> word_ranges(std::string_view text, std::span<const std::size_t> cuts);

// The words that have a byte in `bytes`; an empty range before the next word if there are none.
Range words_in(std::span<const Range> words, Range bytes);

// The bytes that each token spells, whatever the subword method and the normalisation were. A
// token that is not found, such as a language's, gets an empty range.
std::vector<Range> token_ranges(std::string_view text, std::span<const std::string> tokens);

struct AlignedText {
  std::string_view text;
  std::span<const Range> tokens;
  std::span<const Range> words;
};

// For each target word, the share that each source word has in it. `attention` is a Hypothesis's.
std::vector<std::vector<float>> align_words(const AlignedText& source, const AlignedText& target,
                                            std::span<const float> attention);

// The decoder layer for align_words. Lower ones attend to the source of the token that they were
// fed, and the last to little in particular.
inline int word_alignment_layer(int layers) {
  return layers * 2 / 3;
}

}  // namespace onmt
