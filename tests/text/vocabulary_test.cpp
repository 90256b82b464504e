#include "onmt/text/vocabulary.h"

#include <gmock/gmock.h>

#include "onmt/base/error.h"
#include "onmt/text/codec.h"
#include "support/temp_dir.h"

namespace onmt {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// The tokens that a vocabulary file of `bytes` gives, after the four specials.
Tokens tokens_of(const std::string& bytes, int min_frequency = 0) {
  const testing::TempDir folder;
  const VocabularyOptions options{.path = {folder.write("vocab", bytes), ""},
                                  .share_vocab = true,
                                  .min_frequency = {min_frequency, 0},
                                  .size_multiple = 1};
  const Tokens all = TextCodec::from_options({}, options).vocabulary(Side::kTarget).tokens();
  return {all.begin() + 4, all.end()};
}

void expect_bad_vocabulary(const std::string& bytes, const char* message, int min_frequency = 0) {
  EXPECT_THAT([&] { tokens_of(bytes, min_frequency); },
              ThrowsMessage<UserError>(HasSubstr(message)));
}

TEST(VocabularyFile, ReadsEveryWayOfSavingAlike) {
  for (const std::string& bytes : {
           "a\t9\né\t5\n7\t2\n"s, "a\t9\né\t5\n7\t2"s, "\uFEFFa\t9\r\né\t5\r\n7\t2\r\n\r\n"s,
           "a 9\né   5 \n\n7 2\t\n  \n"s, "a\né\n7"s, "\uFEFF\r\na \r\n é\t\r\n7\r\n"s,
           "\xFF\xFE"
           "a\0\r\0\n\0\xE9\0\r\0\n\0"
           "7\0"s,
           "a\t0\né\t-1.5\n7\t-2\n"s,  // spm_train's .vocab
       }) {
    EXPECT_THAT(tokens_of(bytes), ElementsAre("a", "é", "7")) << bytes;
  }
}

TEST(VocabularyFile, KeepsItsOrderAndOddTokens) {
  EXPECT_THAT(tokens_of("b\t2\n\u00A0\t3\nrare\t1\n1,5\t9\nsee:\t4\nc\t2\n", 2),
              ElementsAre("b", "\u00A0", "1,5", "see:", "c"));
}

TEST(VocabularyFile, RefusesWhatItWouldMisread) {
  expect_bad_vocabulary("\n\n", "holds no tokens");
  expect_bad_vocabulary("a\t3\nb\nc\t1\n", "line 2 has no count");
  expect_bad_vocabulary("a\t3\nb\t2\n", "no token with a count of 4 or more", 4);
  expect_bad_vocabulary("a\t3\ncaf\xE9\t2\n", "line 2");
  expect_bad_vocabulary("the,30\ndog,20\n", "such as 'the,30'");
  expect_bad_vocabulary("     30 the\n     20 dog\n", "such as '30 the'");
  expect_bad_vocabulary("</s>: 0\n<unk>: 1\nthe: 2\n", "such as '</s>:'");
  expect_bad_vocabulary(R"({"the":0,"dog":1})", "one token per line");
  expect_bad_vocabulary("the\rdog\r", "carriage returns");
  expect_bad_vocabulary("token\tcount\na\t3\nb\t2\n", "line 1 has no count");
}

TEST(VocabularyFile, SpacesAroundATokenAreNoPartOfIt) {
  EXPECT_THAT(parse_vocabulary(" a \t 3\nb\t 2 \n\t\t1\n", "v"), ElementsAre("a", "b", "\t"));
}

TEST(Vocabulary, HasOpenNmtsIdOrder) {
  EXPECT_THAT(make_vocabulary({"a", "b", "c", "b", "</s>"}, {"<unk>", "</s>"}, 4, 3).tokens(),
              ElementsAre("<unk>", "b", "a", "</s>", "averyunlikelytoken0", "averyunlikelytoken1"));
}

TEST(TokenCounter, BreaksTiesByFirstSightAcrossBlocks) {
  TokenCounter first;
  TokenCounter second;
  first.add(Tokens{"z", "", "a"});
  second.add(Tokens{"m", "m", "b"});
  first.merge(second);
  EXPECT_EQ(format_counts(first.sorted()), "m\t2\nz\t1\na\t1\nb\t1\n");
}

}  // namespace
}  // namespace onmt
