// Runs a list of transforms from raw lines to tokens.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/base/random.h"
#include "onmt/text/text_options.h"
#include "onmt/text/vocabulary.h"

namespace onmt {

// Why a pair should be left out of training.
enum class Drop {
  kNone,
  kEmptySource,
  kEmptyTarget,
  kSourceTooLong,
  kTargetTooLong,
  // By the transform `clean`
  kCopy,
  kLengthRatio,
  kScript,
  kTokenLength,
  kRepetition,
};

// For a log line: "source longer than -src_seq_length".
const char* describe(Drop drop);

// The contents of one side's -subword_model and -subword_vocab; empty where there is none.
struct SubwordFiles {
  std::string model;
  std::string vocab;

  bool operator==(const SubwordFiles&) const = default;
};

// Text options together with the contents of the files that they name.
struct TextRecipe {
  TextOptions options;
  Sided<SubwordFiles> files;
  // The vocabulary is the SentencePiece model's, so the model is applied, listed or not.
  bool implicit_sentencepiece = false;
  // Set when `train` learns the model; those of the first release have neither.
  bool composes_source = false;    // -src_unicode_form auto means nfc
  bool spells_space_mark = false;  // a literal U+2581 is spelled in bytes, and is no space

  // Reads the files. Throws UserError naming the option of one that is unreadable.
  static TextRecipe load(const TextOptions& options, bool share_vocab = false);
  // Under -share_vocab: the target takes the source's onmt_tokenize settings where it has none.
  void share_tokenizer();
  // -src_unicode_form, with auto resolved.
  UnicodeForm source_form() const;
  // A target without a model of its own uses the source's.
  const std::string& subword_model(Side side) const;
};

class Transform;
class Segmenters;

// One list of transforms, from raw lines to tokens. Immutable and thread-safe; copies are cheap.
class Pipeline {
 public:
  // Throws UserError if a transform is unknown or lacks its model. Only switchout needs the
  // vocabularies, and does nothing without them.
  Pipeline(const TextRecipe& recipe, const CorpusTransforms& corpus);
  Pipeline(Segmenters& shared, const CorpusTransforms& corpus,
           const Sided<Vocabulary>& vocabularies);

  // With `random`, training: sampling and noise are on and draw from it alone. Without, they are
  // off, as for validation. `tokens` is overwritten, also when the pair should be dropped.
  Drop apply(std::string_view source, std::string_view target, Random* random,
             Sided<Tokens>& tokens) const;
  // One side for inference: nothing is sampled, filtered or dropped.
  Tokens apply(Side side, std::string_view line) const;
  // Undoes the transforms on target tokens.
  std::string restore(Tokens tokens) const;

  // Whether `apply` never draws a random number, so that its result can be cached.
  bool deterministic() const;
  // The tokens that the transforms add, which the vocabulary of `side` must hold.
  Tokens specials(Side side) const;

 private:
  void start(Side side, std::string_view line, Tokens& tokens) const;

  std::vector<std::shared_ptr<const Transform>> steps_;
  UnicodeForm source_form_ = UnicodeForm::kKeep;
};

}  // namespace onmt
