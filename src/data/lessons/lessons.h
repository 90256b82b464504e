// Rewrites a share of the training pairs, to teach capitals, copying and inline terms.
#pragma once

#include <optional>

#include "data/lessons/word_links.h"
#include "onmt/base/random.h"
#include "onmt/text/codec.h"

namespace onmt {

// The lessons of one corpus. Immutable and thread-safe.
class Lessons {
 public:
  enum class Subject { kNone, kCapitals, kCopying, kTerms };

  // Teaches nothing.
  Lessons() = default;
  // Teaches what the codec's options ask for, if it has the tokens for that. `corpus` is one of
  // `corpora`, which share the time for learning their dictionaries.
  Lessons(const Corpus& corpus, const TextCodec& codec, std::size_t corpora);

  bool empty() const { return shares_.capitals + shares_.copying + shares_.terms == 0; }
  Subject draw(Random& random) const;
  // Nothing if the pair has no material for that lesson.
  std::optional<RawPair> teach(Subject subject, const RawPair& pair, Random& random) const;

 private:
  std::optional<RawPair> with_placeholders(const RawPair& pair, Random& random) const;
  std::optional<RawPair> with_terms(const RawPair& pair, Random& random) const;
  // Words and short phrases that translate each other, outside any placeholder.
  std::vector<Link> phrases(const RawPair& pair, Random& random) const;

  TextCodec codec_;
  LessonOptions shares_;
  int placeholders_ = 0;
  WordLinks links_;
};

// With both sides in capitals, but for placeholders and addresses. Nothing if that leaves the
// source as it is, or if the pair has no capital, as in a lowercased corpus.
std::optional<RawPair> in_capitals(const RawPair& pair);

}  // namespace onmt
