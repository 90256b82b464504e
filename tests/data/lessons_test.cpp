// What -teach_capitals, -teach_copying and -teach_terms make of the training pairs.
#include "data/lessons/lessons.h"

#include <gmock/gmock.h>

#include <regex>

#include "onmt/data/new_codec.h"
#include "onmt/data/update_stream.h"
#include "onmt/text/hints.h"
#include "onmt/text/unicode.h"
#include "support/temp_dir.h"

namespace onmt::testing {
namespace {

// Word "sN" translates as "tN", in reverse order, and both sides start with a word that is common.
class LessonsTest : public ::testing::Test {
 protected:
  LessonsTest() {
    Sided<std::string> text;
    for (int line = 0; line < 600; ++line) {
      Random random(1, "words", line);
      std::string target = ".\n";
      text.source += "The";
      for (int place = 0; place < 4; ++place) {
        const std::string number = std::to_string(50 * place + random.below(50));
        text.source += " s" + number;
        target.insert(0, " t" + number);
      }
      // No lesson has more tokens than the longest line has bytes.
      text.source += line == 0 ? "." + std::string(100, ' ') + "\n" : ".\n";
      text.target += "Das" + target;
    }
    options.corpus.train_src = {folder.write("src", text.source)};
    options.corpus.train_tgt = {folder.write("tgt", text.target)};
    options.vocabulary.vocab_size = 500;
    options.text.lessons = {.capitals = 0.1, .copying = 0.2, .terms = 0.3};
    options.batch.batch_size = 100;
    corpora = open_corpora(options.corpus, "");
    codec = new_codec(corpora, options);
  }

  // The next updates' pairs as text, and the cursor after the first of them.
  std::vector<RawPair> stream(int updates, std::string& cursor) const {
    UpdateStream stream(corpora, codec, options.batch,
                        {.seed = 5, .cursor = cursor, .micro_batch_limit = {9999, 99999, 99999}});
    std::vector<RawPair> pairs;
    for (int number = 0; number < updates; ++number) {
      const Update update = stream.next().value();
      if (number == 0) cursor = update.cursor;
      for (const SentencePair& pair : update.micro_batches.at(0).pairs) {
        pairs.push_back({codec.decode(pair.source), codec.decode(pair.target)});
      }
    }
    return pairs;
  }

  TempDir folder;
  DataOptions options;
  Corpora corpora;
  TextCodec codec;
};

std::string as_target(const std::string& source) {
  std::vector<std::string_view> words = split_words(source);
  std::ranges::reverse(words);
  return replace_all(join(Words(words.begin(), words.end()), " "), "s", "t");
}

TEST_F(LessonsTest, OnlyWhatIsTaughtGetsTokens) {
  EXPECT_TRUE(knows_term_tokens(codec));
  EXPECT_EQ(known_placeholders(codec), kPlaceholderTokens);
  const std::string line = "a ｟ph_12_std｠, (｟ph_1_std｠)";
  EXPECT_EQ(codec.decode(codec.encode(Side::kTarget, line)), line);
  EXPECT_THAT(codec.special_ids().never_emit,
              ::testing::Contains(codec.vocabulary(Side::kTarget).find(kTermTarget)));
  options.text.lessons = {};
  const TextCodec plain = new_codec(corpora, options);
  EXPECT_FALSE(knows_term_tokens(plain));
  EXPECT_EQ(known_placeholders(plain), 0);
  const TextCodec asked = plain.overridden({{"teach_terms", {"1"}}, {"teach_copying", {"1"}}});
  EXPECT_TRUE(Lessons(corpora.training[0], asked, 1).empty());
}

TEST_F(LessonsTest, EachLessonHasItsShareAndIsATrueTranslation) {
  const std::regex term("｟src_term_start｠ (.*?) ｟tgt_term_start｠ (.*?) ｟tgt_term_end｠");
  std::map<std::string, int> counts;
  std::string cursor;
  for (const RawPair& pair : stream(18, cursor)) {
    // With each term as its hint, the source says what the target must be.
    const std::string source = std::regex_replace(pair.source, term, "$2");
    const std::string words = to_lower(source.substr(4, source.size() - 5));
    EXPECT_EQ(to_lower(pair.target), "das " + replace_all(as_target(words), "ttd", "std") + ".");
    std::smatch match;
    if (std::regex_search(pair.source, match, term)) {
      ++counts["terms"];
      counts["surprises"] += match[2] != as_target(match[1]) ? 1 : 0;
    }
    counts["copying"] += pair.source.find("｟ph_") != std::string::npos ? 1 : 0;
    counts["twelfth"] += pair.source.find("｟ph_12") != std::string::npos ? 1 : 0;
    counts["capitals"] +=
        pair.source.starts_with("THE S") && pair.target.starts_with("DAS T") ? 1 : 0;
    counts["titles"] +=
        pair.source.starts_with("The S") && pair.target.starts_with("Das t") ? 1 : 0;
  }
  EXPECT_NEAR(counts["terms"], 540, 60);
  EXPECT_NEAR(counts["surprises"], 216, 45);
  EXPECT_NEAR(counts["copying"], 360, 55);
  EXPECT_NEAR(counts["capitals"], 135, 35);
  EXPECT_NEAR(counts["titles"], 45, 22);
  EXPECT_GT(counts["twelfth"], 0);
}

TEST_F(LessonsTest, NeitherResumingNorTheCacheNorThreadsChangeThem) {
  std::string cursor;
  std::vector<RawPair> whole = stream(15, cursor);
  whole.erase(whole.begin(), whole.begin() + 100);
  options.batch.token_cache_mb = 0;
  options.batch.loader_threads = 3;
  EXPECT_TRUE(stream(14, cursor) == whole);
}

TEST_F(LessonsTest, PlaceholdersKeepTheirCaseAndBecomeTokens) {
  const RawPair pair{"Send %s to a@b.org, élan", "An a@b.org %s senden, Straße"};
  EXPECT_EQ(in_capitals(pair),
            (RawPair{"SEND %s TO a@b.org, ÉLAN", "AN a@b.org %s SENDEN, STRASSE"}));
  EXPECT_FALSE(in_capitals({"a dog", "ein hund"}));
  EXPECT_FALSE(in_capitals({"打开 Word 文件", "Open the Word file"}));
  Random random(1, "first numbers");
  const Lessons lessons(corpora.training[0], codec, 1);
  std::set<std::string> targets;
  for (int trial = 0; trial < 20; ++trial) {
    targets.insert(lessons.teach(Lessons::Subject::kCopying, pair, random).value().target);
  }
  EXPECT_THAT(targets, ::testing::Contains("An ｟ph_2_std｠ ｟ph_1_std｠ senden, Straße"));
}

}  // namespace
}  // namespace onmt::testing
