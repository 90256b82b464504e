// Tests of how a language code is resolved, and of the marks that it gives.
#include "onmt/text/languages.h"

#include <gmock/gmock.h>

#include "onmt/base/error.h"
#include "onmt/base/random.h"

namespace onmt {
namespace {

Languages with_tokens(const Words& codes) {
  Languages languages{.marks = LanguageMarks::kTokens};
  for (const std::string& code : codes) {
    for (const Side side : kSides) languages.add(side, code, "__" + code + "__");
  }
  return languages;
}

TEST(Languages, AnIsoCodeFindsTheModelsOwn) {
  const Languages languages =
      with_tokens({"deu_Latn", "en_XX", "swh_Latn", "arb_Arab", "ary_Arab", "zho_Hans", "zho_Hant",
                   "pes_Arab", "fr", "srp_Cyrl", "pt_BR", "pt_PT"});
  const auto found = [&](const std::string& asked) {
    return languages.codes.target[languages.find(Side::kTarget, asked)];
  };
  const std::pair<const char*, const char*> cases[] = {
      {"de", "deu_Latn"},    {"DE", "deu_Latn"},      {"de-AT", "deu_Latn"}, {"deu", "deu_Latn"},
      {"eng_Latn", "en_XX"}, {"sw", "swh_Latn"},      {"ar", "arb_Arab"},    {"fa", "pes_Arab"},
      {"zh-TW", "zho_Hant"}, {"zh-Hans", "zho_Hans"}, {"fra", "fr"},         {"pt-br", "pt_BR"}};
  for (const auto& [asked, own] : cases) EXPECT_EQ(found(asked), own) << asked;

  const auto refuses = [&](const std::string& asked, const char* message) {
    EXPECT_THAT([&] { found(asked); },
                ::testing::ThrowsMessage<UserError>(::testing::HasSubstr(message)));
  };
  refuses("zh", "-tgt_lang zh is ambiguous; give one of zho_Hans, zho_Hant");
  refuses("sr-Latn", "the nearest are srp_Cyrl");
  refuses("dew_Latn", "the nearest are deu_Latn");
  refuses(std::string(100'000, 'x'), "no such target language");
}

TEST(Languages, ASideThatIsNotChosenIsMissingOnlyIfTheModelNeedsIt) {
  const LanguageChoice half = choose_languages(with_tokens({"de", "en"}), {"en", ""});
  EXPECT_EQ(half.marks, (Sided<std::string>{"__en__", ""}));
  EXPECT_EQ(half.missing.source, "");
  EXPECT_THAT(half.missing.target, ::testing::HasSubstr("-tgt_lang"));

  Languages t5{.marks = LanguageMarks::kSourcePrefix, .pattern = "translate {src} to {tgt}:"};
  t5.add(Side::kSource, "en", "English");
  t5.add(Side::kTarget, "de", "German");
  EXPECT_EQ(choose_languages(t5, {"", "de"}).marks.source, "translate English to German:");
  EXPECT_EQ(choose_languages(t5, {}).marks, Sided<std::string>{});
  EXPECT_EQ(choose_languages(t5, {}).missing, Sided<std::string>{});
  EXPECT_EQ(choose_languages({}, {"xx", "yy"}).marks, Sided<std::string>{});
}

TEST(Languages, APrefixIsFoundAgainWithItsNames) {
  Random random(1, "prefixes");
  const auto name = [&] {
    std::string letters(1 + random.below(8), 'a');
    for (char& letter : letters) letter = static_cast<char>('a' + random.below(26));
    return letters;
  };
  for (const char* pattern : {"translate {src} to {tgt}:", ">>{tgt}<<", "<2{tgt}>"}) {
    const Languages languages{.marks = LanguageMarks::kSourcePrefix, .pattern = pattern};
    for (int draw = 0; draw < 100; ++draw) {
      const Sided<std::string> names{name(), name()};
      const std::string prefix = languages.prefix(names);
      const std::string line = prefix + " " + name();
      const auto found = languages.prefix_of(line);
      ASSERT_TRUE(found);
      EXPECT_EQ(found->text, prefix);
      EXPECT_EQ(found->names.target, names.target);
      EXPECT_FALSE(languages.prefix_of(prefix.substr(0, random.below(prefix.size()))));
    }
  }
}

}  // namespace
}  // namespace onmt
