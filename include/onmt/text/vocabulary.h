// Token lists, token counts and vocabulary files.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onmt {

using TokenId = std::int32_t;
using TokenIds = std::vector<TokenId>;
using Tokens = std::vector<std::string>;

inline constexpr TokenId kNoToken = -1;

inline constexpr std::string_view kUnknownToken = "<unk>";
inline constexpr std::string_view kPaddingToken = "<blank>";
inline constexpr std::string_view kStartToken = "<s>";
inline constexpr std::string_view kEndToken = "</s>";
inline constexpr std::string_view kFillerPrefix = "averyunlikelytoken";

// Tokens in id order. Immutable; copies share their storage.
class Vocabulary {
 public:
  Vocabulary();
  // A repeated token keeps every one of its ids, and `find` gives the first.
  explicit Vocabulary(Tokens tokens);

  int size() const { return static_cast<int>(tokens().size()); }
  const Tokens& tokens() const;
  const std::string& token(TokenId id) const;
  // kNoToken if absent.
  TokenId find(std::string_view token) const;

  bool operator==(const Vocabulary& other) const { return tokens() == other.tokens(); }

 private:
  struct Table;
  std::shared_ptr<const Table> table_;
};

struct TokenCount {
  std::string token;
  std::int64_t count = 0;
};

// Counts tokens for build-vocab. Not thread-safe: use one per block of lines and `merge` in order.
class TokenCounter {
 public:
  TokenCounter();
  ~TokenCounter();
  TokenCounter(TokenCounter&&) noexcept;
  TokenCounter& operator=(TokenCounter&&) noexcept;

  void add(std::span<const std::string> tokens);
  void merge(const TokenCounter& other);
  // By descending count; ties in the order first seen.
  std::vector<TokenCount> sorted() const;

 private:
  struct Counts;
  std::unique_ptr<Counts> counts_;
};

// The lines `token<TAB>count` of a vocabulary file.
std::string format_counts(std::span<const TokenCount> counts);

// The tokens of a vocabulary file's text, in file order. If its first line ends in a count, all
// must, and tokens rarer than `min_count` are left out. `name` is for messages.
Tokens parse_vocabulary(std::string_view text, const std::string& name, std::int64_t min_count = 0);

// OpenNMT-py's id order: the `specials` that `tokens` lacks, then `tokens`; cut to `max_size`
// (0: no limit) without losing a special; then fillers up to a multiple of `size_multiple`.
Vocabulary make_vocabulary(const Tokens& tokens, const Tokens& specials, int max_size,
                           int size_multiple);

}  // namespace onmt
