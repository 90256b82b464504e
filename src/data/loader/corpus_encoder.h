// Turns a corpus's pairs into ids, and says why some are dropped.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "onmt/data/corpora.h"
#include "onmt/data/survey.h"
#include "onmt/text/codec.h"

namespace onmt {

// What becomes of a pair.
enum class DropReason : std::uint8_t {
  kKept,
  kEmptySource,
  kEmptyTarget,
  kSourceFiltered,
  kTargetFiltered,
  kSourceOverLimit,
  kTargetOverLimit,
  kHeldOut,
  kDuplicate,
  kCopy,
  kLengthRatio,
  kScript,
  kNumbers,
  kPlaceholders,
  kTokenLength,
  kRepetition,
};
inline constexpr int kDropReasons = 16;

// More unknown tokens than this suggest that the vocabulary does not belong to the text.
inline constexpr std::int64_t kAlarmingUnknownPercent = 20;

// Of one side's text without the white space around it. The sides' hashes are unrelated.
std::uint64_t line_hash(const RawPair& text, Side side);
// Of both sides.
std::uint64_t pair_hash(const RawPair& text);

DropReason drop_reason(Drop drop);
// Before any transform, which might put a prefix on a blank line.
DropReason drop_reason_of_text(const Corpus& corpus, const RawPair& text);
// "source longer than -max_train_length"
const char* describe(DropReason reason);
Side side_at_fault(DropReason reason);

// Turns a corpus's pairs into ids with its own transforms, and decides which to drop. Thread-safe.
class CorpusEncoder {
 public:
  CorpusEncoder(const Corpus& corpus, const TextCodec& codec, int max_length);

  const Corpus& corpus() const { return *corpus_; }
  const CorpusTransforms& transforms() const { return transforms_; }
  bool deterministic() const { return encoder_->deterministic(); }

  // Overwrites `text` and `ids`. Without `random` there is no sampling or noise.
  DropReason encode(std::int64_t line, Random* random, RawPair& text, Sided<TokenIds>& ids) const;
  // The same for text that is not the corpus's own.
  DropReason encode(const RawPair& text, Random* random, Sided<TokenIds>& ids) const;

 private:
  const Corpus* corpus_;
  CorpusTransforms transforms_;
  std::unique_ptr<PairEncoder> encoder_;
  int max_length_;
};

// Counts the drop reasons of one corpus's pairs.
class DropCounts {
 public:
  void add(DropReason reason, std::int64_t line);
  void add_kept(std::int64_t pairs);

  std::int64_t seen() const { return seen_; }
  std::int64_t dropped() const { return seen_ - counts_[0]; }

  // By reason.
  std::vector<Finding> drops(const Corpus& corpus) const;
  // "corpus 'train': 3 of 900 pairs are dropped: 3 empty source (as in a.en line 7)"
  std::string report(const Corpus& corpus) const;
  // If most were dropped, the message that refuses the corpus; else empty.
  std::string refusal(const Corpus& corpus) const;
  void refuse_if_mostly_dropped(const Corpus& corpus) const;

 private:
  std::int64_t seen_ = 0;
  std::array<std::int64_t, kDropReasons> counts_{};
  std::array<std::int64_t, kDropReasons> first_lines_{};
};

}  // namespace onmt
