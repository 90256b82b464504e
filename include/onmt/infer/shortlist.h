// A table of the target words that each source word can give, which spares the output layer.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/text/codec.h"

namespace onmt {

// Fields are named after their options.
struct ShortlistOptions {
  std::string src;
  std::string tgt;
  int common_words = 200;
  int translations = 50;
  int max_pairs = 1'000'000;
  int threads = 0;
  std::string pair_file;  // for messages, if `src` and `tgt` are copies of its sides

  void declare(OptionTable& table);
};

// Immutable and thread-safe.
class Shortlist {
 public:
  // From the parallel text that `options` name. Throws UserError.
  static Shortlist learn(const TextCodec& codec, const ShortlistOptions& options);
  // As a checkpoint stores it. Throws UserError unless it is sound and has `codec`'s sizes.
  static Shortlist from_bytes(std::string_view bytes, const TextCodec& codec);
  std::string to_bytes() const;

  // Whether `codec` adds the language tags and prefixes that the table was learned with.
  bool suits(const TextCodec& codec) const;
  // The common words and those of each source token, ascending. Empty, which a Request takes for
  // the whole vocabulary, if the corpus lacked one of the tokens.
  TokenIds words_for(std::span<const TokenId> source) const;

 private:
  Shortlist() = default;
  static Sided<TokenIds> tags_of(const TextCodec& codec);

  int target_words_ = 0;
  Sided<TokenIds> tags_;
  TokenIds common_;
  std::vector<std::int32_t> offsets_;  // [source words + 1] into `words_`
  TokenIds words_;
};

}  // namespace onmt
