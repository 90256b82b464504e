#include "data/corpus_encoder.h"

#include <fmt/core.h>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"

namespace onmt {

std::uint64_t line_hash(const RawPair& text, Side side) {
  return stable_hash(trim(text[side]), side == Side::kSource ? 1 : 2);
}

Fate fate_of(Drop drop) {
  switch (drop) {
    case Drop::kEmptySource:
      return Fate::kEmptySource;
    case Drop::kEmptyTarget:
      return Fate::kEmptyTarget;
    case Drop::kSourceTooLong:
      return Fate::kSourceFiltered;
    case Drop::kTargetTooLong:
      return Fate::kTargetFiltered;
    case Drop::kNone:
      break;
  }
  return Fate::kKept;
}

Fate fate_of_text(const Corpus& corpus, const RawPair& text) {
  if (is_blank(text.source)) return Fate::kEmptySource;
  if (is_blank(text.target)) return Fate::kEmptyTarget;
  return corpus.is_held_out(text) ? Fate::kHeldOut : Fate::kKept;
}

const char* describe(Fate fate) {
  constexpr std::array<const char*, kFates> kReasons = {"kept",
                                                        "empty source",
                                                        "empty target",
                                                        "source longer than -src_seq_length",
                                                        "target longer than -tgt_seq_length",
                                                        "source longer than -max_train_length",
                                                        "target longer than -max_train_length",
                                                        "in a validation set"};
  return kReasons[static_cast<int>(fate)];
}

Side side_at_fault(Fate fate) {
  const bool is_target =
      fate == Fate::kEmptyTarget || fate == Fate::kTargetFiltered || fate == Fate::kTargetOverLimit;
  return is_target ? Side::kTarget : Side::kSource;
}

CorpusEncoder::CorpusEncoder(const Corpus& corpus, const TextCodec& codec, int max_length)
    : corpus_(&corpus),
      transforms_(corpus.spec().resolve(codec.recipe().options.transforms)),
      encoder_(codec.pair_encoder(transforms_)),
      max_length_(max_length) {}

Fate CorpusEncoder::encode(std::int64_t line, Random* random, RawPair& text,
                           Sided<TokenIds>& ids) const {
  corpus_->read(line, text);
  Fate fate = fate_of_text(*corpus_, text);
  if (fate == Fate::kKept) fate = fate_of(encoder_->encode(text.source, text.target, random, ids));
  if (fate != Fate::kKept) return fate;
  if (std::ssize(ids.source) > max_length_) return Fate::kSourceOverLimit;
  if (std::ssize(ids.target) + 1 > max_length_) return Fate::kTargetOverLimit;
  return Fate::kKept;
}

void FateTally::add(Fate fate, std::int64_t line) {
  const auto index = static_cast<int>(fate);
  if (counts_[index]++ == 0 || line < first_lines_[index]) first_lines_[index] = line;
  ++seen_;
}

void FateTally::add_kept(std::int64_t pairs) {
  counts_[0] += pairs;
  seen_ += pairs;
}

std::vector<Finding> FateTally::drops(const Corpus& corpus) const {
  std::vector<Finding> drops;
  for (int index = 1; index < kFates; ++index) {
    if (counts_[index] == 0) continue;
    const auto fate = static_cast<Fate>(index);
    drops.push_back(
        {describe(fate), counts_[index], corpus.locate(first_lines_[index], side_at_fault(fate))});
  }
  return drops;
}

std::string FateTally::report(const Corpus& corpus) const {
  std::string text = fmt::format("corpus '{}': {} of {} {}pairs are dropped", corpus.name(),
                                 dropped(), seen_, seen_ < corpus.filled_pairs() ? "sampled " : "");
  const char* separator = ":";
  for (const Finding& drop : drops(corpus)) {
    text += fmt::format("{} {} {} (as in {})", separator, drop.count, drop.what, drop.first);
    separator = ",";
  }
  return text;
}

std::string FateTally::refusal(const Corpus& corpus) const {
  if (2 * dropped() <= seen_) return "";
  return report(corpus) +
         ". That is most of it; check that the files hold one sentence per line, or raise the "
         "limit";
}

void FateTally::refuse_if_mostly_dropped(const Corpus& corpus) const {
  if (const std::string message = refusal(corpus); !message.empty()) throw UserError(message);
}

}  // namespace onmt
