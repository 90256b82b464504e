// Tests the reading of markup, the glossary's matching, and plural forms.
#include "onmt/documents/marked_text.h"

#include <gmock/gmock.h>

#include "documents/translate/plural_forms.h"
#include "onmt/base/error.h"
#include "onmt/base/random.h"
#include "onmt/documents/document.h"
#include "onmt/documents/glossary.h"
#include "onmt/documents/placeholders.h"

namespace onmt {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Text as it is, and a sign for each other piece.
std::string outline_of(const MarkedText& marked) {
  std::string shown;
  for (const Piece& piece : marked) {
    shown += piece.kind == Piece::kText ? piece.text : std::string(1, " ().#~|"[piece.kind]);
  }
  return shown;
}

TEST(MarkedText, EachTagGetsItsRole) {
  for (const auto& [fragment, expected] :
       std::initializer_list<std::pair<const char*, const char*>>{
           {"a <B>b <x y='>'>c</x></b><img src=d>", "a (b (c))."},
           {"<b>a <i>b</b> c</i>", "(a .b) c."},
           {"<p>a\nb<br>c<br/>D</p>\n", "|a~b.c|D||"},
           {"Run <code>a <b>b</b></code> caf&eacute; &lt;&#228; &copy; R&D", "Run # café <ä # R&D"},
           {"<item>a</item><item>b <ph>c</ph></item>", "|a||b (c)|"},
           {"<g>a</g> <g>b</g>", "(a) (b)"},
           {"<a><div>a</div></a><!-- <b> -->", "||a||."}}) {
    EXPECT_EQ(outline_of(read_markup(fragment)), expected) << fragment;
  }
  EXPECT_EQ(
      outline_of(protect(read_markup("&lt;b&gt;a <i>%s</i>&lt;/b&gt; <![CDATA[<u>b</u> <file>]]>"),
                         Protection(true))),
      "(a (#)) (b) #");
}

TEST(MarkedText, AnyTextComesBackByteForByteWithItsPairsBalanced) {
  constexpr std::string_view kParts[] = {"<b>",  "</b>",      "<p>",     "</p>",   "<x a='", "'>",
                                         "</x>", "<code>",    "</code>", "<br>",   "<",      "&",
                                         "&lt;", "\n",        " ",       "é",      "%s",     "<!--",
                                         "-->",  "<![CDATA[", "]]>",     "<style>"};
  Random random(1, "markup");
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (auto parts = random.below(16); parts > 0; --parts)
      text += kParts[random.below(std::size(kParts))];
    const MarkedText marked = read_markup(text);
    ASSERT_EQ(write_markup(marked), text);
    int depth = 0;
    for (const Piece& piece : protect(marked, Protection(true))) {
      depth += static_cast<int>(piece.kind == Piece::kOpen) -
               static_cast<int>(piece.kind == Piece::kClose);
      ASSERT_GE(depth, 0) << text;
    }
    ASSERT_EQ(depth, 0) << text;
    for (const InputFormat format : {InputFormat::kHtml, InputFormat::kMarkup, InputFormat::kSrt}) {
      const std::string file = "00:01,000 --> 00:02,000\n" + text;
      const auto document = read_document(file, "file", format);
      std::vector<MarkedText> copies;
      for (const Passage& passage : document->passages()) copies.push_back(passage.text);
      ASSERT_EQ(document->write(copies), file);
    }
  }
}

std::vector<std::string> targets_in(const Glossary& glossary, std::string_view text) {
  std::vector<std::string> found;
  for (const Glossary::Match& match : glossary.find(text)) {
    found.push_back(std::string(match.text) + "=" + match.term->targets[0]);
  }
  return found;
}

TEST(Glossary, FindsWholeWordsAndTheLongestTerm) {
  Glossary glossary;
  for (const auto& [source, target] : {std::pair("user", "1"),
                                       {"user profile", "2"},
                                       {"IT", "3"},
                                       {"Save", "4"},
                                       {"save", "5"},
                                       {"café", "6"},
                                       {"数据库", "7"}}) {
    glossary.add(source, target);
  }
  EXPECT_THAT(targets_in(glossary, "User  Profile, users, user_id, user-defined user profiles"),
              ElementsAre("User  Profile=2", "user=1", "user=1"));
  EXPECT_THAT(targets_in(glossary, "Save it, save IT"), ElementsAre("Save=4", "save=5", "IT=3"));
  EXPECT_THAT(targets_in(glossary, "cafe cafe\u0301 新数据库中"),
              ElementsAre("cafe\u0301=6", "数据库=7"));
  EXPECT_THROW(glossary.add("a", " "), UserError);
  EXPECT_THROW(glossary.add(std::string(513, 'a'), "b"), UserError);
}

TEST(Glossary, ATargetMayHaveAShortEnding) {
  EXPECT_THAT(find_target_term("des Hundes, hund", "Hund"), ElementsAre("Hund", "hund"));
  EXPECT_THAT(find_target_term("Hunderte Seehund Hund1", "Hund"), IsEmpty());
  EXPECT_THAT(find_target_term("Tage", "Tag"), IsEmpty());
}

TEST(PluralForms, EachFormGetsACountThatTakesIt) {
  const auto examples = [](std::string_view locale) {
    std::vector<int> counts;
    for (const PluralForm& form : plural_forms(usual_plural_forms(locale)))
      counts.push_back(form.example);
    return counts;
  };
  EXPECT_THAT(examples("de_AT"), ElementsAre(1, 2));
  EXPECT_THAT(examples("zh_CN"), ElementsAre(2));
  EXPECT_THAT(examples("pl"), ElementsAre(1, 2, 5));
  EXPECT_THAT(examples("ar"), ElementsAre(0, 1, 2, 3, 11, 100));
  EXPECT_THAT(examples("xx"), IsEmpty());
  for (const char* wrong : {"nplurals=INTEGER; plural=EXPRESSION;", "nplurals=2; plural=n;",
                            "nplurals=2; plural=((n"}) {
    EXPECT_THAT(plural_forms(wrong), IsEmpty()) << wrong;
  }
}

}  // namespace
}  // namespace onmt
