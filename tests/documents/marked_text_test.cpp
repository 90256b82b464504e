// Tests the reading of markup, what documents escape, the glossary's matching, and plural forms.
#include "onmt/documents/marked_text.h"

#include <gmock/gmock.h>

#include <array>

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
           {"Set <codeph>user_id</codeph>", "Set #"},
           {"<p translate=no>a <b>b</b><p>c", "|#(#)|c"},
           {"<ul><li translate=no>a<p>b</p>c<li>d</li><li translate=no>e</ul>f", "||#|#|#|d||#|f"},
           {R"(<a href="{% url "a" %}" {% if b == "c" %}d{% endif %}>e</a>)", "(e)"},
           {R"(<a href="<?= f("a") ?>">b</a> <i id="c"">d</i>)", "(b) (d)"},
           {R"(<x e="{{"/>a<x e="}}"/>)", ".a."},
           {"<a><div>a</div></a><!-- <b> -->", "||a||."}}) {
    EXPECT_EQ(outline_of(read_markup(fragment)), expected) << fragment;
  }
  EXPECT_EQ(
      outline_of(protect(read_markup("&lt;b&gt;a <i>%s</i>&lt;/b&gt; <![CDATA[<u>b</u> <file>]]>"),
                         Protection(true))),
      "(a (#)) (b) #");
}

TEST(MarkedText, HtmlInsideAMessageHasTheRulesOfAPage) {
  for (const auto& [message, expected] : std::initializer_list<std::pair<const char*, const char*>>{
           {"Run <code>a <b>b</b> <code>c</code> d</code> e", "Run # e"},
           {"<style>a { b: c }</style><p translate='no'>d</p><p>e</p>", "|||e|"},
           {"<b>a <code>b</b> c</code>", "(a #b) c."},
           {"Usage: <command> a", "Usage: # a"}}) {
    const MarkedText marked = protect({{Piece::kText, message}}, Protection(true));
    EXPECT_EQ(outline_of(marked), expected);
    EXPECT_EQ(plain_text(marked), message);
  }
  EXPECT_TRUE(protect({{Piece::kText, "<tt>%s</tt>"}}, Protection(true)).at(0).sequential);
  // A page that shows these tags speaks about them.
  EXPECT_EQ(outline_of(protect(read_markup("&lt;code&gt; or &lt;/code&gt;"), Protection(true))),
            "( or )");
}

TEST(MarkedText, AnyTextComesBackByteForByteWithItsPairsBalanced) {
  constexpr std::string_view kParts[] = {"<b>",
                                         "</b>",
                                         "<p>",
                                         "</p>",
                                         "<x a='",
                                         "'>",
                                         "</x>",
                                         "<code>",
                                         "</code>",
                                         "<br>",
                                         "<",
                                         "&",
                                         "&lt;",
                                         "\n",
                                         " ",
                                         "é",
                                         "%s",
                                         "<!--",
                                         "-->",
                                         "<![CDATA[",
                                         "]]>",
                                         "<style>",
                                         "<a title='b'>",
                                         "<p translate=no>",
                                         "{{",
                                         "}}"};
  Random random(1, "markup");
  for (int round = 0; round < 3000; ++round) {
    std::string text;
    for (auto parts = random.below(16); parts > 0; --parts)
      text += kParts[random.below(std::size(kParts))];
    const MarkedText marked = read_markup(text);
    ASSERT_EQ(write_markup(marked), text);
    const MarkedText message = protect({{Piece::kText, text}}, Protection(true));
    ASSERT_EQ(plain_text(message), text);
    for (const MarkedText& pieces : {protect(marked, Protection(true)), message}) {
      int depth = 0;
      for (const Piece& piece : pieces) {
        depth += static_cast<int>(piece.kind == Piece::kOpen) -
                 static_cast<int>(piece.kind == Piece::kClose);
        ASSERT_GE(depth, 0) << text;
      }
      ASSERT_EQ(depth, 0) << text;
    }
    for (const InputFormat format : {InputFormat::kHtml, InputFormat::kMarkup, InputFormat::kSrt}) {
      const std::string file = "00:01,000 --> 00:02,000\n" + text;
      const auto document = read_document(file, "file", format);
      std::vector<MarkedText> copies;
      for (const Passage& passage : document->passages()) copies.push_back(passage.text);
      ASSERT_EQ(document->write(copies), file);
    }
  }
}

// What the model is given of each passage, and the file with these `translations`.
std::pair<Words, std::string> filled_with(const char* name, std::string_view file,
                                          const Words& translations) {
  const auto document = read_document(file, name, InputFormat::kAuto, "fr");
  Words sources;
  std::vector<MarkedText> written;
  for (const Passage& passage : document->passages()) {
    written.push_back({{Piece::kText, translations.at(sources.size())}});
    sources.push_back(plain_text(passage.text));
    for (const Piece& piece : passage.text) {
      if (piece.kind != Piece::kText) written.back().push_back(piece);
    }
  }
  return {sources, document->write(written)};
}

TEST(AndroidStrings, EscapesAreReadAndWrittenAsAndroidDoes) {
  const auto resource = [](std::string_view content) {
    return "<resources><string name='a'>" + std::string(content) + "</string></resources>";
  };
  for (const auto& [content, source, translation, written] :
       std::initializer_list<std::array<const char*, 4>>{
           {R"(Don\'t \"go\" \\)", R"(Don't "go" \)", R"(l'a "b" \ &)", R"(l\'a \"b\" \\ &amp;)"},
           {"\n  a\n  b\n", "a b", "@c?", R"(\@c?)"},
           {R"(" it's  "\ta)", " it's  \ta", " a  b\t ", R"(\u0020a \u0020b\t\u0020)"},
           {R"(a\u2026\uD83D\uDE00\n)", "a…😀\n", "b", R"(b\n)"},
           {"a <xliff:g id='n'>%d</xliff:g>", "a %d", "5% ", "5%% <xliff:g id='n'>%d</xliff:g>"},
           {R"(a&lt;x y="z"/>)", R"(a<x y="z"/>)", "b", R"(b&lt;x y=\"z\"/&gt;)"},
           {"<![CDATA[a<br>]]>", "a<br>", "l'a]]>", R"(<![CDATA[l\'a]]]]><![CDATA[><br>]]>)"}}) {
    EXPECT_EQ(filled_with("strings.xml", resource(content), {translation}),
              std::pair(Words{source}, resource(written)));
  }
}

TEST(Catalogue, AnAcceleratorLeavesTheMessageAndJoinsItsTranslation) {
  constexpr const char* kOthers =
      "msgid \"_Go\"\nmsgstr \"a\"\nmsgid \"&Do\"\nmsgstr \"a\"\nmsgid \"hidden\"\nmsgstr \"a\"\n";
  const auto translated = [](const std::string& others, const std::string& id, const char* text) {
    const auto [sources, file] =
        filled_with("a.po", others + "msgid \"" + id + "\"\nmsgstr \"\"\n", {text});
    return sources.at(0) + " " + file.substr(file.rfind("msgstr") + 7);
  };
  for (const auto& [id, translation, expected] : std::initializer_list<std::array<const char*, 3>>{
           {"Save _As…", "Was sonst als…", "Save As… \"Was sonst _als…\"\n"},
           {"Pre_ferences", "Préférences", "Preferences \"Pré_férences\"\n"},
           {"Cut && E&xit", "Échap & fin", "Cut & Exit \"&Échap && fin\"\n"},
           {"_open...", "開く...", "open... \"開く(_O)...\"\n"},
           {"Show hid_den", "Zeige das", "Show hidden \"Zeige _das\"\n"},
           {"Call gtk_init", "a_b", "Call gtk_init \"a_b\"\n"},
           {"R&D in O_DIRECT", "a", "R&D in O_DIRECT \"a\"\n"},
           {"A&nbsp;b {My_name}", "a", "A&nbsp;b {My_name} \"a\"\n"}}) {
    EXPECT_EQ(translated(kOthers, id, translation), expected);
  }
  EXPECT_EQ(translated("", "call _exit", "a"), "call _exit \"a\"\n");
  EXPECT_EQ(translated("msgid \"\"\nmsgstr \"X-Accelerator-Marker: _\\n\"\n", "_exit", "a"),
            "exit \"_a\"\n");
}

TEST(Catalogue, JavasApostrophesAreDoubled) {
  const auto [sources, file] =
      filled_with("a.po", "#, java-format\nmsgid \"It''s {0}\"\nmsgstr \"\"\n", {"C'est {0}"});
  EXPECT_THAT(sources, ElementsAre("It's {0}"));
  EXPECT_THAT(file, ::testing::EndsWith("msgstr \"C''est {0}\"\n"));
}

TEST(Xliff, TheEndsOfAngularsTagsAreNoWords) {
  const auto document = read_document(
      "<xliff><trans-unit><source><x id='START_LINK' ctype='x-a'/>a<x id='CLOSE_LINK' ctype='x-a'/>"
      " <x id='START_DATE'/></source></trans-unit></xliff>",
      "a.xlf", InputFormat::kAuto, "fr");
  EXPECT_EQ(outline_of(document->passages()[0].text), ".a. #");
}

TEST(Page, ATranslatedAttributeCannotLeaveItsQuotes) {
  const char* text = "'a' \"b\" <c>";
  EXPECT_EQ(filled_with("a.html", "<img alt=x title='y' src=z><img alt=\"v\" translate=no>",
                        {text, text}),
            std::pair(Words{"x", "y"},
                      std::string("<img alt=\"'a' &quot;b&quot; &lt;c&gt;\" title='&#39;a&#39; "
                                  "\"b\" &lt;c&gt;' src=z><img alt=\"v\" translate=no>")));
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
