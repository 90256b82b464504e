// Corpus files are read, cached and checked.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>

#include <array>
#include <thread>

#include "data/numbered_corpus.h"
#include "onmt/data/survey.h"

namespace onmt::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using namespace std::string_literals;

class CorpusFiles : public ::testing::Test {
 protected:
  std::string write_gzip(const std::string& name, const std::string& text) const {
    gzFile file = gzopen(folder_.file(name).c_str(), "wb");
    gzwrite(file, text.data(), text.size());
    gzclose(file);
    return folder_.file(name);
  }

  Corpora open(const std::string& source, const std::string& target) const {
    return open_corpora({.train_src = {source}, .train_tgt = {target}}, cache_);
  }

  static Words lines(const Corpora& corpora, Side side = Side::kSource) {
    Words all;
    RawPair pair;
    for (std::int64_t line = 0; line < corpora.training[0].pairs(); ++line) {
      corpora.training[0].read(line, pair);
      all.push_back(pair[side]);
    }
    return all;
  }

  static std::string refusal(const CorpusOptions& options) {
    return error_of([&] { open_corpora(options, ""); });
  }

  TempDir folder_;
  std::string cache_ = folder_.file("run/m_cache");
};

TEST_F(CorpusFiles, EveryWayOfSavingGivesTheSameLinesAndFingerprint) {
  const std::array pieces = {"a"s, "b c"s, " "s, "\0"s, "\rx"s, "\x0c"s, "\x1a"s};
  for (int count = 1; count < 27; ++count) {
    Random random(count, "lines");
    Words expected(count);
    expected[0] = "first";
    std::string plain;
    std::string windows;
    std::string tsv;
    for (std::string& line : expected) {
      for (auto left = random.below(4); left > 0; --left) line += pieces[random.below(7)];
      if ((&line - expected.data()) % 3 != 1 || &line == &expected.back()) line += "full";
      plain += line + "\n";
      windows += line + "\r\n";
      tsv += "7\t" + line + "\t" + line + "\r\n";
    }
    std::string utf16 = "\xFF\xFE";
    for (const char byte : windows) utf16 += {byte, '\0'};

    const std::string clean = folder_.write("clean", plain);
    const std::string fingerprint = open(clean, clean).fingerprint();
    for (const Corpora& corpora :
         {open(clean, clean), open(folder_.write("bom", "\xEF\xBB\xBF" + windows), clean),
          open(folder_.write("unended", plain.substr(0, plain.size() - 1)), clean),
          open(folder_.write("utf16", utf16), clean), open(write_gzip("gz", windows), clean),
          open_corpora({.train_tsv = {folder_.write("tsv", tsv)}, .tsv_columns = {2, 3}}, "")}) {
      EXPECT_EQ(lines(corpora), expected);
      EXPECT_EQ(lines(corpora, Side::kTarget), expected);
      EXPECT_EQ(corpora.fingerprint(), fingerprint);
    }
    EXPECT_NE(open(clean, folder_.write("other", "x" + plain)).fingerprint(), fingerprint);
  }
}

TEST_F(CorpusFiles, ASecondCarriageReturnIsTextInACopyToo) {
  const std::string text = "a\r\r\nb\r\n";
  const Corpora corpora = open(folder_.write("plain", text), write_gzip("gz", text));
  EXPECT_EQ(lines(corpora), (Words{"a\r", "b"}));
  EXPECT_EQ(lines(corpora, Side::kTarget), (Words{"a\r", "b"}));
}

TEST_F(CorpusFiles, OneWriterMayFeedTwoPipes) {
  const Words paths = {folder_.file("s"), folder_.file("t")};
  for (const std::string& path : paths) ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const std::jthread writer([&] {
    std::ofstream target(paths[1]);
    std::ofstream source(paths[0]);
    for (int line = 0; line < 30'000; ++line) {
      source << "source " << line << '\n';
      target << "target " << line << '\n';
    }
  });
  EXPECT_EQ(lines(open(paths[0], paths[1]), Side::kTarget).at(29'999), "target 29999");
}

TEST_F(CorpusFiles, TheCacheIsReusedUntilItOrTheCorpusChanges) {
  const std::string source = write_gzip("s.gz", "one\ntwo\n");
  const std::string target = folder_.write("t", "1\n2\n");
  {
    std::vector<std::jthread> jobs;
    for (int job = 0; job < 4; ++job) {
      jobs.emplace_back([&] { EXPECT_EQ(lines(open(source, target)), (Words{"one", "two"})); });
    }
  }
  const auto cached = [&](const std::string& ending) {
    Words paths;
    for (const fs::directory_entry& item : fs::directory_iterator(cache_)) {
      if (item.path().string().ends_with(ending)) paths.push_back(item.path());
    }
    return paths;
  };
  const std::string copy = cached(".txt").at(0);
  std::ofstream(copy) << "ONE\nTWO\n";
  EXPECT_THAT([&] { lines(open(source, target)); }, ThrowsMessage<RunError>(HasSubstr("_cache")));
  fs::resize_file(cached(".index").at(0), 108);
  EXPECT_EQ(lines(open(source, target)), (Words{"one", "two"}));
  fs::remove(copy);
  EXPECT_EQ(lines(open(source, target)), (Words{"one", "two"}));

  // Another node may be reading its own copy, or writing one.
  folder_.write("run/m_cache/train1-1-src-00.txt.1f.tmp", "on");
  folder_.write("run/m_cache/notes.txt", "the user's");
  const std::string other = write_gzip("s.gz", "uno\ndos y\n");
  EXPECT_EQ(lines(open(other, target)), (Words{"uno", "dos y"}));
  EXPECT_EQ(cached("").size(), 8U);
  for (const std::string& path : cached("")) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(2));
  }
  EXPECT_EQ(lines(open(other, target)), (Words{"uno", "dos y"}));
  EXPECT_FALSE(fs::exists(copy));
  EXPECT_TRUE(cached(".tmp").empty());
  EXPECT_EQ(cached(".txt").size(), 2U);
}

TEST_F(CorpusFiles, AnEditInPlaceIsNoticed) {
  const Corpora corpora = open(folder_.write("s", "ab\ncd\n"), folder_.write("t", "1\n2\n"));
  folder_.write("s", "ab\ncd\n");
  EXPECT_EQ(lines(corpora), (Words{"ab", "cd"}));
  for (const char* edited : {"ab\nce\n", "cd\nab\n", "ab\n"}) {
    folder_.write("s", edited);
    EXPECT_THAT([&] { lines(corpora); }, ThrowsMessage<RunError>(HasSubstr("s changed")));
  }
}

TEST_F(CorpusFiles, MarksOfJoinedFilesAreNoText) {
  const std::string joined = "\uFEFFa\t\uFEFFb\n\uFEFF\n\uFEFFc\td\n";
  for (const std::string& path : {folder_.write("plain", joined), write_gzip("gz", joined)}) {
    const Corpora corpora = open_corpora({.train_tsv = {path}}, "");
    EXPECT_EQ(lines(corpora), (Words{"a", "", "c"}));
    EXPECT_EQ(lines(corpora, Side::kTarget), (Words{"b", "", "d"}));
    EXPECT_EQ(corpora.training_pairs(), 2);
  }
}

TEST_F(CorpusFiles, EmptyColumnsAtTheEndAreIgnored) {
  const Corpora corpora =
      open_corpora({.train_tsv = {folder_.write("x", "a\tb\t\nc\td\t \t\n")}}, "");
  EXPECT_EQ(lines(corpora, Side::kTarget), (Words{"b", "d"}));
}

TEST_F(CorpusFiles, MoreFilesThanDescriptorsAreRead) {
  const Words sources(300, folder_.write("s", "a\n"));
  const Words targets(300, write_gzip("t", "b\n"));
  const auto read_all = [&] {
    const rlimit few{64, 64};
    setrlimit(RLIMIT_NOFILE, &few);
    const Corpora corpora = open_corpora({.train_src = sources, .train_tgt = targets}, "");
    std::_Exit(lines(corpora, Side::kTarget) == Words(300, "b") ? 0 : 1);
  };
  EXPECT_EXIT(read_all(), ::testing::ExitedWithCode(0), "");
}

TEST_F(CorpusFiles, ProblemsAreLocatedAndLeaveNothingOnDisk) {
  const std::string good = write_gzip("good.gz", "a\nb\nc\n");
  const auto problem = [&](const std::string& text) {
    return error_of([&] { open(good, folder_.write("bad", text)); });
  };
  EXPECT_THAT(problem("a\nb\n"), AllOf(HasSubstr("good.gz has 3"), HasSubstr("bad has 2")));
  EXPECT_THAT(problem("a\ncaf\xE9\nc\n"), AllOf(HasSubstr("bad"), HasSubstr("line 2")));
  EXPECT_THAT(problem("a\nb\n" + std::string(1 << 21, 'c')), HasSubstr("line 3"));
  EXPECT_THAT(error_of([&] { open(good, folder_.file("absent")); }), HasSubstr("absent"));
  EXPECT_FALSE(fs::exists(folder_.file("run")));

  EXPECT_THAT(refusal({.train_tsv = {folder_.write("x", "")}}), HasSubstr("x is empty"));
  EXPECT_THAT(refusal({.train_tsv = {folder_.write("x", "a\tb\n\nc\td\te\n")}}),
              HasSubstr("x line 3 has 3 tab-separated columns"));
  EXPECT_THAT(refusal({.train_tsv = {folder_.write("x", "a\tb\nc\t \n")},
                       .skip_empty_level = EmptyLineLevel::kError}),
              HasSubstr("x line 2 is blank"));
}

TEST_F(CorpusFiles, SeveralFilesFormOneCorpus) {
  const Words paths = {folder_.write("a", "1\n2"), folder_.write("b", ""), folder_.write("c", "3")};
  const Corpora corpora = open_corpora({.train_src = paths, .train_tgt = paths}, "");
  EXPECT_EQ(lines(corpora), (Words{"1", "2", "3"}));
  EXPECT_EQ(corpora.training[0].locate(2), paths[2] + " line 1");
}

TEST(DataSection, CorporaInheritWhatTheyLeaveUnset) {
  const std::vector<CorpusSpec> specs = corpus_specs(
      {.data = "z: {path_src: 'a,1', path_tgt: b, weight: 3, src_prefix: <x>, path_align: null}\n"
               "valid_news: {path_tsv: [c, d], transforms: []}"});
  const CorpusTransforms top{{"prefix"}, {"<s1>", "<t1>"}};
  EXPECT_EQ(specs.at(0).files.at(0).path.source, "a,1");
  EXPECT_EQ(specs[0].weight, 3);
  EXPECT_EQ(specs[0].resolve(top), (CorpusTransforms{{"prefix"}, {"<x>", "<t1>"}}));
  EXPECT_TRUE(specs.at(1).is_validation());
  EXPECT_EQ(specs[1].files.size(), 2U);
  EXPECT_TRUE(specs[1].resolve(top).names.empty());
}

TEST(DataSection, MistakesAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"a: {path_scr: x}", "data: a: unknown key 'path_scr'; did you mean 'path_src'?"},
      {"a: {path_src: x}", "path_src needs path_tgt"},
      {"a: {path_tsv: x, weight: 0.5}", "weight must be a whole number"},
      {"a: {path_tsv: x, path_tsv: y}", "given twice"},
      {"a: {path_tsv: x, transforms: [sentencepeice]}", "sentencepeice"},
      {"a: {path_tsv: x, path_align: y}", "path_align"},
      {"a: {path_tsv: {x: y}}", "path_tsv takes a value"},
      {"a: {path_tsv: x}\na: {path_tsv: y}", "two corpora have this name"},
      {"a:\npath_src: x", "data: a: expected keys"},
      {"valid: {path_tsv: x}", "no training text"},
      {"data/demo", "no preprocess step"},
      {"a: {", "not valid YAML"}};
  for (const auto& [section, message] : cases) {
    const CorpusOptions options{.data = section};
    EXPECT_THAT(error_of([&] { corpus_specs(options); }), HasSubstr(message));
  }
}

TEST(BatchOptions, AnExplicitBatchSizeTurnsOffOnlyAPresetsTokensPerUpdate) {
  BatchOptions options;
  OptionTable table;
  options.declare(table);
  table.set_default("tokens_per_update", {"4096"});
  options.settle(table);
  EXPECT_EQ(options.tokens_per_update, 4096);
  table.set("accum_count", {"2"});
  options.settle(table);
  EXPECT_EQ(options.tokens_per_update, 0);
  table.set("accum_steps", {"0", "5"});
  EXPECT_THAT(error_of([&] { options.settle(table); }), HasSubstr("one step for each count"));
  table.set("tokens_per_update", {"100"});
  EXPECT_THAT(error_of([&] { options.settle(table); }), HasSubstr("give only one"));
}

TEST_F(CorpusFiles, TheSurveyFindsDamageRepeatsAndLeaks) {
  const std::string train =
      folder_.write("train", "1 2\t3\n4 \0\t5\n1 2\t3\n6\t7\r8\n\t9\n9\t9 \u2028 x \x07\n"s);
  const std::string valid = folder_.write("valid", "8\t8 8\n1 2 \t3\n6\t1\n");
  const Survey survey = survey_corpora(
      open_corpora({.train_tsv = {train}, .valid_tsv = {valid}}, ""), numbers_codec(), {});
  const std::string text = survey.text();
  for (const std::string& finding :
       {"1  NUL (" + train + " line 2)", "1  lone CR (" + train + " line 4)",
        "1  Unicode line separator"s, "1  control character (" + train + " line 6)",
        "1  repeats an earlier pair (" + train + " line 3)", "1  empty source"s,
        "2  source occurs in training"s,
        "1  pair occurs in training (" + valid + " line 2 = " + train + " line 1)",
        "source: 8 tokens, 12.500% unknown, longest sentence 2"s}) {
    EXPECT_THAT(text, HasSubstr(finding));
  }
  EXPECT_THAT(survey.json(), HasSubstr(R"("unknown_rate":0.125)"));
  EXPECT_TRUE(survey.errors.empty());
}

}  // namespace
}  // namespace onmt::testing
