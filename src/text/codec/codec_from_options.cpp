// Makes a codec from vocabulary files and transforms.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/text/codec.h"
#include "onmt/text/hints.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"
#include "text/codec/codec_state.h"
#include "text/subword/spm_spec.h"

namespace onmt {
namespace {

SpecialIds find_special_ids(const Sided<Vocabulary>& vocabularies, const std::string& start) {
  const auto find_required = [&](Side side, std::string_view token) {
    const TokenId id = vocabularies[side].find(token);
    if (id == kNoToken) {
      throw UserError(
          fmt::format("the {} vocabulary lacks '{}'; see -default_specials and "
                      "-decoder_start_token",
                      side_name(side), token));
    }
    return id;
  };
  SpecialIds ids;
  for (const Side side : kSides) {
    ids.unknown[side] = find_required(side, kUnknownToken);
    ids.padding[side] = vocabularies[side].find(kPaddingToken);
  }
  ids.decoder_start = find_required(Side::kTarget, start);
  ids.target_end = find_required(Side::kTarget, kEndToken);
  return ids;
}

// The tokens that never occur in training targets cut by SentencePiece, and that search must not
// produce.
TokenIds unwanted_ids(const Vocabulary& vocabulary) {
  const bool byte_fallback = vocabulary.find("<0xFF>") != kNoToken;
  TokenIds ids;
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    const std::string& token = vocabulary.token(id);
    if (token == kPaddingToken || token == kStartToken || token.starts_with(kFillerPrefix) ||
        token == "<0x0A>" || token == kTermStart || token == kTermTarget || token == kTermEnd ||
        (byte_fallback && token == kUnknownToken)) {
      ids.push_back(id);
    }
  }
  return ids;
}

Tokens read_vocabulary_file(const VocabularyOptions& options, Side side) {
  const std::string option = "-" + side_option(side, "vocab");
  const std::string& path = options.path[side];
  if (path.empty()) {
    throw UserError(option + " is missing; give both vocabularies, or -src_vocab and -share_vocab");
  }
  try {
    return parse_vocabulary(read_text_file(path), path, options.min_frequency[side]);
  } catch (const UserError& error) {
    throw UserError(option + ": " + error.what() + " (`onmt build-vocab` makes this file)");
  }
}

// The pieces of `sides`' models in order, each once.
Tokens list_pieces(const TextRecipe& recipe, std::span<const Side> sides) {
  Tokens pieces;
  for (const Side side : sides) {
    SpmSpec spec;
    if (!spec.parse(recipe.subword_model(side))) {
      throw UserError(
          fmt::format("-{} is needed, since -{} is not a SentencePiece model; make "
                      "it with `onmt build-vocab`",
                      side_option(side, "vocab"), side_option(side, "subword_model")));
    }
    const Vocabulary listed(pieces);
    for (SpmSpec::Piece& piece : spec.pieces) {
      if (listed.find(piece.text) == kNoToken) pieces.push_back(std::move(piece.text));
    }
  }
  return pieces;
}

Tokens list_specials(Tokens specials, std::span<const Pipeline> pipelines,
                     std::span<const Side> sides) {
  for (const Side side : sides) {
    for (const Pipeline& pipeline : pipelines) {
      std::ranges::move(pipeline.specials(side), std::back_inserter(specials));
    }
  }
  return specials;
}

// Translation should treat text as training did, also when only the corpora say how.
void adopt_corpus_transforms(CorpusTransforms& stored, std::span<const CorpusTransforms> corpora) {
  if (corpora.empty()) return;
  const CorpusTransforms& first = corpora.front();
  if (stored.names.empty()) stored.names = first.names;
  if (stored.settings == TransformSettings{}) stored.settings = first.settings;
  for (const auto affix :
       {&CorpusTransforms::prefix, &CorpusTransforms::suffix, &CorpusTransforms::language}) {
    const auto agrees = [&](const CorpusTransforms& other) { return other.*affix == first.*affix; };
    if (stored.*affix == Sided<std::string>{} && std::ranges::all_of(corpora, agrees)) {
      stored.*affix = first.*affix;
    }
  }
}

// A model that was trained with several source prefixes needs one of them to know what is wanted.
Words distinct_source_prefixes(std::span<const CorpusTransforms> corpora) {
  Words prefixes;
  for (const CorpusTransforms& corpus : corpora) {
    const std::string prefix(trim(corpus.prefix.source));
    if (prefix.empty() || std::ranges::count(corpus.names, "prefix") == 0) return {};
    if (std::ranges::count(prefixes, prefix) == 0) prefixes.push_back(prefix);
  }
  return prefixes.size() > 1 ? prefixes : Words{};
}

}  // namespace

TextCodec TextCodec::from_options(TextRecipe recipe, const VocabularyOptions& vocabulary,
                                  std::span<const CorpusTransforms> corpora) {
  const bool from_pieces = vocabulary.path == Sided<std::string>{};
  if (from_pieces && recipe.files.source.model.empty()) {
    throw UserError("give -src_vocab, or a SentencePiece model as -src_subword_model");
  }
  const bool shared =
      vocabulary.share_vocab ||
      (from_pieces && recipe.files.source.model == recipe.subword_model(Side::kTarget));
  const auto served_by = [&](const Side& side) {
    return shared ? std::span<const Side>(kSides) : std::span<const Side>(&side, 1);
  };
  const std::span<const Side> owners(kSides, shared ? 1 : 2);
  Sided<Tokens> tokens;
  for (const Side& side : owners) {
    tokens[side] =
        from_pieces ? list_pieces(recipe, served_by(side)) : read_vocabulary_file(vocabulary, side);
  }
  if (vocabulary.share_vocab) recipe.share_tokenizer();
  recipe.implicit_sentencepiece = from_pieces;
  adopt_corpus_transforms(recipe.options.transforms, corpora);

  Segmenters segmenters(recipe);
  std::vector<Pipeline> pipelines{Pipeline(segmenters, recipe.options.transforms, {})};
  for (const CorpusTransforms& corpus : corpora) pipelines.push_back({segmenters, corpus, {}});
  CodecContents contents{.recipe = std::move(recipe),
                         .source_prefixes = distinct_source_prefixes(corpora)};
  for (const Side& side : owners) {
    contents.vocabularies[side] = make_vocabulary(
        tokens[side], list_specials(vocabulary.default_specials, pipelines, served_by(side)),
        from_pieces ? 0 : vocabulary.max_size[side], vocabulary.size_multiple);
  }
  if (shared) contents.vocabularies.target = contents.vocabularies.source;
  contents.ids = find_special_ids(contents.vocabularies, vocabulary.decoder_start_token);
  if (from_pieces) contents.ids.never_emit = unwanted_ids(contents.vocabularies.target);
  return TextCodec(std::make_shared<State>(std::move(contents)));
}

TextCodec TextCodec::from_vocabularies(Tokens source, Tokens target,
                                       const std::string& decoder_start_token, TextRecipe recipe) {
  CodecContents contents{
      .vocabularies = {Vocabulary(std::move(source)), Vocabulary(std::move(target))},
      .recipe = std::move(recipe)};
  contents.ids = find_special_ids(contents.vocabularies, decoder_start_token);
  return TextCodec(std::make_shared<State>(std::move(contents)));
}

}  // namespace onmt
