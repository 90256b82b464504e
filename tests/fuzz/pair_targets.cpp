// The fuzz targets for the readers of translation memories, catalogues, tables and documents.
#include "fuzz/targets.h"
#include "onmt/base/error.h"
#include "onmt/documents/document.h"
#include "onmt/documents/pair_file.h"
#include "onmt/documents/placeholders.h"
#include "onmt/text/utf8.h"

namespace onmt::testing {
namespace {

// With no language, one, or both, by the input's length.
template <PairFormat kFormat>
void parse_pairs(std::string_view bytes) {
  const PairChoice choice{kFormat,
                          {bytes.size() % 3 == 2 ? "en" : "", bytes.size() % 3 == 0 ? "" : "de"}};
  std::int64_t pairs = 0;
  const auto check = [&](const FilePair& pair) {
    ++pairs;
    for (const Side side : kSides) {
      const std::string& text = pair.text[side];
      require(!is_blank(text) && text.find_first_of("\t\r\n") == std::string::npos &&
                  find_invalid_utf8(text) == std::string::npos,
              "a bad side got through");
    }
    require(pair.line >= 1 && pair.line <= bytes.size() * 1000, "a pair has no line");
  };
  const PairFileSummary summary = read_pair_file(ByteStream("input", bytes), choice, check);
  require(summary.pairs == pairs && !summary.text().empty(), "the pairs are miscounted");
}

// A document whose passages are copied must be readable again.
template <InputFormat kFormat>
void parse_document(std::string_view bytes) {
  const auto document = read_document(bytes, "input", kFormat, "ru");
  std::vector<MarkedText> copies;
  for (const Passage& passage : document->passages()) {
    copies.push_back(protect(passage.text, Protection(true)));
    require(plain_text(copies.back()) == plain_text(passage.text), "protection changed the text");
  }
  const std::string filled = document->write(copies);
  try {
    read_document(filled, "output", kFormat);
  } catch (const UserError& error) {
    require(false, error.what());
  }
}

std::vector<std::string> unfilled_xliff_seeds() {
  return {R"(<xliff><file><trans-unit><source>a <bpt id="1">&lt;b></bpt>%s<ept id="1"/> <g>b<x/></g>
      </source></trans-unit><trans-unit><source>a</source><target state="new"/><seg-source>
      <mrk mtype="seg" mid="1">a</mrk></seg-source></trans-unit></file></xliff>)",
          R"(<xliff srcLang="en"><file><unit><segment state="initial"><source>
      <sm id="m" translate="no"/>a<em startRef="m"/></source></segment></unit></file></xliff>)"};
}

std::vector<std::string> subtitle_seeds() {
  return {"1\n00:00:01,000 --> 00:00:02,000\n{\\an8}<i>- a\n- b</i>\n\n",
          "WEBVTT\n\n00:01.000 --> 00:02.000\n<v A>a <00:01.500>b\n"};
}

std::vector<std::string> page_seeds() {
  return {R"(<!DOCTYPE a [<!ENTITY b "c">]><p>a <b translate="no">&auml;&#x41;</b><br>
      <script>a<b</script><!-- c --><![CDATA[<i>{n, plural, one {#} other {%1$s}}]]> a@b.org)",
          R"(<html lang=en><p title='a &amp; b'>c <img alt=d> <input type="submit" value="e">)",
          R"(<resources><string name="a">b\'s "c  d" <b>%1$s\n</b> \uD83D\uDE00</string>
      <plurals><item><![CDATA[<i>e</i>]]></item><item>@string/a</item></plurals></resources>)"};
}

std::vector<std::string> tmx_seeds() {
  return {R"(<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE tmx [<!ENTITY e "x">]>
      <tmx><header srclang="en"/><body><tu><tuv xml:lang="en-US"><seg>a &e;<ph type="lb"/>&#x1F;
      <hi><![CDATA[<b]]></hi></seg></tuv><tuv lang="DE"><seg>c</seg></tuv></tu></body></tmx>)"};
}

std::vector<std::string> xliff_seeds() {
  return {R"(<xliff><file source-language="en" target-language="de"><group translate="yes">
      <trans-unit><source>a</source><seg-source><mrk mtype="seg" mid="1">a</mrk></seg-source>
      <target state="final"><mrk mtype="seg" mid="1">b<x/></mrk></target></trans-unit>
      </group></file></xliff>)",
          R"(<xliff srcLang="de" trgLang="en"><file><unit><segment><source>a<cp hex="1F"/></source>
      <target><pc>b</pc></target></segment></unit></file></xliff>)"};
}

std::vector<std::string> po_seeds() {
  return {R"(msgid ""
msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=n==0?0:n==1?1:0;\n"

#, c-format
msgctxt "c"
msgid "a\t\303\xa9"
msgid_plural "b"
msgstr[0] "c" "\"d"
msgstr[1] ""

#, fuzzy
#~ msgid "e"
)"};
}

std::vector<std::string> csv_seeds() {
  return {"Title\r\nid;English;de-DE\r\n1;\"a \"\"b\"\"\r\nc\";d\r\n;;\r\n", "sep=|\na|b\n",
          "source\ttarget\n\"a\" b\tc\n"};
}

std::vector<std::string> jsonl_seeds() {
  return {R"({"source": "a\u00e9\n", "target": 1.5}
{"translation": {"en": "a", "de": null}}
)",
          R"({"src": "a", "tgt": "b"}
{"translation": {"language": ["en"], "translation": ["a", "b"]}})"};
}

}  // namespace

std::vector<FuzzTarget> pair_targets() {
  return {{"tmx", parse_pairs<PairFormat::kTmx>, tmx_seeds},
          {"xliff", parse_pairs<PairFormat::kXliff>, xliff_seeds},
          {"po", parse_pairs<PairFormat::kPo>, po_seeds},
          {"csv", parse_pairs<PairFormat::kCsv>, csv_seeds},
          {"jsonl", parse_pairs<PairFormat::kJsonLines>, jsonl_seeds},
          {"xliff_document", parse_document<InputFormat::kXliff>, unfilled_xliff_seeds},
          {"po_document", parse_document<InputFormat::kPo>, po_seeds},
          {"subtitles", parse_document<InputFormat::kSrt>, subtitle_seeds},
          {"page", parse_document<InputFormat::kHtml>, page_seeds}};
}

}  // namespace onmt::testing
