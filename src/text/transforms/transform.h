// The interface of one step of a text pipeline.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "onmt/base/random.h"
#include "onmt/text/transforms.h"
#include "onmt/text/unicode.h"

namespace onmt {

// One step of a pipeline. Immutable and thread-safe. `random` is null outside training.
class Transform {
 public:
  virtual ~Transform() = default;

  virtual void apply(Side /*side*/, Tokens& /*tokens*/, Random* /*random*/) const {}
  virtual Drop apply_to_pair(Sided<Tokens>& tokens, Random* random) const {
    for (const Side side : kSides) apply(side, tokens[side], random);
    return Drop::kNone;
  }
  // The inverse, on the target.
  virtual void restore(Tokens& /*tokens*/) const {}

  virtual bool deterministic() const { return true; }
  virtual Tokens specials(Side /*side*/) const { return {}; }
  // Whether it starts by joining its tokens, so that a line need not be split for it.
  virtual bool joins_tokens() const { return false; }
};

using TransformPtr = std::shared_ptr<const Transform>;

inline Tokens split_on_spaces(std::string_view text) {
  if (text.empty()) return {};
  const std::vector<std::string_view> fields = split(text, " ");
  return {fields.begin(), fields.end()};
}

// A transform that cuts running text into tokens.
class Segmenter : public Transform {
 public:
  void apply(Side side, Tokens& tokens, Random* random) const final {
    const std::string text = tokens.size() == 1 ? std::move(tokens[0]) : join(tokens, " ");
    tokens.clear();
    segment(side, text, random, tokens);
  }
  void restore(Tokens& tokens) const final { tokens = split_on_spaces(merge(tokens)); }
  bool joins_tokens() const final { return true; }

  // Appends to `tokens`.
  virtual void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const = 0;
  // Target tokens as running text.
  virtual std::string merge(const Tokens& tokens) const = 0;
};

using SegmenterPtr = std::shared_ptr<const Segmenter>;

// Any transform but the segmenters, by its checked name.
TransformPtr make_token_transform(const std::string& name, const TextOptions& options,
                                  const CorpusTransforms& corpus,
                                  const Sided<Vocabulary>& vocabularies);

}  // namespace onmt
