// What extending and trimming a codec share.
#include "text/resize/rebuild.h"

#include <algorithm>

namespace onmt {

std::vector<SideModel> sentencepiece_models(const CodecContents& contents) {
  const TextRecipe& recipe = contents.recipe;
  const bool cuts_raw_text =
      contents.kind != CodecKind::kOpenNmt || recipe.implicit_sentencepiece ||
      std::ranges::count(recipe.options.transforms.names, "sentencepiece") > 0;
  std::vector<SideModel> models;
  for (const Side side : kSides) {
    const std::string& bytes = recipe.subword_model(side);
    if (!models.empty() && bytes == recipe.subword_model(Side::kSource)) {
      models.back().sides.push_back(side);
    } else if (SpmSpec spec; cuts_raw_text && spec.parse(bytes)) {
      models.push_back({std::move(spec), {side}});
    } else {
      return {};
    }
  }
  return models;
}

void store_pieces(CodecContents& contents, const SideModel& model) {
  for (const Side side : model.sides) {
    std::string& bytes = contents.recipe.files[side].model;
    if (!bytes.empty()) bytes = with_other_pieces(bytes, model.spec.pieces);
  }
}

Sided<std::string> any_languages(const TextCodec& codec) {
  Sided<std::string> codes;
  for (const Side side : kSides) {
    if (!codec.chosen_languages().missing[side].empty())
      codes[side] = codec.languages().codes[side].at(0);
  }
  return codes;
}

void replace_vocabularies(CodecContents& contents, Sided<Tokens> tokens) {
  const Sided<Vocabulary> old = contents.vocabularies;
  const bool shared = tokens.source == tokens.target;
  Sided<Vocabulary>& now = contents.vocabularies;
  now.source = Vocabulary(std::move(tokens.source));
  now.target = shared ? now.source : Vocabulary(std::move(tokens.target));

  const auto follow = [&](Side side, TokenId& id) {
    if (id != kNoToken) id = now[side].find(old[side].token(id));
  };
  SpecialIds& ids = contents.ids;
  for (const Side side : kSides) {
    follow(side, ids.unknown[side]);
    follow(side, ids.padding[side]);
  }
  for (TokenId* id : {&ids.source_start, &ids.source_end}) follow(Side::kSource, *id);
  for (TokenId* id : {&ids.decoder_start, &ids.target_end}) follow(Side::kTarget, *id);
  for (TokenId& id : ids.never_emit) follow(Side::kTarget, id);
  std::erase(ids.never_emit, kNoToken);
}

}  // namespace onmt
