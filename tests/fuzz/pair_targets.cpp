// The fuzz targets for the readers of translation memories, catalogues and tables.
#include "fuzz/targets.h"
#include "onmt/base/error.h"
#include "onmt/documents/pair_file.h"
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
          {"jsonl", parse_pairs<PairFormat::kJsonLines>, jsonl_seeds}};
}

}  // namespace onmt::testing
