// When the settings of the transforms have no effect.
#include "onmt/text/idle_transforms.h"

#include <set>

namespace onmt {
namespace {

// One config may serve training too, so only the command line's mentions are remarked on.
void declare_idle_outside_training(OptionTable& table) {
  Words names = {"upper_corpus_ratio",
                 "switchout_temperature",
                 "tokendrop_temperature",
                 "tokenmask_temperature",
                 "teach_capitals",
                 "teach_copying",
                 "teach_terms"};
  for (const auto& [name, transform] : TransformSettings::readers()) {
    if (transform == "clean") names.push_back(name);
  }
  for (const Side side : kSides) {
    for (const char* stem : {"subword_nbest", "subword_alpha", "seq_length"}) {
      names.push_back(side_option(side, stem));
    }
  }
  for (const std::string& name : names) {
    const bool typed = table.source(name) == OptionSource::kCommandLine;
    table.at(name).idle_if([typed] { return typed; }, "outside training");
  }
}

}  // namespace

void declare_idle_transforms(OptionTable& table, const TextRecipe& recipe,
                             std::span<const CorpusTransforms> corpora) {
  const TextOptions& text = recipe.options;
  const bool trains = !corpora.empty();
  std::set<std::string> listed;
  for (const CorpusTransforms& corpus : trains ? corpora : std::span(&text.transforms, 1)) {
    listed.insert(corpus.names.begin(), corpus.names.end());
  }
  const auto idle = [&](const std::string& name, bool fact, const std::string& why) {
    table.at(name).idle_if([fact] { return fact; }, why);
  };
  const auto needs = [&](const std::string& name, const std::string& transform) {
    idle(name, !listed.contains(transform), "unless -transforms lists " + transform);
  };
  for (const Side side : kSides) {
    const auto name = [&](const char* stem) { return side_option(side, stem); };
    const SubwordOptions& subwords = text.subwords[side];
    needs(name("subword_type"), "onmt_tokenize");
    needs(name("onmttok_kwargs"), "onmt_tokenize");
    idle(name("vocab_threshold"), recipe.files[side].vocab.empty() && subwords.vocab.empty(),
         "without -" + name("subword_vocab"));
    idle(name("subword_vocab"), subwords.vocab_threshold == 0,
         "without -" + name("vocab_threshold"));
    if (!trains) continue;
    const bool merges = listed.contains("bpe") ||
                        (listed.contains("onmt_tokenize") && subwords.type == SubwordType::kBpe);
    const bool pieces = listed.contains("sentencepiece") || !recipe.subword_model(side).empty() ||
                        subwords.type == SubwordType::kSentencePiece;
    const bool samples = subwords.nbest != 0 && subwords.nbest != 1;
    idle(name("subword_nbest"), samples && (merges || !pieces), "without a SentencePiece model");
    idle(name("subword_alpha"), subwords.alpha != 0 && !merges && !(samples && pieces),
         "without BPE codes or -" + name("subword_nbest"));
  }
  for (const auto& [name, transform] : TransformSettings::readers()) needs(name, transform);
  if (!trains) {
    declare_idle_outside_training(table);
    return;
  }
  needs("upper_corpus_ratio", "uppercase");
  for (const std::string noise : {"switchout", "tokendrop", "tokenmask"}) {
    needs(noise + "_temperature", noise);
  }
}

}  // namespace onmt
