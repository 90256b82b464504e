// The transforms that cut text into subwords.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "onmt/text/transforms.h"
#include "text/transforms/transform.h"

namespace onmt {

bool is_segmenter_name(const std::string& name);

// Plain SentencePiece with the recipe's models and sampling.
SegmenterPtr make_sentencepiece_segmenter(const TextRecipe& recipe);

// The segmenters of one recipe, each loaded once however many corpora use it. Thread-safe.
class Segmenters {
 public:
  // `builtin` is an imported model's own tokeniser, or null.
  explicit Segmenters(TextRecipe recipe, SegmenterPtr builtin = nullptr);

  const TextRecipe& recipe() const { return recipe_; }
  // What the model's text always goes through, listed or not; null if the lists decide.
  const SegmenterPtr& builtin() const { return builtin_; }
  // Throws UserError if the segmenter lacks its model, or cannot be used with this one.
  SegmenterPtr get(const std::string& name);

 private:
  TextRecipe recipe_;
  SegmenterPtr builtin_;
  std::mutex mutex_;
  std::map<std::string, SegmenterPtr> loaded_;
};

}  // namespace onmt
