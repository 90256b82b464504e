// Adds languages and tokens to a trained model's codec, or trims it to the text that it will meet.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "onmt/text/codec.h"

namespace onmt {

enum class NewPieces {
  kWithUnknown,  // each holds a character that the model lacked, so old text is cut as before
  kAny,
};

struct ExtensionOptions {
  Words add_tokens;
  int new_pieces = -1;  // at most; negative chooses by the amount of text
  NewPieces new_pieces_from = NewPieces::kWithUnknown;
  std::string new_lang_like;

  void declare(OptionTable& table);
};

struct TrimOptions {
  bool trim_vocab = false;
  Words trim_text;

  void declare(OptionTable& table);
  bool wanted() const { return trim_vocab || !trim_text.empty(); }
};

// Part of a training corpus, with the transforms and languages that apply to it.
struct CorpusSample {
  std::string name;
  CorpusTransforms transforms;
  Sided<Words> lines;
};

// Whether two codes are spellings of one, as "de" and "deu" are. "pt" and "pt-BR" are not.
bool is_same_code(const std::string& left, const std::string& right);
// The different codes of the corpora that have no source prefix.
Words languages_to_tell(std::span<const CorpusSample> corpora, Side side);
// The languages that a new model records after training on these corpora, whose lines are not read.
// With several target languages, a tag starts each source. Throws UserError.
Languages own_languages(std::span<const CorpusSample> corpora);
// The tokens that `languages` puts before a source, for a model whose prefixes are single tokens.
Tokens language_tags(const Languages& languages);
// Whether the model lists its languages for `side`, and `code` is none of them.
bool is_new_language(const Languages& languages, Side side, const std::string& code);
// Whether the corpus's prefix takes the place of the model's mark for the language of `side`.
bool is_replaced_by_prefix(const Languages& languages, const CorpusTransforms& corpus, Side side);
// The words of a prefix or suffix that are meant as single tokens. T5's are mostly running text.
Tokens affix_tokens(const TextCodec& codec, const std::string& affix);

// How the rows of a new token begin.
struct FirstValue {
  Tokens like;      // at the mean of these old tokens' rows; if there are none, of all rows
  float noise = 0;  // relative to the spread of the old rows
};
using FirstValues = std::map<std::string, FirstValue>;

struct ExtendedCodec {
  TextCodec codec;
  FirstValues new_tokens;
};

// Adds `options.add_tokens`, and the languages, prefixes, characters and pieces that the corpora
// need. Every old token stays. So does its id, except that the language tokens of M2M-100 and
// mBART-50 must follow the pieces. With `may_tag`, a model without language marks gets tags if the
// corpora have several target languages. Logs what it adds, and throws UserError.
ExtendedCodec extend_codec(const TextCodec& codec, std::span<const CorpusSample> corpora,
                           const ExtensionOptions& options, bool may_tag);

// The tokens that some text is cut into. Not thread-safe: use one per thread and `merge`.
class UsedTokens {
 public:
  explicit UsedTokens(const TextCodec& codec);

  void add(Side side, std::span<const TokenId> ids);
  void merge(const UsedTokens& other);
  bool has(Side side, TokenId id) const { return id != kNoToken && used_[side][id]; }

 private:
  Sided<std::vector<bool>> used_;
};

// Throws UserError unless SentencePiece cuts the codec's raw text, as trimming needs.
void require_trimmable(const TextCodec& codec);

// Keeps the `used` pieces, those of `options.trim_text`, every single character and every special
// token. That text is cut as before, and other words into shorter pieces.
TextCodec trim_codec(const TextCodec& codec, UsedTokens used, const TrimOptions& options);

}  // namespace onmt
