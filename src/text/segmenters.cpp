#include "text/segmenters.h"

#include <utility>

#include "onmt/base/error.h"
#include "text/sentencepiece.h"

namespace onmt {
namespace {

constexpr std::string_view kNewlinePlaceholder = "｟newline｠";

// For messages: the option and the path, or the model if it was stored there.
std::string model_name(const TextRecipe& recipe, Side side) {
  if (recipe.files[side].model.empty()) side = Side::kSource;
  const std::string& path = recipe.options.subwords[side].model;
  return path.empty() ? "the stored subword model"
                      : "-" + side_option(side, "subword_model") + " " + path;
}

Tokens allowed_subwords(const TextRecipe& recipe, Side side) {
  const int threshold = recipe.options.subwords[side].vocab_threshold;
  if (threshold == 0 || recipe.files[side].vocab.empty()) return {};
  return parse_vocabulary(recipe.files[side].vocab, "-" + side_option(side, "subword_vocab"),
                          threshold);
}

template <typename Model>
std::shared_ptr<const Model> load_model(const TextRecipe& recipe, Side side) {
  if (recipe.subword_model(side).empty()) {
    throw UserError("the transforms need a subword model: give -" +
                    side_option(side, "subword_model"));
  }
  return std::make_shared<Model>(recipe.subword_model(side), model_name(recipe, side),
                                 allowed_subwords(recipe, side));
}

template <typename Model>
Sided<std::shared_ptr<const Model>> load_models(const TextRecipe& recipe) {
  const auto source = load_model<Model>(recipe, Side::kSource);
  const bool same =
      recipe.subword_model(Side::kSource) == recipe.subword_model(Side::kTarget) &&
      allowed_subwords(recipe, Side::kSource) == allowed_subwords(recipe, Side::kTarget);
  return {source, same ? source : load_model<Model>(recipe, Side::kTarget)};
}

class SentencePieceSegmenter final : public Segmenter {
 public:
  explicit SentencePieceSegmenter(const TextRecipe& recipe) : models_(load_sentencepieces(recipe)) {
    for (const Side side : kSides) {
      sampling_[side] = {recipe.options.subwords[side].nbest, recipe.options.subwords[side].alpha};
    }
  }

  void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const override {
    if (random != nullptr && sampling_[side].enabled()) {
      models_[side]->sample(text, sampling_[side], *random, tokens);
    } else {
      models_[side]->encode(text, tokens);
    }
  }
  std::string merge(const Tokens& tokens) const override { return models_.target->decode(tokens); }
  bool deterministic() const override {
    return !sampling_.source.enabled() && !sampling_.target.enabled();
  }

 private:
  Sided<std::shared_ptr<const SentencePiece>> models_;
  Sided<Sampling> sampling_;
};

// Adds OpenNMT-py's conventions: a literal </s> stays whole, and a placeholder spells a newline.
class OpenNmtSegmenter final : public Segmenter {
 public:
  OpenNmtSegmenter(SegmenterPtr inner, bool spells_newlines)
      : inner_(std::move(inner)), spells_newlines_(spells_newlines) {}

  void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const override {
    for (const std::string_view part : split(text, kEndToken)) {
      if (spells_newlines_ && part.find(kNewlinePlaceholder) != std::string_view::npos) {
        inner_->segment(side, replace_all(part, kNewlinePlaceholder, "\n"), random, tokens);
      } else {
        inner_->segment(side, part, random, tokens);
      }
      tokens.emplace_back(kEndToken);
    }
    tokens.pop_back();
  }
  std::string merge(const Tokens& tokens) const override {
    return replace_all(inner_->merge(tokens), "\n", kNewlinePlaceholder);
  }
  bool deterministic() const override { return inner_->deterministic(); }
  Tokens specials(Side side) const override { return inner_->specials(side); }

 private:
  SegmenterPtr inner_;
  bool spells_newlines_;
};

SegmenterPtr make_segmenter(const std::string& name, const TextRecipe& recipe) {
  if (name != "sentencepiece") throw UserError("the transform '" + name + "' is not supported");
  return std::make_shared<OpenNmtSegmenter>(std::make_shared<SentencePieceSegmenter>(recipe), true);
}

}  // namespace

bool is_segmenter_name(const std::string& name) {
  return name == "sentencepiece" || name == "bpe" || name == "onmt_tokenize";
}

Sided<std::shared_ptr<const SentencePiece>> load_sentencepieces(const TextRecipe& recipe) {
  return load_models<SentencePiece>(recipe);
}

Segmenters::Segmenters(TextRecipe recipe, SegmenterPtr builtin)
    : recipe_(std::move(recipe)), builtin_(std::move(builtin)) {
  if (!builtin_ && recipe_.implicit_sentencepiece) {
    builtin_ = std::make_shared<SentencePieceSegmenter>(recipe_);
  }
}

SegmenterPtr Segmenters::get(const std::string& name) {
  if (builtin_) {
    if (name == "sentencepiece") return builtin_;
    throw UserError("the transform '" + name +
                    "' cannot be used, because the model has a tokeniser of its own; remove it");
  }
  const std::lock_guard lock(mutex_);
  SegmenterPtr& segmenter = loaded_[name];
  if (!segmenter) segmenter = make_segmenter(name, recipe_);
  return segmenter;
}

}  // namespace onmt
