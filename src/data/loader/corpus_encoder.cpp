// Turns a corpus's pairs into ids, and says why some are dropped.
#include "data/loader/corpus_encoder.h"

#include <fmt/core.h>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"

namespace onmt {

std::uint64_t line_hash(const RawPair& text, Side side) {
  return stable_hash(trim(text[side]), side == Side::kSource ? 1 : 2);
}

std::uint64_t pair_hash(const RawPair& text) {
  return stable_hash(trim(text.target), line_hash(text, Side::kSource));
}

DropReason drop_reason(Drop drop) {
  using enum DropReason;
  // In the order of Drop.
  constexpr std::array kReasons = {kKept,           kEmptySource, kEmptyTarget, kSourceFiltered,
                                   kTargetFiltered, kCopy,        kLengthRatio, kScript,
                                   kTokenLength,    kRepetition};
  return kReasons.at(static_cast<int>(drop));
}

DropReason drop_reason_of_text(const Corpus& corpus, const RawPair& text) {
  if (is_blank(text.source)) return DropReason::kEmptySource;
  if (is_blank(text.target)) return DropReason::kEmptyTarget;
  return corpus.is_held_out(text) ? DropReason::kHeldOut : DropReason::kKept;
}

const char* describe(DropReason reason) {
  constexpr std::array<const char*, kDropReasons> kReasons = {
      "kept",
      "empty source",
      "empty target",
      "source longer than -src_seq_length",
      "target longer than -tgt_seq_length",
      "source longer than -max_train_length",
      "target longer than -max_train_length",
      "in a validation set",
      "duplicate",
      "copy of the source",
      "bad length ratio",
      "wrong script",
      "mismatched numbers",
      "mismatched placeholders",
      "tokens outside -avg_tok_min and -avg_tok_max",
      "repeated characters or words"};
  return kReasons[static_cast<int>(reason)];
}

Side side_at_fault(DropReason reason) {
  const bool is_target = reason == DropReason::kEmptyTarget ||
                         reason == DropReason::kTargetFiltered ||
                         reason == DropReason::kTargetOverLimit;
  return is_target ? Side::kTarget : Side::kSource;
}

CorpusEncoder::CorpusEncoder(const Corpus& corpus, const TextCodec& codec, int max_length)
    : corpus_(&corpus),
      transforms_(corpus.spec().resolve(codec.recipe().options.transforms)),
      encoder_(codec.pair_encoder(transforms_)),
      max_length_(max_length) {}

DropReason CorpusEncoder::encode(std::int64_t line, Random* random, RawPair& text,
                                 Sided<TokenIds>& ids) const {
  corpus_->read(line, text);
  const DropReason reason = drop_reason_of_text(*corpus_, text);
  return reason == DropReason::kKept ? encode(text, random, ids) : reason;
}

DropReason CorpusEncoder::encode(const RawPair& text, Random* random, Sided<TokenIds>& ids) const {
  const DropReason reason = drop_reason(encoder_->encode(text.source, text.target, random, ids));
  if (reason != DropReason::kKept) return reason;
  if (std::ssize(ids.source) > max_length_) return DropReason::kSourceOverLimit;
  if (std::ssize(ids.target) + 1 > max_length_) return DropReason::kTargetOverLimit;
  return DropReason::kKept;
}

void DropCounts::add(DropReason reason, std::int64_t line) {
  const auto index = static_cast<int>(reason);
  if (counts_[index]++ == 0 || line < first_lines_[index]) first_lines_[index] = line;
  ++seen_;
}

void DropCounts::add_kept(std::int64_t pairs) {
  counts_[0] += pairs;
  seen_ += pairs;
}

std::vector<Finding> DropCounts::drops(const Corpus& corpus) const {
  std::vector<Finding> drops;
  for (int index = 1; index < kDropReasons; ++index) {
    if (counts_[index] == 0) continue;
    const auto reason = static_cast<DropReason>(index);
    drops.push_back({describe(reason), counts_[index],
                     corpus.locate(first_lines_[index], side_at_fault(reason))});
  }
  return drops;
}

std::string DropCounts::report(const Corpus& corpus) const {
  std::string text = fmt::format("corpus '{}': {} of {} {}pairs are dropped", corpus.name(),
                                 dropped(), seen_, seen_ < corpus.filled_pairs() ? "sampled " : "");
  const char* separator = ":";
  for (const Finding& drop : drops(corpus)) {
    text += fmt::format("{} {} {} (as in {})", separator, drop.count, drop.what, drop.first);
    separator = ",";
  }
  return text;
}

std::string DropCounts::refusal(const Corpus& corpus) const {
  if (2 * dropped() <= seen_) return "";
  const auto has = [&](DropReason reason) { return 4 * counts_[static_cast<int>(reason)] > seen_; };
  if (has(DropReason::kScript) || has(DropReason::kTokenLength)) {
    return report(corpus) + ". That is most of it; fit the clean transform's settings to this text";
  }
  return report(corpus) +
         ". That is most of it; check that the files hold one sentence per line, or raise the "
         "limit";
}

void DropCounts::refuse_if_mostly_dropped(const Corpus& corpus) const {
  if (const std::string message = refusal(corpus); !message.empty()) throw UserError(message);
}

}  // namespace onmt
