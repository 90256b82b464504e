// Every writing system is cut, joined and scored unharmed. The sentences are model-written.
#include "onmt/text/scripts.h"

#include <gmock/gmock.h>

#include <set>

#include "onmt/text/learn.h"
#include "onmt/text/metrics.h"
#include "onmt/text/sentences.h"
#include "onmt/text/unicode.h"
#include "onmt/text/utf8.h"
#include "text/script_samples.h"

namespace onmt::testing {
namespace {

using ::testing::HasSubstr;

Tokens random_sentences(const char* purpose, int count, bool with_cased = true) {
  Random random(1, purpose);
  Tokens sentences(count);
  for (std::string& sentence : sentences) sentence = join(random_graphemes(random, with_cased), "");
  return sentences;
}

TEST(Scripts, ALearnedModelGivesAnyTargetBackAndReadsEqualSourcesAlike) {
  for (const LearnedSubwords type : {LearnedSubwords::kBpe, LearnedSubwords::kUnigram}) {
    TextOptions sampling;
    for (const Side side : kSides) sampling.subwords[side] = {.nbest = -1, .alpha = 0.2};
    const TextCodec codec =
        TextCodec::from_blobs(learn_codec(random_sentences("learn", 200), sampling,
                                          {.vocab_size = 500, .vocab_type = type})
                                  .to_blobs());
    const auto encoder = codec.pair_encoder({});
    Random random(1, "sampling");
    for (const std::string& line : random_sentences("encode", 300)) {
      ASSERT_EQ(codec.decode(codec.encode(Side::kTarget, line)), line);
      const TokenIds source = codec.encode(Side::kSource, line);
      ASSERT_EQ(codec.encode(Side::kSource, decompose(line)), source) << line;
      Sided<TokenIds> ids;
      ASSERT_EQ(encoder->encode(decompose(line), line, &random, ids), Drop::kNone);
      ASSERT_EQ(codec.decode(ids.source), to_nfc(line));
      ASSERT_EQ(codec.decode(ids.target), line);
    }
    const std::string with_nul("▁a\0▁ ▁", 12);
    EXPECT_EQ(codec.decode(codec.encode(Side::kTarget, with_nul)), "▁a ▁ ▁");
  }
}

TEST(Scripts, TransformsLeaveScriptsWithoutCapitalsUnharmed) {
  TextOptions options{.upper_corpus_ratio = 1};
  const auto restored = [&](const Words& names, const std::string& line) {
    const Pipeline pipeline(TextRecipe{options}, {names, {"<a>", "<b>"}});
    Random random(1, "transforms");
    Sided<Tokens> tokens;
    pipeline.apply(line, line, &random, tokens);
    return pipeline.restore(tokens.target);
  };
  for (const std::string& line : random_sentences("caseless", 300, false)) {
    ASSERT_EQ(restored({"uppercase", "prefix", "filtertoolong"}, line), line);
  }
  EXPECT_EQ(restored({"uppercase"}, "é e\u0301 ά ß ≠ किताब"), "E E Α SS ≠ किताब");
  for (const char* mode : {"conservative", "aggressive", "char", "space"}) {
    options.subwords.source.onmttok_kwargs = options.subwords.target.onmttok_kwargs =
        std::string("{joiner_annotate: true, mode: ") + mode + "}";
    for (const std::string& line : random_sentences("tokenize", 100)) {
      // The OpenNMT Tokenizer reserves U+2581.
      ASSERT_EQ(restored({"onmt_tokenize"}, line), replace_all(line, "▁", "_")) << mode;
    }
  }
}

TEST(Scripts, AnOlderModelKeepsItsReadingAndNamesTheLines) {
  const auto model_of = [](const std::string& word) {
    return TextCodec::from_vocabularies({"<unk>", "a", word}, {"<unk>", "<s>", "</s>"});
  };
  const auto warning = [](const TextCodec& codec, const std::string& line) {
    for (const Doubt& doubt :
         codec.doubts(Side::kSource, line, codec.encode(Side::kSource, line))) {
      if (doubt.kind == Doubt::kUnicodeForm) return doubt.message;
    }
    return std::string();
  };
  const TextCodec composed = model_of("é");
  EXPECT_EQ(composed.encode(Side::kSource, "a e\u0301"), (TokenIds{1, 0}));
  EXPECT_THAT(warning(composed, "a e\u0301"), HasSubstr("-src_unicode_form nfc"));
  EXPECT_EQ(warning(composed, "a é ü") + warning(composed, "u\u0308"), "");
  EXPECT_EQ(composed.overridden({{"src_unicode_form", {"nfc"}}}).encode(Side::kSource, "e\u0301"),
            TokenIds{2});
  EXPECT_THAT(warning(model_of("e\u0301"), "a é"), HasSubstr("-src_unicode_form nfd"));
  EXPECT_EQ(warning(model_of("e\u0301"), "a e\u0301"), "");
}

TEST(Scripts, DigitsOfAnyScriptCanStandAlone) {
  Tokens sentences;
  for (int number = 0; number < 300; ++number) {
    sentences.push_back("in 2024 or २०२४, a" + std::to_string(number % 30) + "b costs 100%");
  }
  for (const LearnedSubwords type : {LearnedSubwords::kBpe, LearnedSubwords::kUnigram}) {
    const auto pieces = [&](bool split) {
      const TextCodec codec = learn_codec(
          sentences, {}, {.vocab_size = 400, .vocab_type = type, .split_digits = split});
      return join(codec.encode_with_tokens(Side::kSource, "2024 २०२४").tokens, " ");
    };
    EXPECT_EQ(pieces(true), "▁ 2 0 2 4 ▁ २ ० २ ४");
    EXPECT_THAT(pieces(false), HasSubstr("20"));
  }
}

TEST(Scripts, WordsAreEstimatedWhereThereAreNoSpaces) {
  EXPECT_EQ(estimate_words("the teacher bought a car"), 5);
  EXPECT_EQ(estimate_words("老师昨天买了一辆红色的汽车。"), 8);
  EXPECT_EQ(estimate_words("ฉันไปโรงเรียนทุกวันตอนเช้า"), 6);
  EXPECT_EQ(estimate_words(std::string(100, 'a')), 1);
}

TEST(Scripts, CutsFallOnlyBetweenGraphemes) {
  Random random(1, "cuts");
  for (int trial = 0; trial < 1000; ++trial) {
    const Tokens graphemes = random_graphemes(random);
    std::string text;
    std::set<std::size_t> starts;
    for (const std::string& grapheme : graphemes) {
      starts.insert(text.size());
      text += grapheme;
    }
    ASSERT_THAT(split_graphemes(text), ::testing::ElementsAreArray(graphemes));
    const std::size_t offset = random.below(text.size());
    ASSERT_EQ(grapheme_start(text, offset), *--starts.upper_bound(offset)) << text;
    ASSERT_TRUE(starts.contains(middle_break(text))) << text;
    ASSERT_EQ(middle_break(text) == 0, graphemes.size() == 1) << text;
    std::string rejoined;
    for (const Sentence& sentence : split_sentences(text)) {
      ASSERT_TRUE(starts.contains(sentence.text.data() - text.data())) << text;
      rejoined.append(sentence.text).append(sentence.gap);
    }
    ASSERT_EQ(rejoined, text);
  }
}

TEST(Scripts, ALongLineIsHalvedAtASpaceOrBetweenWords) {
  const auto first_half = [](std::string_view text) { return text.substr(0, middle_break(text)); };
  EXPECT_EQ(first_half("one two three four"), "one two");
  EXPECT_EQ(first_half("ฉันไปโรงเรียนทุกวันตอนเช้า"), "ฉันไปโรงเรียนทุก");
  EXPECT_EQ(first_half("abcdef"), "abc");
}

TEST(Scripts, SentencesAreJoinedAsTheirScriptJoinsThem) {
  const std::array<const char*, 3> cases[] = {{"It rains.", " ", "We stay."},
                                              {"下雨了。", "", "我们在家。"},
                                              {"他说：“好。”", "", "USB坏了。"},
                                              {"雨です！", "", "「はい」"},
                                              {"打开文件", "", "关闭窗口"},
                                              {"打开文件", " ", "Close it."},
                                              {"下雨 了 。", " ", "我们 在 家 。"},
                                              {"비가 와요.", " ", "집에 있어요."},
                                              {"비가 와요", " ", "집에 있어요"},
                                              {"ฝนตก", " ", "เราอยู่บ้าน"},
                                              {"बारिश है।", " ", "हम घर पर हैं।"},
                                              {"Good 😀", " ", "😀"},
                                              {"", "", "alone"}};
  for (const auto& [before, gap, after] : cases) {
    std::string line = before;
    append_sentence(line, after);
    EXPECT_EQ(line, std::string(before) + gap + after);
  }
}

TEST(Scripts, ADecomposedInitialEndsNoSentence) {
  EXPECT_EQ(split_sentences("By E\u0301. Zola. Read it.").size(), 2U);
}

TEST(Scripts, TheBleuTokeniserFitsTheReferences) {
  using enum BleuTokenizer;
  const std::pair<const char*, BleuTokenizer> cases[] = {
      {"The teacher bought a red car.", k13a},
      {"He wrote the sign 京 on a very large board.", k13a},
      {"किताब बहुत अच्छी है।", k13a},
      {"선생님은 빨간 차를 샀어요.", k13a},
      {"老师 买 了 一 辆 红色 的 汽车 。", k13a},
      {"ฉัน ไป โรงเรียน ทุก วัน", k13a},
      {"12 + 3", k13a},
      {"老师买了一辆红色的汽车。", kZh},
      {"请在 Windows 中打开 Settings 菜单。", kZh},
      {"先生は赤い車を買いました。", kChar},
      {"ฉันไปโรงเรียนทุกวัน และกลับบ้านตอนเย็น", kChar},
      {"ខ្ញុំទៅសាលារៀនរាល់ថ្ងៃ។", kChar},
      {"ང་སློབ་གྲྭར་འགྲོ་གི་ཡིན།", kChar}};
  for (const auto& [line, fitting] : cases) {
    const Tokens references{line};
    EXPECT_EQ(fitting_bleu_tokenizer(references), fitting) << line;
    EXPECT_EQ(bleu_tokenizer_warning(fitting, references), "");
    EXPECT_EQ(bleu_tokenizer_warning(kIntl, references).empty(), fitting == k13a);
  }
}

}  // namespace
}  // namespace onmt::testing
