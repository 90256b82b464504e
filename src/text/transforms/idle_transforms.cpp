// When the settings of the transforms have no effect.
#include "onmt/text/idle_transforms.h"

#include <algorithm>
#include <set>

#include "text/transforms/segmenters.h"

namespace onmt {
namespace {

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
    declare_idle_if_typed(table, name, "outside training");
  }
}

using Listed = std::set<std::string>;

void declare_idle_given(OptionTable& table, const std::string& name, bool fact,
                        const std::string& why) {
  table.at(name).idle_if([fact] { return fact; }, why);
}

void declare_needs(OptionTable& table, const std::string& name, const Listed& listed,
                   const std::string& transform) {
  declare_idle_given(table, name, !listed.contains(transform),
                     "unless -transforms lists " + transform);
}

void declare_idle_subwords(OptionTable& table, const TextRecipe& recipe, Side side,
                           const Listed& listed, bool trains) {
  const auto name = [&](const char* stem) { return side_option(side, stem); };
  const auto idle = [&](const char* stem, bool fact, const std::string& why) {
    declare_idle_given(table, name(stem), fact, why);
  };
  const SubwordOptions& subwords = recipe.options.subwords[side];
  declare_needs(table, name("subword_type"), listed, "onmt_tokenize");
  declare_needs(table, name("onmttok_kwargs"), listed, "onmt_tokenize");
  idle("subword_model",
       !recipe.implicit_sentencepiece && std::ranges::none_of(listed, is_segmenter_name),
       "unless -transforms lists sentencepiece, bpe or onmt_tokenize");
  idle("vocab_threshold", recipe.files[side].vocab.empty() && subwords.vocab.empty(),
       "without -" + name("subword_vocab"));
  idle("subword_vocab", subwords.vocab_threshold == 0, "without -" + name("vocab_threshold"));
  if (!trains) return;
  const bool merges = listed.contains("bpe") ||
                      (listed.contains("onmt_tokenize") && subwords.type == SubwordType::kBpe);
  const bool pieces = listed.contains("sentencepiece") || !recipe.subword_model(side).empty() ||
                      subwords.type == SubwordType::kSentencePiece;
  const bool samples = subwords.nbest != 0 && subwords.nbest != 1;
  idle("subword_nbest", samples && (merges || !pieces), "without a SentencePiece model");
  idle("subword_alpha", subwords.alpha != 0 && !merges && !(samples && pieces),
       "without BPE codes or -" + name("subword_nbest"));
}

}  // namespace

void declare_idle_if_typed(OptionTable& table, const std::string& name, const std::string& why) {
  declare_idle_given(table, name, table.source(name) == OptionSource::kCommandLine, why);
}

void declare_idle_transforms(OptionTable& table, const TextRecipe& recipe,
                             std::span<const CorpusTransforms> corpora, bool learns_subwords) {
  const bool trains = !corpora.empty();
  Listed listed;
  for (const CorpusTransforms& corpus :
       trains ? corpora : std::span(&recipe.options.transforms, 1)) {
    listed.insert(corpus.names.begin(), corpus.names.end());
  }
  for (const Side side : kSides) {
    if (!learns_subwords) declare_idle_subwords(table, recipe, side, listed, trains);
    for (const char* affix : {"prefix", "suffix"}) {
      declare_needs(table, side_option(side, affix), listed, affix);
    }
    if (trains) declare_needs(table, side_option(side, "seq_length"), listed, "filtertoolong");
  }
  for (const auto& [name, transform] : TransformSettings::readers()) {
    declare_needs(table, name, listed, transform);
  }
  if (!trains) {
    declare_idle_outside_training(table);
    return;
  }
  declare_needs(table, "upper_corpus_ratio", listed, "uppercase");
  for (const std::string noise : {"switchout", "tokendrop", "tokenmask"}) {
    declare_needs(table, noise + "_temperature", listed, noise);
  }
}

}  // namespace onmt
