// Tokenised pairs, and their form on the way between processes.
#include "data/loader/encoded_pairs.h"

#include <algorithm>
#include <cstring>

#include "onmt/base/error.h"

// The first byte is the size of a word. The records of the pairs follow.
namespace onmt {
namespace {

template <typename Word>
std::string words_as_bytes(const TokenIds& ids) {
  const std::vector<Word> words(ids.begin(), ids.end());
  return static_cast<char>(sizeof(Word)) +
         std::string(reinterpret_cast<const char*>(words.data()), words.size() * sizeof(Word));
}

template <typename Word>
TokenIds bytes_as_words(const std::string& bytes) {
  std::vector<Word> words((bytes.size() - 1) / sizeof(Word));
  if (!words.empty()) std::memcpy(words.data(), &bytes[1], words.size() * sizeof(Word));
  return {words.begin(), words.end()};
}

}  // namespace

std::string pack_pairs(std::span<const EncodedPair> pairs) {
  TokenIds words;
  for (const EncodedPair& pair : pairs) append_record(words, pair);
  const bool narrow = std::ranges::all_of(words, [](TokenId word) { return word >> 16 == 0; });
  return narrow ? words_as_bytes<std::uint16_t>(words) : words_as_bytes<TokenId>(words);
}

TokenIds unpack_pairs(const std::string& bytes, std::vector<EncodedPair>& pairs) {
  if (bytes.empty()) return {};
  TokenIds words = bytes[0] == sizeof(TokenId) ? bytes_as_words<TokenId>(bytes)
                                               : bytes_as_words<std::uint16_t>(bytes);
  std::span<const TokenId> rest = words;
  const auto take = [&](std::size_t count) {
    require(count <= rest.size(), "another process's sentences are cut short");
    const auto taken = rest.first(count);
    rest = rest.subspan(count);
    return taken;
  };
  while (!rest.empty()) {
    const auto header = take(kRecordHeaderWords);
    require(header[0] >= 0 && header[0] < kDropReasons, "another process's sentences are damaged");
    pairs.push_back({static_cast<DropReason>(header[0]), {take(header[1]), take(header[2])}});
  }
  return words;
}

}  // namespace onmt
