// Text is read alike however it was saved, and damage is named.
#include "onmt/text/line_reader.h"

#include <bzlib.h>
#include <gmock/gmock.h>
#include <lzma.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <string>
#include <vector>

#include "onmt/base/files.h"
#include "onmt/base/random.h"
#include "onmt/text/byte_stream.h"
#include "onmt/text/utf8.h"
#include "support/temp_dir.h"

namespace onmt {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Lines = std::vector<std::string>;

std::string as_gzip(const std::string& text) {
  const testing::TempDir folder;
  gzFile file = gzopen(folder.file("z").c_str(), "wb");
  gzwrite(file, text.data(), static_cast<unsigned>(text.size()));
  gzclose(file);
  return read_file(folder.file("z"));
}

std::string as_zstd(const std::string& text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  return packed;
}

std::string as_xz(const std::string& text) {
  std::string packed(lzma_stream_buffer_bound(text.size()), '\0');
  std::size_t size = 0;
  EXPECT_EQ(lzma_easy_buffer_encode(
                0, LZMA_CHECK_CRC64, nullptr, reinterpret_cast<const std::uint8_t*>(text.data()),
                text.size(), reinterpret_cast<std::uint8_t*>(packed.data()), &size, packed.size()),
            LZMA_OK);
  return packed.substr(0, size);
}

std::string as_bzip2(std::string text) {
  std::string packed(2 * text.size() + 600, '\0');
  auto size = static_cast<unsigned>(packed.size());
  BZ2_bzBuffToBuffCompress(packed.data(), &size, text.data(), text.size(), 1, 0, 0);
  return packed.substr(0, size);
}

// One raw block in a frame that asks for a window of 256 MiB, as `zstd --long=28` writes to a pipe.
std::string as_long_zstd(const std::string& text) {
  return "\x28\xB5\x2F\xFD\0\x90"s + static_cast<char>(text.size() << 3 | 1) + "\0\0"s + text;
}

std::string as_tar(const std::string& text) {
  return std::string(512, '\0').replace(0, 8, "train.en").replace(257, 5, "ustar") + text;
}

std::string as_utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : u"\uFEFF" + text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

Lines lines_of(const std::string& bytes, BadLines policy = BadLines::kRefuse) {
  const testing::TempDir folder;
  LineReader reader(folder.write("corpus", bytes), policy);
  Lines lines;
  for (std::string_view line; reader.next(line);) lines.emplace_back(line);
  EXPECT_EQ(reader.progress(), 1);
  return lines;
}

void expect_refusal(const std::string& bytes, const char* message) {
  EXPECT_THAT([&] { lines_of(bytes); }, ThrowsMessage<UserError>(HasSubstr(message)));
}

// The reading end of a pipe, and a way to write to it.
class Pipe {
 public:
  Pipe() { require(pipe(ends_) == 0, "no pipe"); }
  ~Pipe() {
    close(ends_[0]);
    finish();
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;

  std::string path() const { return "/dev/fd/" + std::to_string(ends_[0]); }
  void send(std::string_view bytes) const {
    EXPECT_EQ(write(ends_[1], bytes.data(), bytes.size()), std::ssize(bytes));
  }
  void finish() { close(std::exchange(ends_[1], -1)); }

 private:
  int ends_[2] = {};
};

Lines ways_to_save_one_text() {
  const std::string text = "Grüße\n\n😀 b\n";
  return {text,
          "Grüße\n\n😀 b",
          "\xEF\xBB\xBFGrüße\r\n\r\n😀 b\r\n",
          as_utf16(u"Grüße\r\n\r\n😀 b\r\n", false),
          as_utf16(u"Grüße\n\n😀 b", true),
          "\xFF\xFE\0\0"s + std::string(reinterpret_cast<const char*>(U"Grüße\n\n😀 b"), 40),
          as_xz("Grü") + "\0\0\0\0"s + as_xz("ße\n\n😀 b\n"),
          as_bzip2("") + as_bzip2("Grü") + as_bzip2("ße\n\n😀 b\n"),
          as_long_zstd(text),
          as_gzip(text),
          as_gzip("Grü") + as_gzip("ße\n\n😀 b\n") + "\0\0\0"s,
          as_zstd("Grü") + as_zstd("ße\n\n😀 b\n"),
          as_gzip(as_utf16(u"Grüße\r\n\r\n😀 b", false))};
}

TEST(LineReader, ReadsEveryWayOfSavingAlike) {
  for (const std::string& bytes : ways_to_save_one_text()) {
    EXPECT_THAT(lines_of(bytes), ElementsAre("Grüße", "", "😀 b"));
  }
}

TEST(LineReader, ReadsThemAlikeOneByteAtATime) {
  for (const std::string& bytes : ways_to_save_one_text()) {
    Pipe pipe;
    LineReader reader(pipe.path());
    Lines lines;
    std::string_view line;
    for (const char byte : bytes) {
      pipe.send({&byte, 1});
      while (reader.ready() && reader.next(line)) lines.emplace_back(line);
    }
    pipe.finish();
    while (reader.next(line)) lines.emplace_back(line);
    EXPECT_THAT(lines, ElementsAre("Grüße", "", "😀 b"));
  }
}

TEST(LineReader, OnlyLineFeedEndsALine) {
  EXPECT_THAT(lines_of("a\rb\0c\u2028d\r\r\n"s), ElementsAre("a\rb\0c\u2028d\r"s));
  EXPECT_THAT(lines_of(""), ElementsAre());
  EXPECT_THAT(lines_of("\xEF\xBB\xBF"), ElementsAre());
  EXPECT_THAT(lines_of("\n"), ElementsAre(""));
}

TEST(LineReader, RepairDropsTheMarksOfJoinedFiles) {
  for (const std::string& bytes :
       {"\uFEFFa\n\uFEFFb\n"s, as_utf16(u"a\n", false) + as_utf16(u"b\n", false)}) {
    EXPECT_THAT(lines_of(bytes, BadLines::kRepair), ElementsAre("a", "b"));
    EXPECT_THAT(lines_of(bytes), ElementsAre("a", "\uFEFFb"));
  }
}

TEST(LineReader, AnswersAPipeAtOnce) {
  Pipe pipe;
  LineReader reader(pipe.path());
  EXPECT_FALSE(reader.ready());
  pipe.send("(\nhalf");
  std::string_view line;
  ASSERT_TRUE(reader.next(line));
  EXPECT_EQ(line, "(");
  EXPECT_FALSE(reader.ready());
  EXPECT_FALSE(reader.is_plain_file());
  pipe.finish();
  EXPECT_TRUE(reader.ready());
}

TEST(LineReader, AnswersACompressedPipeAtOnce) {
  for (const std::string& bytes : {as_gzip("a\n"), as_zstd("a\n"), as_xz("a\n"), as_bzip2("a\n")}) {
    const Pipe pipe;
    LineReader reader(pipe.path());
    pipe.send(bytes);
    EXPECT_TRUE(reader.ready());
  }
}

TEST(LineReader, OffsetsPointIntoAPlainFile) {
  Random random(1, "lines");
  std::string text;
  for (int line = 0; line < 3000; ++line) {
    text += std::to_string(line) + std::string(random.below(200), 'x');
    text += random.below(2) == 0 ? "\n" : "\r\n";
  }
  const std::string bytes = "\xEF\xBB\xBF" + text;
  const testing::TempDir folder;
  LineReader reader(folder.write("corpus", bytes));
  EXPECT_TRUE(reader.is_plain_file());
  for (std::string_view line; reader.next(line);) {
    ASSERT_EQ(bytes.substr(reader.line_offset(), line.size()), line);
  }
  EXPECT_EQ(reader.line_number(), 3000);
  for (const std::string& packed : {as_gzip(text), as_zstd(text), as_xz(text), as_bzip2(text)}) {
    EXPECT_EQ(lines_of(packed), lines_of(text));
    ByteStream stream(folder.write("packed", packed));
    std::string unpacked;
    std::array<char, 1000> buffer{};
    while (const std::size_t count = stream.read(buffer)) unpacked.append(buffer.data(), count);
    EXPECT_EQ(unpacked, text);
    expect_refusal(packed.substr(0, packed.size() - 3), "truncated");
  }
  EXPECT_FALSE(LineReader(folder.write("packed", as_gzip(text))).is_plain_file());
}

TEST(LineReader, NamesWhatItCannotRead) {
  expect_refusal("ok\nGr\xFC\xDF\n", "corpus: line 2 is not valid UTF-8 (byte 3 is 0xFC)");
  expect_refusal("\xED\xA0\x80\n", "line 1 is not valid");
  expect_refusal(as_utf16(u"a\n"s + char16_t{0xD800} + u"b\n", false), "line 2 is not valid");
  expect_refusal(as_utf16(u"a\nb", false) + "c", "line 2 is not valid");
  expect_refusal(as_utf16(u"no mark in front\n", false).substr(2), "UTF-16LE");
  expect_refusal(as_utf16(u"Grüße\n", true).substr(2), "full of NUL bytes");
  expect_refusal(as_tar("text\n"), "corpus is a tar archive");
  expect_refusal(as_gzip(as_tar("text\n")), "corpus is a tar archive");
  expect_refusal("PK\x03\x04text\n", "zip archive");
  expect_refusal(as_gzip(as_xz("text\n")), "compressed twice");
  expect_refusal(as_xz("some text\n").replace(30, 1, "?"), "damaged");
  expect_refusal(as_bzip2("some text\n").replace(11, 1, "?"), "damaged");
  expect_refusal(as_gzip("some text\n").replace(14, 1, "?"), "damaged");
  EXPECT_THAT([] { LineReader("/no/such"); }, ThrowsMessage<UserError>(HasSubstr("/no/such")));
  EXPECT_THAT([] { LineReader("/"); }, ThrowsMessage<UserError>(HasSubstr("directory")));
}

TEST(LineReader, NamesCarriageReturnLineEnds) {
  const auto flaws = [](const std::string& bytes) {
    const testing::TempDir folder;
    LineReader reader(folder.write("corpus", bytes));
    Lines found;
    for (std::string_view line; reader.next(line);) {
      if (!reader.flaw().empty()) found.push_back(reader.flaw());
    }
    return found;
  };
  EXPECT_THAT(flaws("a\rb\r"), ElementsAre(HasSubstr("line 1 has carriage returns")));
  EXPECT_THAT(flaws("a\nb\rc\rd\ne\rf\rg\n"), ElementsAre(HasSubstr("line 2 has carriage")));
  EXPECT_THAT(flaws("a\r\r\nb\rc\r\r\n"), ElementsAre());
  std::string old_mac;
  while (old_mac.size() < 2 * kMaxLineBytes) old_mac += "one of many short lines\r";
  expect_refusal(old_mac, "tr '\\r' '\\n'");
}

TEST(LineReader, LimitsTheLineSize) {
  const std::string longest(kMaxLineBytes, 'a');
  EXPECT_EQ(lines_of(longest + "\r\nb"), (Lines{longest, "b"}));
  expect_refusal("a\n" + longest + "a\n", "line 2 is longer than the limit");
  EXPECT_THROW(read_text_file("/dev/zero"), UserError);
  EXPECT_THROW(read_text_file("/dev/zero", 1000, BadLines::kRepair), UserError);
}

TEST(LineReader, MendsLinesWhenAsked) {
  const std::string head(kMaxLineBytes - 1, 'a');
  const std::string bytes = head + "u\u0308" + head + head + "\nb\xFF\nc\n";
  EXPECT_EQ(lines_of(bytes, BadLines::kRepair), (Lines{head, "b\uFFFD", "c"}));
  const testing::TempDir folder;
  LineReader reader(folder.write("corpus", bytes), BadLines::kRepair);
  std::string_view line;
  reader.next(line);
  EXPECT_THAT(reader.flaw(), HasSubstr("line 1 is longer"));
  reader.next(line);
  reader.next(line);
  EXPECT_EQ(reader.flaw(), "");
  EXPECT_EQ(reader.line_offset(), bytes.size() - 2);
}

TEST(TextFile, IsDecodedAndBounded) {
  const testing::TempDir folder;
  const std::string path = folder.write("config", as_utf16(u"a: 1\r\nb: 2", false));
  EXPECT_EQ(read_text_file(path), "a: 1\nb: 2\n");
  EXPECT_THROW(read_text_file(path, 6), UserError);
  const std::string huge = folder.write("huge", std::string(1 << 17, '\n'));
  std::filesystem::resize_file(huge, std::uintmax_t{8} << 30);
  EXPECT_THAT([&] { read_text_file(huge); }, ThrowsMessage<UserError>(HasSubstr("268435456")));
}

TEST(Utf8, RepairsAnyBytes) {
  Random random(1, "bytes");
  for (int trial = 0; trial < 2000; ++trial) {
    std::string bytes(random.below(24), 'a');
    for (char& byte : bytes) byte = random.below(4) == 0 ? static_cast<char>(random.bits()) : byte;
    const std::string repaired = repair_utf8(bytes);
    ASSERT_EQ(find_invalid_utf8(repaired), std::string::npos);
    ASSERT_EQ(repaired == bytes, find_invalid_utf8(bytes) == std::string::npos);
  }
  EXPECT_EQ(trim("\u3000\t a b\u00A0\r"), "a b");
}

}  // namespace
}  // namespace onmt
