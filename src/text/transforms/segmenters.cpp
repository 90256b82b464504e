// The transforms that cut text into subwords.
#include "text/transforms/segmenters.h"

#include <utility>

#include "onmt/base/error.h"
#include "text/onmt_tokenizer/tokenizer.h"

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

template <typename Model, typename... Extra>
std::shared_ptr<const Model> load_model(const TextRecipe& recipe, Side side, Extra... extra) {
  if (recipe.subword_model(side).empty()) {
    throw UserError("the transforms need a subword model: give -" +
                    side_option(side, "subword_model"));
  }
  return std::make_shared<Model>(recipe.subword_model(side), model_name(recipe, side),
                                 allowed_subwords(recipe, side), extra...);
}

// Two sides with the same files share one loaded model.
Sided<SubwordModel> load_models(const TextRecipe& recipe, Sided<SubwordType> types,
                                BpeUnits units = BpeUnits::kCharacters) {
  const bool same =
      types.source == types.target &&
      recipe.subword_model(Side::kSource) == recipe.subword_model(Side::kTarget) &&
      allowed_subwords(recipe, Side::kSource) == allowed_subwords(recipe, Side::kTarget);
  Sided<SubwordModel> models;
  for (const Side side : kSides) {
    if (side == Side::kTarget && same) {
      models.target = models.source;
    } else if (types[side] == SubwordType::kSentencePiece) {
      models[side].sentencepiece = load_model<SentencePiece>(recipe, side);
    } else if (types[side] == SubwordType::kBpe) {
      models[side].bpe = load_model<Bpe>(recipe, side, units);
    }
    const SubwordOptions& options = recipe.options.subwords[side];
    models[side].sampling = {options.nbest, options.alpha};
  }
  return models;
}

// A segmenter with a subword model for each side.
class SubwordSegmenter : public Segmenter {
 public:
  explicit SubwordSegmenter(Sided<SubwordModel> models) : models_(std::move(models)) {}

  bool deterministic() const final {
    return !models_.source.samples() && !models_.target.samples();
  }

 protected:
  Sided<SubwordModel> models_;
};

class SentencePieceSegmenter final : public SubwordSegmenter {
 public:
  explicit SentencePieceSegmenter(const TextRecipe& recipe)
      : SubwordSegmenter(
            load_models(recipe, {SubwordType::kSentencePiece, SubwordType::kSentencePiece})),
        spells_space_mark_(recipe.spells_space_mark) {}

  void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const override {
    const SubwordModel& model = models_[side];
    if (spells_space_mark_ && text.find(kSpaceMark) != std::string_view::npos) {
      model.sentencepiece->encode_spelling_marks(text, model.sampling, random, tokens);
    } else {
      model.sentencepiece->encode(text, model.sampling, random, tokens);
    }
  }
  std::string merge(const Tokens& tokens) const override {
    return models_.target.sentencepiece->decode(tokens);
  }

 private:
  bool spells_space_mark_;
};

// subword-nmt: every piece but a word's last ends in @@.
class BpeSegmenter final : public SubwordSegmenter {
 public:
  explicit BpeSegmenter(const TextRecipe& recipe)
      : SubwordSegmenter(load_models(recipe, {SubwordType::kBpe, SubwordType::kBpe})) {}

  void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const override {
    const SubwordModel& model = models_[side];
    for (const std::string_view word : split(text, " ")) {
      if (word.empty()) continue;
      for (const std::string_view piece :
           model.bpe->segment(word, model.sampling.alpha, random, spell)) {
        tokens.push_back(spell(piece, false, piece.end() == word.end()));
      }
    }
  }
  std::string merge(const Tokens& tokens) const override {
    const std::string text = replace_all(join(tokens, " ") + " ", "@@ ", "");
    return text.substr(0, text.size() - (text.ends_with(' ') ? 1 : 0));
  }

 private:
  static std::string spell(std::string_view piece, bool /*first*/, bool last) {
    return std::string(piece).append(last ? "" : "@@");
  }
};

class OnmtTokSegmenter final : public SubwordSegmenter {
 public:
  OnmtTokSegmenter(const Sided<OnmtTokSettings>& settings, const Sided<SubwordModel>& models)
      : SubwordSegmenter(models),
        tokenizers_{{settings.source, models.source}, {settings.target, models.target}} {}

  void segment(Side side, std::string_view text, Random* random, Tokens& tokens) const override {
    tokenizers_[side].tokenize(text, random, tokens);
  }
  std::string merge(const Tokens& tokens) const override {
    return tokenizers_.target.detokenize(tokens);
  }

  Tokens specials(Side side) const override { return tokenizers_[side].specials(); }

 private:
  Sided<OnmtTokenizer> tokenizers_;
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
  if (name == "sentencepiece") {
    return std::make_shared<OpenNmtSegmenter>(make_sentencepiece_segmenter(recipe), true);
  }
  if (name == "bpe") {
    return std::make_shared<OpenNmtSegmenter>(std::make_shared<BpeSegmenter>(recipe), false);
  }
  Sided<OnmtTokSettings> settings;
  Sided<SubwordType> types;
  for (const Side side : kSides) {
    const SubwordOptions& options = recipe.options.subwords[side];
    settings[side] =
        OnmtTokSettings::parse(options.onmttok_kwargs, side_option(side, "onmttok_kwargs"));
    types[side] = options.type;
  }
  return std::make_shared<OpenNmtSegmenter>(
      std::make_shared<OnmtTokSegmenter>(
          settings, load_models(recipe, types, BpeUnits::kCharactersWithMarks)),
      types.source == SubwordType::kSentencePiece && !settings.target.preserve_placeholders);
}

}  // namespace

bool is_segmenter_name(const std::string& name) {
  return name == "sentencepiece" || name == "bpe" || name == "onmt_tokenize";
}

SegmenterPtr make_sentencepiece_segmenter(const TextRecipe& recipe) {
  return std::make_shared<SentencePieceSegmenter>(recipe);
}

Segmenters::Segmenters(TextRecipe recipe, SegmenterPtr builtin)
    : recipe_(std::move(recipe)), builtin_(std::move(builtin)) {
  if (!builtin_ && recipe_.implicit_sentencepiece) {
    builtin_ = make_sentencepiece_segmenter(recipe_);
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
