// Turns raw text into a model's token ids and back.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/base/random.h"
#include "onmt/text/languages.h"
#include "onmt/text/text_options.h"
#include "onmt/text/transforms.h"
#include "onmt/text/vocabulary.h"

namespace onmt {

// Named byte strings: a codec as checkpoints store it. The bytes need not be UTF-8.
using Blobs = std::map<std::string, std::string>;

// Whose conventions turn a line into tokens.
enum class CodecKind {
  kOpenNmt,        // a list of transforms; also models learned by `train`
  kMarian,         // SentencePiece with >>xx<< tags
  kWordPiece,      // BERT
  kUnigram,        // XLM-R
  kSentencePiece,  // T5, NLLB, M2M-100, mBART-50
};

// Ids with a role; kNoToken where the model has none.
struct SpecialIds {
  Sided<TokenId> unknown{kNoToken, kNoToken};
  Sided<TokenId> padding{kNoToken, kNoToken};
  TokenId source_start = kNoToken;  // put before every source: BERT's [CLS]
  TokenId source_end = kNoToken;    // put after every source: Marian's </s>, BERT's [SEP]
  TokenId decoder_start = kNoToken;
  TokenId target_end = kNoToken;
  TokenIds never_emit;  // target ids that search must not choose; never holds `target_end`
};

struct EncodedLine {
  TokenIds ids;
  Tokens tokens;  // one per id, as the line spelled it, even where the id is `unknown`
};

// A reason to think that a model misreads a line. Report the first of each kind.
struct Doubt {
  enum Kind { kReservedToken, kUnknownText, kLanguage, kAffix, kUnicodeForm };

  Kind kind;
  std::string message;  // to follow the file and line
};

struct CodecContents;  // in codec_contents.h

// Turns one corpus's raw pairs into ids. Immutable and thread-safe.
class PairEncoder {
 public:
  virtual ~PairEncoder() = default;

  // With `random`, training: sampling and noise draw from it alone. Without, validation. `ids` is
  // overwritten, also when the pair should be dropped, and laid out as by TextCodec::encode.
  virtual Drop encode(std::string_view source, std::string_view target, Random* random,
                      Sided<TokenIds>& ids) const = 0;
  // Whether `encode` never draws a random number, so that its result can be cached.
  virtual bool deterministic() const = 0;
};

// All that a model needs to turn raw text into ids and back. Immutable and thread-safe; copies
// share their storage. Every factory throws UserError on bad input.
class TextCodec {
 public:
  // Holds nothing; only assign to it.
  TextCodec() = default;

  // From the vocabulary files that `vocabulary` names. With none, from the pieces of the recipe's
  // SentencePiece models. `corpora` contribute their transforms' special tokens.
  static TextCodec from_options(TextRecipe recipe, const VocabularyOptions& vocabulary,
                                std::span<const CorpusTransforms> corpora = {});
  // From token lists in id order, as an OpenNMT-py checkpoint holds them.
  static TextCodec from_vocabularies(Tokens source, Tokens target,
                                     const std::string& decoder_start_token = "<s>",
                                     TextRecipe recipe = {});
  // From the tokenizer files of a MarianMT, BERT or XLM-R folder.
  static TextCodec from_hugging_face(const std::string& folder);
  static TextCodec from_blobs(const Blobs& blobs);
  // Equal codecs give equal blobs, whatever paths their files had.
  Blobs to_blobs() const;
  // To extend or trim a codec, change a copy of its contents and make a new one from that.
  static TextCodec from_contents(CodecContents contents);
  const CodecContents& contents() const;

  // This codec with the options in `given` (see given_text_options) replacing the stored ones.
  TextCodec overridden(const OptionValues& given) const;
  // This codec with `corpus` as the transforms that `encode` and `decode` use.
  TextCodec with_transforms(const CorpusTransforms& corpus) const;
  // This codec for other languages; an empty code keeps the present choice. No model is loaded
  // again.
  TextCodec with_languages(const Sided<std::string>& codes) const;

  const Languages& languages() const;
  // The present choice. A side whose language is `missing` throws UserError when it is encoded.
  const LanguageChoice& chosen_languages() const;
  // Throws that error now.
  void require_languages() const;
  // What every translation must be forced to start with: its language's token, or nothing.
  TokenIds target_start() const;
  // A language tag or task prefix that was typed at the start of a source, and so replaces the
  // chosen one. Every piece of a line that is split needs it.
  std::string_view typed_prefix(std::string_view line) const;

  // A source comes between `source_start` and `source_end` where the model has them. A target has
  // neither `decoder_start` nor `target_end`. Each has its language's mark.
  // Nothing is sampled, filtered or cut.
  TokenIds encode(Side side, std::string_view line) const;
  EncodedLine encode_with_tokens(Side side, std::string_view line) const;
  // The start of a target, to be forced on the decoder: `encode` without the target suffix.
  TokenIds encode_target_prefix(std::string_view line) const;
  // Cuts encoded source ids to at most `max_ids`, keeping `source_end`.
  void truncate_source(TokenIds& ids, std::size_t max_ids) const;
  // `ids` are those of `line`.
  std::vector<Doubt> doubts(Side side, std::string_view line, std::span<const TokenId> ids) const;

  // Target ids or tokens, without `target_end`, as one line of valid UTF-8 with no line break.
  std::string decode(std::span<const TokenId> ids) const;
  std::string decode_tokens(Tokens tokens) const;

  std::unique_ptr<PairEncoder> pair_encoder(const CorpusTransforms& corpus) const;

  CodecKind kind() const;
  const Vocabulary& vocabulary(Side side) const;
  bool shares_vocabulary() const;
  const SpecialIds& special_ids() const;
  // `recipe().files[side].model` is the side's SentencePiece model or BPE codes, if any.
  const TextRecipe& recipe() const;
  // The side's SentencePiece model, to be written as source.spm or target.spm; else empty.
  std::string_view sentencepiece_model(Side side) const;

 private:
  struct State;
  explicit TextCodec(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace onmt
