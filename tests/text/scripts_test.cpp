// Every writing system is cut, joined and scored unharmed. The sentences are model-written.
#include "onmt/text/scripts.h"

#include <gmock/gmock.h>

#include <set>

#include "onmt/text/metrics.h"
#include "onmt/text/sentences.h"
#include "onmt/text/utf8.h"
#include "text/script_samples.h"

namespace onmt::testing {
namespace {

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
