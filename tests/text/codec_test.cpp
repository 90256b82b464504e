#include "onmt/text/codec.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "onmt/base/error.h"
#include "onmt/text/learn.h"
#include "onmt/text/sentences.h"
#include "onmt/text/utf8.h"
#include "support/temp_dir.h"
#include "text/sample_text.h"

namespace onmt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TextCodec learned(LearnedSubwords type = LearnedSubwords::kBpe, int size = 600) {
  return learn_codec(testing::sample_sentences(), {}, {.vocab_size = size, .vocab_type = type});
}

std::string round_trip(const TextCodec& codec, std::string_view line) {
  return codec.decode(codec.encode(Side::kTarget, line));
}

TEST(LearnedCodec, GivesAnyTextBackUnchanged) {
  for (const LearnedSubwords type : {LearnedSubwords::kBpe, LearnedSubwords::kUnigram}) {
    const TextCodec codec = TextCodec::from_blobs(learned(type).to_blobs());
    const TokenIds& never = codec.special_ids().never_emit;
    Random random(1, "round trip");
    for (int draw = 0; draw < 500; ++draw) {
      const std::string line = testing::random_line(random);
      ASSERT_EQ(round_trip(codec, line), line);
      const TokenIds ids = codec.encode(Side::kTarget, line);
      ASSERT_EQ(std::ranges::find_first_of(ids, never), ids.end()) << line;
    }
    for (const char* line : {"a man &apos;s dog ( brown ) , 5 @-@ foot .", "un@@ known </s> ￭,",
                             "no\u00A0break\tand tab"}) {
      EXPECT_EQ(round_trip(codec, line), line);
    }
    EXPECT_EQ(round_trip(codec, "  two  spaces "), "two spaces");
  }
}

TEST(LearnedCodec, DecodesAnyIdsToOneLineOfUtf8) {
  const TextCodec codec = learned();
  Random random(1, "ids");
  for (int draw = 0; draw < 500; ++draw) {
    TokenIds ids(random.below(12));
    for (TokenId& id : ids) {
      id = static_cast<TokenId>(random.below(codec.vocabulary(Side::kTarget).size()));
    }
    const std::string line = codec.decode(ids);
    ASSERT_EQ(find_invalid_utf8(line), std::string::npos);
    ASSERT_EQ(line.find_first_of(std::string("\n\r\0", 3)), std::string::npos);
  }
}

TEST(LearnedCodec, IsTheSameEachTimeAndFitsItsSize) {
  for (const LearnedSubwords type : {LearnedSubwords::kBpe, LearnedSubwords::kUnigram}) {
    EXPECT_EQ(learned(type).to_blobs(), learned(type).to_blobs());
  }
  EXPECT_EQ(learned(LearnedSubwords::kBpe, 400).vocabulary(Side::kSource).size(), 400);
  const TextCodec roomy = learned(LearnedSubwords::kBpe, 32000);
  EXPECT_LT(roomy.vocabulary(Side::kSource).size(), 4000);
  EXPECT_THAT(roomy.encode_with_tokens(Side::kSource, "the dog.").tokens,
              ElementsAre("▁the", "▁dog", "."));
}

TEST(LearnedCodec, LearnsFromTextWithoutSpaces) {
  Random random(1, "ideographs");
  Tokens corpus(300);
  for (std::string& sentence : corpus) {
    for (int at = 0; at < 400; ++at) append_utf8(sentence, U'一' + random.below(2000));
  }
  const TextCodec codec = learn_codec(corpus, {}, {.vocab_size = 1000});
  EXPECT_LE(codec.vocabulary(Side::kSource).size(), 1000);
  EXPECT_EQ(round_trip(codec, corpus[0]), corpus[0]);
}

TEST(BpeCodes, OfFastBpeCutAsThoseOfSubwordNmt) {
  const auto pieces = [](const char* codes) {
    const TextRecipe recipe{.files = {{codes}}};
    return Pipeline(recipe, {{"bpe"}}).apply(Side::kSource, "abc ab");
  };
  EXPECT_THAT(pieces("b c</w> 70\na b</w> 9\n"), ElementsAre("a@@", "bc", "ab"));
  EXPECT_THAT([&] { pieces("b c d\n"); }, ThrowsMessage<UserError>(HasSubstr("line 1")));
}

TEST(StoredCodec, NeedsNoneOfItsFiles) {
  Blobs blobs;
  {
    const testing::TempDir folder;
    TextOptions options{.transforms = {{"bpe", "prefix"}, {"<2de>", ""}}};
    options.subwords.source.model = folder.write("codes", "\uFEFF#version: 0.2\r\na b</w>\r\n");
    const VocabularyOptions vocabulary{
        .path = {folder.write("source", "ab\nb@@\n"), folder.write("target", "a\nb@@\n")}};
    blobs = TextCodec::from_options(TextRecipe::load(options), vocabulary).to_blobs();
  }
  const TextCodec codec = TextCodec::from_blobs(blobs);
  EXPECT_EQ(codec.to_blobs(), blobs);
  EXPECT_THAT(codec.encode(Side::kSource, "ab ba"), ElementsAre(4, 5, 6, 0));
  EXPECT_EQ(round_trip(codec, "ba"), "ba");
  EXPECT_THAT(codec.overridden({{"src_prefix", {"ab"}}}).encode(Side::kSource, "ab"),
              ElementsAre(5, 5));
}

TEST(StoredCodec, IsRefusedOrUsableAfterAnyDamage) {
  const Blobs sound = learned(LearnedSubwords::kBpe, 400).to_blobs();
  Random random(1, "damage");
  int refused = 0;
  for (int draw = 0; draw < 200; ++draw) {
    Blobs blobs = sound;
    std::string& bytes = std::next(blobs.begin(), draw % std::ssize(blobs))->second;
    const std::size_t at = random.below(bytes.size());
    bytes[at] = static_cast<char>(random.below(256));
    if (draw % 3 == 0) bytes.resize(at);
    try {
      round_trip(TextCodec::from_blobs(blobs), "The dog sleeps.");
    } catch (const UserError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(ImportedCodec, ReadsBertsPlainVocabulary) {
  const testing::TempDir folder;
  folder.write("vocab.txt", "[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\ncafe\r\n##s\r\n!\r\n京\r\n");
  const TextCodec codec = TextCodec::from_hugging_face(folder.path());
  TokenIds ids = codec.encode(Side::kSource, "CAFÉS! 京x");
  EXPECT_THAT(ids, ElementsAre(2, 4, 5, 6, 7, 1, 3));
  codec.truncate_source(ids, 4);
  EXPECT_THAT(ids, ElementsAre(2, 4, 5, 3));
}

TEST(ImportedCodec, NamesWhatItsFolderLacks) {
  const auto expect_refusal = [](const char* file, const char* bytes, const char* message) {
    const testing::TempDir folder;
    folder.write(file, bytes);
    EXPECT_THAT([&] { TextCodec::from_hugging_face(folder.path()); },
                ThrowsMessage<UserError>(HasSubstr(message)));
  };
  expect_refusal("config.json", "{}", "no tokenizer.json");
  expect_refusal("config.json", R"({"model_type": "marian"})", "source.spm is missing");
  expect_refusal("source.spm", "version https://", "source.spm is not a SentencePiece model");
  expect_refusal("tokenizer.json", R"({"model": )", "not a JSON object");
  expect_refusal("tokenizer.json", R"({"model": {"type": "BPE", "vocab": {}}})", "neither");
  expect_refusal("tokenizer.json", R"({"model": {"vocab": [[1]]}})", "malformed");
  expect_refusal("vocab.txt", "[PAD]\n", "lacks '[UNK]'");
}

Tokens sentences_and_gaps(std::string_view line) {
  Tokens parts;
  for (const Sentence& sentence : split_sentences(line)) {
    parts.emplace_back(sentence.text).append("|").append(sentence.gap);
  }
  return parts;
}

TEST(Sentences, BreakAtStopsButNotAfterAbbreviations) {
  EXPECT_THAT(sentences_and_gaps(" Mr. J. Smith paid 3.50.  Why? 好。再见。"),
              ElementsAre("Mr. J. Smith paid 3.50.|  ", "Why?| ", "好。|", "再见。|"));
  EXPECT_THAT(sentences_and_gaps("a dog runs . it is e.g. brown .  why ? no ."),
              ElementsAre("a dog runs .| ", "it is e.g. brown .|  ", "why ?| ", "no .|"));
}

TEST(Sentences, LoseNothingOfTheLine) {
  Random random(1, "sentences");
  for (int draw = 0; draw < 300; ++draw) {
    const std::string line = testing::random_line(random) + " . " + testing::random_line(random);
    std::string joined;
    for (const Sentence& part : split_sentences(line)) joined.append(part.text).append(part.gap);
    ASSERT_EQ(joined, line);
  }
}

}  // namespace
}  // namespace onmt
