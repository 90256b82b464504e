// The readers of XML, XLIFF, PO and CSV.
#include <gmock/gmock.h>

#include <random>

#include "onmt/documents/csv_reader.h"
#include "onmt/documents/po_reader.h"
#include "onmt/documents/xliff.h"
#include "support/temp_dir.h"

namespace onmt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Rows = std::vector<std::vector<std::string>>;

class Formats : public ::testing::Test {
 protected:
  struct Xml {
    std::vector<std::string> records;  // the text of each <r>
    std::string copy;
  };

  static Xml xml(std::string_view bytes) {
    Xml result;
    read_xml(ByteStream("f.xml", bytes),
             {[](const XmlNode& node, XmlAncestors) { return node.name == "r"; },
              [&](XmlNode& node, XmlAncestors) {
                result.records.push_back(node.all_text());
                node.append_raw(result.copy);
              },
              [&](std::string_view raw) { result.copy += raw; }});
    return result;
  }

  static std::vector<PoEntry> po(std::string_view bytes) {
    PoReader reader(ByteStream("f.po", bytes));
    std::vector<PoEntry> entries;
    for (PoEntry entry; reader.next(entry);) entries.push_back(entry);
    return entries;
  }

  static Rows csv(std::string_view bytes, char usual = ',') {
    CsvReader reader(ByteStream("f.csv", bytes), usual);
    Rows rows;
    for (std::vector<std::string> row; reader.next(row);) rows.push_back(row);
    return rows;
  }

  static auto Refuses(const std::string& part) { return ThrowsMessage<UserError>(HasSubstr(part)); }

  testing::TempDir folder;
};

TEST_F(Formats, XmlIsWrittenBackByteForByte) {
  const std::string file =
      "\xEF\xBB\xBF<?xml version='1.0' encoding='utf-8'?>\r\n<!DOCTYPE a SYSTEM \"absent.dtd\">\n"
      "<a  x = 'y&amp;'><!-- &#x1F; --><e/>\r\n<r\n>1 &lt; <b i='&#2;'/>2<![CDATA[<&#1;]]>&#x1F;"
      "<?p?>\r\n</r ><r/></a>\n";
  const Xml read = xml(file);
  EXPECT_EQ(read.copy, file);
  EXPECT_THAT(read.records, ElementsAre("1 < 2<&#1;\x1F\n", ""));
}

TEST_F(Formats, ControlReferencesSurviveTheEdgesOfBuffers) {
  std::string file = "<a><r>";
  for (int i = 0; i < 60000; ++i) file += "&#x1E;.";
  file += "</r></a>";
  const Xml read = xml(file);
  EXPECT_TRUE(read.copy == file);
  EXPECT_EQ(read.records.at(0).size(), 120000);
}

TEST_F(Formats, XmlIsReadInTheEncodingThatItDeclares) {
  const Xml read = xml("<?xml version='1.0' encoding='windows-1252'?><r>\x80\xE9</r>");
  EXPECT_EQ(read.copy, "<?xml version='1.0' encoding='UTF-8'?><r>€é</r>");
  EXPECT_THAT(xml("<?xml version='1.0' encoding='utf-16'?><r>é</r>").records, ElementsAre("é"));
  EXPECT_THAT([&] { xml("<?xml version='1.0' encoding='x-no'?><r/>"); }, Refuses("\"x-no\""));
}

TEST_F(Formats, XmlNeverOpensAnotherFile) {
  const std::string text = folder.write("other.txt", "other");
  const std::string dtd = folder.write("other.dtd", "<!ENTITY e 'other'>");
  EXPECT_THAT([&] { xml("<!DOCTYPE r [<!ENTITY e SYSTEM '" + text + "'>]>\n<r>&e;</r>"); },
              Refuses("line 2 uses an external entity"));
  EXPECT_THAT([&] { xml("<!DOCTYPE r SYSTEM '" + dtd + "'>\n<r>&e;</r>"); },
              Refuses("line 2 uses &e;"));
  EXPECT_THAT([&] { xml("<!DOCTYPE r [<!ENTITY % p SYSTEM '" + dtd + "'>%p;]><r>&e;</r>"); },
              Refuses("uses &e;"));
  EXPECT_THAT(xml("<!DOCTYPE r [<!ENTITY e 'own'>]><r>&e;</r>").records, ElementsAre("own"));
}

TEST_F(Formats, BrokenAndOversizedXmlIsRefusedWithItsLine) {
  EXPECT_THAT([&] { xml("<a>\n<r>\n</a>"); }, Refuses("<r> of line 2 is open"));
  EXPECT_THAT([&] { xml("<a>\n<r>R&D </r></a>"); }, Refuses("line 2 is not well-formed"));
  EXPECT_THAT([&] { xml("<a>\n<r>cut"); }, Refuses("cut short"));
  EXPECT_THAT([&] { xml(""); }, Refuses("line 1"));
  const std::string huge(5 << 20, 'x');
  EXPECT_THAT([&] { xml("<a>\n<r>" + huge); }, Refuses("line 2 starts a <r> that is larger"));
  EXPECT_THAT([&] { xml("<a>\n<b c='" + huge); }, Refuses("line 2 has a tag"));
  std::string deep;
  for (int i = 0; i < 200; ++i) deep += "<a>";
  EXPECT_THAT([&] { xml(deep); }, Refuses("deeper"));
}

TEST_F(Formats, XliffSegmentsAreJoinedByTheirIds) {
  const std::string path = folder.write("f.xlf", R"(<xliff version="1.2">
    <file source-language="en" target-language="de"><body><group translate="no"><trans-unit>
      <source>A. B. C.</source>
      <seg-source><g><mrk mtype="seg" mid="1">A.</mrk></g> <mrk mtype="seg" mid="2">B.</mrk>
        <mrk mtype="seg" mid="3">C.</mrk></seg-source>
      <target><mrk mtype="seg" mid="2">b.</mrk><mrk mtype="seg" mid="1">a.</mrk></target>
      <alt-trans><source>X</source><target>x</target></alt-trans>
    </trans-unit></group></body></file></xliff>)");
  std::string found;
  read_xliff(ByteStream(path), {[&](XliffUnit& unit) {
               EXPECT_FALSE(unit.translate);
               EXPECT_EQ(unit.languages.target, "de");
               for (const XliffSegment& segment : unit.segments) {
                 found += segment.source->all_text();
                 if (segment.is_translated()) found += segment.target->all_text();
               }
             }});
  EXPECT_EQ(found, "A.a.B.b.C.");
}

TEST_F(Formats, PoEntriesKeepTheirLines) {
  const std::string file =
      "msgid \"\"\nmsgstr \"Language: de\\n\"\n\n#, fuzzy\n#~ msgid \"old\"\n#~ msgstr \"alt\"\n\n"
      "#, c-format, no-wrap\r\nmsgctxt \"c\"\nmsgid \"a\\t\" \"\\303\\xa9\"\n\n\"\\\"\"\n"
      "msgid_plural \"as\"\nmsgstr[0] \"x\"\nmsgstr[1]\n\"y\"\n\n# end\n";
  const std::vector<PoEntry> entries = po(file);
  ASSERT_EQ(entries.size(), 4);
  EXPECT_EQ(entries[0].field("Language"), "de");
  EXPECT_FALSE(entries[1].is_message);
  EXPECT_THAT(entries[2].flags, ElementsAre("c-format", "no-wrap"));
  EXPECT_EQ(entries[2].id, "a\té\"");
  EXPECT_EQ(entries[2].line, 10);
  EXPECT_THAT(entries[2].translations, ElementsAre("x", "y"));
  std::string copy;
  for (const PoEntry& e : entries) copy += e.raw_comments + e.raw_ids + e.raw_translations;
  EXPECT_EQ(copy, file);
}

TEST_F(Formats, PoIsReadInItsCharset) {
  const auto entries =
      po("msgid \"\"\nmsgstr \"Content-Type: text/plain; charset=ISO-8859-2\\n\"\n"
         "msgid \"boat\"\nmsgstr \"\xB3\xF3"
         "d\xBC\"\n");
  EXPECT_THAT(entries.at(1).translations, ElementsAre("łódź"));
}

TEST_F(Formats, BrokenPoIsRefusedWithItsLine) {
  EXPECT_THAT([&] { po("\nmsgid \"a\nmsgstr \"\""); }, Refuses("line 2 has a string without"));
  EXPECT_THAT([&] { po("msgid \"a\"\nmsgid \"b\""); }, Refuses("line 2 should have the msgstr"));
  EXPECT_THAT([&] { po("msgid \"a \"b\" c\""); }, Refuses("outside quotes"));
  EXPECT_THAT([&] { po("msgid \"\\q\""); }, Refuses("unknown escape"));
  EXPECT_THAT([&] { po("Hello"); }, Refuses("is this a PO file?"));
}

TEST_F(Formats, CsvDialectsGiveTheSameRows) {
  const Rows rows = {{"en", "de"}, {"Yes, sir", "a 5\" nail"}};
  EXPECT_EQ(csv("en,de\r\n\r\n\"Yes, sir\",\"a 5\"\" nail\"\r\n,\r\n"), rows);
  EXPECT_EQ(csv("en;de\nYes, sir;a 5\" nail"), rows);
  EXPECT_EQ(csv("sep=|\nen|de\n \"Yes, sir\" |a 5\" nail\n"), rows);
  EXPECT_EQ(csv("en\tde\nYes, sir\t\"a 5\"\" nail\"\n"), rows);
}

TEST_F(Formats, QuotesAreTextInTsvThatIsNotQuoted) {
  EXPECT_EQ(csv("\"Go\"\t\"Geh\n\"No\" he said\tNein\"\n", '\t'),
            (Rows{{"\"Go\"", "\"Geh"}, {"\"No\" he said", "Nein\""}}));
}

TEST_F(Formats, BrokenCsvQuotingIsRefusedWithItsLine) {
  EXPECT_THAT([&] { csv("en,de\n\"a,b\nc,d\n"); }, Refuses("line 2 starts a row with a quote"));
  EXPECT_THAT([&] { csv("en,de\n\"a,b\nc,\"d\"\n"); }, Refuses("closing quote, in line 3"));
}

TEST_F(Formats, AnyTableSurvivesWritingAndReading) {
  const std::vector<std::string> pieces = {"a", "é", " ", ",", ";", "\t", "\"", "\n", "|", "語"};
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const char delimiter = ",;\t"[round % 3];
    Rows rows = {{"en", "de", "note"}};
    std::string file = std::string("en") + delimiter + "de" + delimiter + "note\n";
    for (unsigned row = random() % 6; row > 0; --row) {
      rows.emplace_back();
      for (int column = 0; column < 3; ++column) {
        std::string field = column == 0 ? "x" : "";
        for (unsigned n = random() % 6; n > 0; --n) field += pieces[random() % pieces.size()];
        rows.back().push_back(field);
        const bool quote = field.find_first_of(std::string("\"\n") + delimiter) != field.npos;
        if (quote) file += '"';
        for (const char c : field) file.append(c == '"' ? 2 : 1, c);
        if (quote) file += '"';
        file += column == 2 ? '\n' : delimiter;
      }
    }
    ASSERT_EQ(csv(file), rows) << file;
  }
}

}  // namespace
}  // namespace onmt
