#include "onmt/text/transforms.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "onmt/base/error.h"
#include "onmt/text/codec.h"
#include "onmt/text/learn.h"
#include "text/sample_text.h"

namespace onmt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr int kDraws = 2000;

struct Applied {
  Drop drop;
  Sided<Tokens> tokens;
};

Applied apply(const TextOptions& options, const char* source, const char* target,
              Random* random = nullptr) {
  Applied result;
  result.drop =
      Pipeline({options}, options.transforms).apply(source, target, random, result.tokens);
  return result;
}

TEST(Transforms, FilterTooLongCountsAtItsPlaceInTheList) {
  TextOptions options{.transforms = {{"filtertoolong", "prefix"}, {"<2de>", ""}},
                      .seq_length = {2, 4}};
  EXPECT_EQ(apply(options, "a b", "x y").drop, Drop::kNone);
  EXPECT_EQ(apply(options, "a b c", "x y").drop, Drop::kSourceTooLong);
  EXPECT_EQ(apply(options, "a b", "x y z").drop, Drop::kTargetTooLong);
  options.transforms.names = {"prefix", "filtertoolong"};
  EXPECT_EQ(apply(options, "a b", "x y").drop, Drop::kSourceTooLong);
}

TEST(Transforms, AffixesAreAddedAndThePrefixIsTakenOff) {
  const TextOptions options{.transforms = {{"prefix", "suffix"}, {"<a>  <b>", "<c>"}, {"", "<d>"}}};
  const Sided<Tokens> tokens = apply(options, " x ", "y").tokens;
  EXPECT_THAT(tokens.source, ElementsAre("<a>", "<b>", "x"));
  EXPECT_THAT(tokens.target, ElementsAre("<c>", "y", "<d>"));
  const Pipeline pipeline({options}, options.transforms);
  EXPECT_EQ(pipeline.restore({"<c>", "y"}), "y");
  EXPECT_EQ(pipeline.restore({"y", "<c>"}), "y <c>");
  EXPECT_THAT(pipeline.specials(Side::kTarget), ElementsAre("<c>", "<d>"));
  EXPECT_EQ(apply(options, " ", "y").drop, Drop::kEmptySource);
  EXPECT_EQ(apply(options, "x", "").drop, Drop::kEmptyTarget);
}

TEST(Transforms, UppercaseTakesItsShareOfWholePairs) {
  const TextOptions options{.transforms = {{"uppercase"}}, .upper_corpus_ratio = 0.25};
  const Sided<Tokens> plain{{"café"}, {"straße"}};
  const Sided<Tokens> capitals{{"CAFE"}, {"STRASSE"}};
  Random random(1, "uppercase");
  double changed = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    const Sided<Tokens> tokens = apply(options, "café", "straße", &random).tokens;
    ASSERT_TRUE(tokens == plain || tokens == capitals);
    changed += tokens == capitals ? 1 : 0;
  }
  EXPECT_NEAR(changed / kDraws, 0.25, 0.04);
  EXPECT_EQ(apply(options, "café", "straße").tokens, plain);
}

// Of four tokens, k < 4 change with probability proportional to exp(-k / 2), each place alike.
TEST(Transforms, NoiseFollowsItsDistribution) {
  const Tokens words{"<unk>", "<s>", "</s>", "<mask>", "a", "b", "c", "d"};
  const TextOptions options{
      .switchout_temperature = 0.5, .tokendrop_temperature = 0.5, .tokenmask_temperature = 0.5};
  const TextCodec codec = TextCodec::from_vocabularies(words, words, "<s>", {options});
  const TokenIds clean{4, 5, 6, 7};
  double weights = 0;
  double expected = 0;
  for (int count = 0; count < 4; ++count) {
    weights += std::exp(-count / 2.0);
    expected += std::exp(-count / 2.0) * count / 4;
  }
  for (const std::string name : {"switchout", "tokendrop", "tokenmask"}) {
    const auto encoder = codec.pair_encoder({{name}});
    EXPECT_FALSE(encoder->deterministic());
    Sided<TokenIds> ids;
    Sided<std::array<double, 4>> changed;
    for (int draw = 0; draw < kDraws; ++draw) {
      Random random(1, name, draw);
      ASSERT_EQ(encoder->encode("a b c d", "a b c d", &random, ids), Drop::kNone);
      for (const Side side : kSides) {
        for (std::size_t at = 0; at < clean.size(); ++at) {
          const bool kept = name == "tokendrop" ? std::ranges::count(ids[side], clean[at]) == 1
                                                : ids[side].at(at) == clean[at];
          changed[side][at] += kept ? 0 : 1.0 / kDraws;
          ASSERT_TRUE(kept || name != "tokenmask" || words[ids[side][at]] == "<mask>");
        }
      }
    }
    EXPECT_THAT(changed.source, ::testing::Each(::testing::DoubleNear(expected / weights, 0.04)));
    const double in_target = name == "tokenmask" ? 0 : expected / weights;
    EXPECT_THAT(changed.target, ::testing::Each(::testing::DoubleNear(in_target, 0.04))) << name;
    encoder->encode("a b c d", "a b c d", nullptr, ids);
    EXPECT_EQ(ids, (Sided<TokenIds>{clean, clean}));
  }
}

TextRecipe sampling_recipe(const std::string& transform, std::string model,
                           const SubwordOptions& subwords) {
  return {.options = {.transforms = {{transform}}, .subwords = {subwords, subwords}},
          .files = {{std::move(model)}, {}}};
}

TEST(Transforms, SampledSubwordsSpellTheLineAndDependOnTheSeedAlone) {
  const Tokens corpus = testing::sample_sentences();
  const std::string codes = learn_subword_model(corpus, SubwordType::kBpe, 200);
  const std::string merges = learn_sentencepiece(corpus, 600, LearnedSubwords::kBpe);
  const std::string unigram = learn_sentencepiece(corpus, 600, LearnedSubwords::kUnigram);
  const SubwordOptions all{.nbest = -1, .alpha = 0.2};
  SubwordOptions cased = all;
  cased.type = SubwordType::kBpe;
  cased.onmttok_kwargs = "{'mode': 'aggressive', 'joiner_annotate': True, 'case_markup': True}";
  for (const TextRecipe& recipe :
       {sampling_recipe("bpe", codes, all), sampling_recipe("sentencepiece", merges, all),
        sampling_recipe("sentencepiece", unigram, all),
        sampling_recipe("sentencepiece", unigram, {.nbest = 16, .alpha = 0.1}),
        sampling_recipe("onmt_tokenize", codes, cased)}) {
    const Pipeline pipeline(recipe, recipe.options.transforms);
    EXPECT_FALSE(pipeline.deterministic());
    int resegmented = 0;
    for (int draw = 0; draw < 100; ++draw) {
      Random text(1, "line", draw);
      std::string line = corpus[draw] + " " + testing::random_line(text);
      if (recipe.options.subwords.source.type == SubwordType::kBpe) line = corpus[draw];
      Sided<Tokens> first;
      Sided<Tokens> again;
      for (Sided<Tokens>* tokens : {&first, &again}) {
        Random random(1, "sampling", draw);
        pipeline.apply(line, line, &random, *tokens);
      }
      ASSERT_EQ(first, again);
      ASSERT_EQ(pipeline.restore(first.target), line);
      resegmented += first.source == pipeline.apply(Side::kSource, line) ? 0 : 1;
    }
    EXPECT_GT(resegmented, 30);
  }
}

TEST(Transforms, SubwordsLeaveALiteralEndTokenWhole) {
  const TextRecipe recipe = sampling_recipe("bpe", "#version: 0.2\na b</w>\n", {});
  EXPECT_THAT(Pipeline(recipe, recipe.options.transforms).apply(Side::kSource, "ab</s> ba"),
              ElementsAre("ab", "</s>", "b@@", "a"));
}

TEST(Transforms, BadSettingsAreNamed) {
  const auto expect_refusal = [](const TextRecipe& recipe, const char* message) {
    EXPECT_THAT([&] { Pipeline(recipe, recipe.options.transforms); },
                ThrowsMessage<UserError>(HasSubstr(message)));
  };
  const auto with_kwargs = [](const char* kwargs) {
    return sampling_recipe("onmt_tokenize", "", {.onmttok_kwargs = kwargs});
  };
  expect_refusal(sampling_recipe("sentencepeice", "", {}), "'sentencepeice' does not exist");
  expect_refusal(sampling_recipe("docify", "", {}), "'docify' is not supported");
  expect_refusal(sampling_recipe("bpe", "", {}), "give -src_subword_model");
  expect_refusal(sampling_recipe("bpe", "a b\na b c\n", {}), "line 2 is not a BPE merge");
  expect_refusal(sampling_recipe("sentencepiece", "a b\n", {}), "not a SentencePiece model");
  expect_refusal(with_kwargs("aggressive"), "expected a mapping");
  expect_refusal(with_kwargs("{'joiner_annotate': True}"), "'mode' is missing");
  expect_refusal(with_kwargs("{'mode': 'agressive'}"), "-src_onmttok_kwargs: mode");
  expect_refusal(with_kwargs("{'mode': 'space', 'case_feature': True}"), "'case_feature' is not");
  expect_refusal(with_kwargs("{'mode': 'space', 'case_markup': True}"), "case_markup needs");
}

}  // namespace
}  // namespace onmt
