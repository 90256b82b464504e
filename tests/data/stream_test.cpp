// The stream of updates: its order, its batches, its cursor and its division among ranks.
#include <gtest/gtest.h>

#include <algorithm>
#include <barrier>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <thread>

#include "data/loader/batching.h"
#include "data/loader/encoded_pairs.h"
#include "data/loader/permutation.h"
#include "data/numbered_corpus.h"
#include "onmt/data/update_stream.h"
#include "onmt/data/validation_set.h"

namespace onmt::testing {
namespace {

using Lines = std::vector<int>;

constexpr BatchSize kNoLimit{1 << 20, 1 << 20, 1 << 20};

// One update as all ranks together see it.
struct WholeUpdate {
  std::vector<TokenIds> sources;  // by number in the update
  BatchSize total;
  std::string cursor;
  std::vector<std::int64_t> rank_tokens;

  bool operator==(const WholeUpdate& other) const {
    return sources == other.sources && total == other.total && cursor == other.cursor;
  }
};

WholeUpdate join_ranks(const std::vector<Update>& shares, const BatchSize& limit) {
  WholeUpdate whole{.total = shares[0].total, .cursor = shares[0].cursor};
  whole.sources.resize(whole.total.sentences);
  BatchSize sum;
  for (const Update& share : shares) {
    EXPECT_EQ(share.cursor, whole.cursor);
    EXPECT_EQ(share.total, whole.total);
    whole.rank_tokens.push_back(0);
    for (const MicroBatch& batch : share.micro_batches) {
      EXPECT_TRUE(!batch.pairs.empty() && batch.size.fits(limit));
      EXPECT_EQ(batch.size, size_of(batch.pairs));
      sum += batch.size;
      whole.rank_tokens.back() += batch.size.source_tokens + batch.size.target_tokens;
      for (const SentencePair& pair : batch.pairs) {
        EXPECT_TRUE(whole.sources.at(pair.number).empty());
        whole.sources.at(pair.number).assign(pair.source.begin(), pair.source.end());
      }
    }
  }
  EXPECT_EQ(sum, whole.total);
  return whole;
}

Lines lines_of(const std::vector<WholeUpdate>& updates) {
  Lines lines;
  for (const WholeUpdate& update : updates) {
    for (const TokenIds& source : update.sources) lines.push_back(source.at(0));
  }
  return lines;
}

Lines sorted(Lines lines) {
  std::ranges::sort(lines);
  return lines;
}

Lines first_numbers(int count) {
  Lines lines(count);
  std::iota(lines.begin(), lines.end(), 0);
  return lines;
}

class Stream : public ::testing::Test {
 protected:
  static constexpr int kPairs = 503;
  static constexpr int kAll = 1 << 20;

  void open(const std::string& section) { corpora_ = open_corpora({.data = section}, ""); }
  void SetUp() override { open("a: {" + write_numbered(folder_, 0, kPairs) + "}"); }

  // Every rank reads on its own thread, and keeps its updates until all are done.
  std::vector<WholeUpdate> run(const BatchOptions& options, int updates, StreamSetup setup = {}) {
    setup.local_ranks = setup.ranks;
    if (setup.micro_batch_limit.sentences == 0) setup.micro_batch_limit = kNoLimit;
    std::vector<std::vector<Update>> by_rank(setup.ranks);
    {
      UpdateStream stream(corpora_, codec_, options, setup);
      std::vector<std::jthread> threads;
      for (int rank = 0; rank < setup.ranks; ++rank) {
        threads.emplace_back([&, rank] {
          while (std::ssize(by_rank[rank]) < updates) {
            std::optional<Update> update = stream.next(rank);
            if (!update) return;
            by_rank[rank].push_back(std::move(*update));
          }
        });
      }
    }
    std::vector<WholeUpdate> whole;
    for (std::size_t step = 0; step < by_rank[0].size(); ++step) {
      std::vector<Update> shares;
      for (const std::vector<Update>& updates_of_rank : by_rank) {
        shares.push_back(updates_of_rank.at(step));
      }
      whole.push_back(join_ranks(shares, setup.micro_batch_limit));
    }
    return whole;
  }

  static BatchOptions random_options(Random& random) {
    const auto between = [&](int low, int high) {
      return low + static_cast<int>(random.below(high - low + 1));
    };
    const int kind = between(0, 2);
    return {.batch_size = kind == 0 ? between(1, 40) : between(10, 500),
            .batch_type = kind == 0 ? BatchType::kSentences : BatchType::kTokens,
            .batch_size_multiple = between(0, 1) == 0 ? 1 : 8,
            .accum_count = {between(1, 3)},
            .tokens_per_update = kind == 2 ? between(10, 900) : 0,
            .bucket_size = between(30, 700),
            .loader_threads = between(1, 3)};
  }

  TempDir folder_;
  Corpora corpora_;
  TextCodec codec_ = numbers_codec();
};

TEST(Permutation, IsOneToOneAndSpreadsEachPlaceEvenly) {
  for (const int size : {1, 2, 3, 64, 65, 1000, 4097}) {
    const Permutation order(size, Random(size, "test"));
    Lines values;
    for (int place = 0; place < size; ++place) values.push_back(static_cast<int>(order[place]));
    EXPECT_EQ(sorted(values), first_numbers(size));
  }
  std::map<std::int64_t, int> tenths;
  for (int key = 0; key < 2000; ++key) {
    ++tenths[Permutation(20'000'000'000, Random(key, "test"))[5] / 2'000'000'000];
  }
  for (int tenth = 0; tenth < 10; ++tenth) EXPECT_NEAR(tenths[tenth], 200, 55);
}

TEST(Batching, CountsPaddedTokensAsOpenNmtPyDoes) {
  const TokenIds ids(50);
  const auto sizes = [&](const std::vector<std::pair<int, int>>& lengths, int budget,
                         int multiple) {
    std::vector<SentencePair> pairs;
    for (const auto& [source, target] : lengths) {
      pairs.push_back({std::span(ids).first(source), std::span(ids).first(target)});
    }
    const BatchList batches =
        sorted_batches(pairs, {BatchRecipe::Unit::kPaddedTokens, budget, multiple});
    Lines counts;
    for (std::size_t i = 0; i < batches.size(); ++i) counts.push_back(std::ssize(batches[i]));
    return counts;
  };
  EXPECT_EQ(sizes(std::vector(7, std::pair(3, 3)), 15, 1), (Lines{3, 3, 1}));
  EXPECT_EQ(sizes(std::vector(7, std::pair(3, 3)), 14, 1), (Lines{2, 2, 2, 1}));
  EXPECT_EQ(sizes(std::vector(7, std::pair(7, 3)), 21, 2), (Lines{2, 2, 2, 1}));
  EXPECT_EQ(sizes(std::vector(7, std::pair(40, 3)), 50, 4), (Lines{4, 3}));
  EXPECT_EQ(sizes({{50, 1}, {2, 1}, {2, 1}}, 20, 1), (Lines{2, 1}));
}

TEST_F(Stream, EveryEpochHasEveryPairOnceInANewOrder) {
  const Lines lines = lines_of(
      run({.batch_size = 20, .batch_size_multiple = 8, .bucket_size = 90, .max_epochs = 2}, kAll));
  ASSERT_EQ(std::ssize(lines), 2 * kPairs);
  const Lines first(lines.begin(), lines.begin() + kPairs);
  const Lines second(lines.begin() + kPairs, lines.end());
  EXPECT_EQ(sorted(first), first_numbers(kPairs));
  EXPECT_EQ(sorted(second), first_numbers(kPairs));
  // The first window draws on the whole file, and on other lines in each epoch.
  const Lines window = sorted({first.begin(), first.begin() + 84});
  EXPECT_TRUE(window.front() < 50 && window.back() > 450);
  EXPECT_NE(window, sorted({second.begin(), second.begin() + 84}));
  EXPECT_NE(run({}, 3, {.seed = 1}), run({}, 3, {.seed = 2}));
}

TEST_F(Stream, RanksAccumulationAndSplittingDoNotChangeAnUpdate) {
  BatchOptions options{.batch_size = 150, .batch_type = BatchType::kTokens, .bucket_size = 200};
  const auto four_ranks = run(options, 40, {.ranks = 4});
  options.accum_count = {2};
  EXPECT_EQ(run(options, 40, {.ranks = 2, .micro_batch_limit = {5, 40, 33}}), four_ranks);
  options.accum_count = {4};
  options.token_cache_mb = 0;
  options.loader_threads = 1;
  EXPECT_EQ(run(options, 40), four_ranks);
}

TEST_F(Stream, ProcessesTakeDifferentBatchesOfTheSameUpdate) {
  std::vector<Update> shares;
  for (const int rank : {0, 1}) {
    UpdateStream stream(corpora_, codec_, {},
                        {.ranks = 2, .first_local_rank = rank, .micro_batch_limit = kNoLimit});
    shares.push_back(stream.next().value());
  }
  EXPECT_EQ(join_ranks(shares, kNoLimit), run({.accum_count = {2}}, 1)[0]);
}

TEST_F(Stream, TokensPerUpdateHoldsOnAnyRanksAndMixesLengths) {
  const BatchOptions options{.tokens_per_update = 1000};
  const auto one_rank = run(options, 12);
  const auto three_ranks = run(options, 12, {.ranks = 3, .micro_batch_limit = {99, 200, 200}});
  EXPECT_EQ(one_rank, three_ranks);
  for (const WholeUpdate& update : three_ranks) {
    EXPECT_NEAR(update.total.target_tokens, 990, 10);
    EXPECT_LE(std::ranges::max(update.rank_tokens) - std::ranges::min(update.rank_tokens), 82);
    const auto [shortest, longest] = std::ranges::minmax(update.sources, {}, &TokenIds::size);
    EXPECT_GT(longest.size(), shortest.size() + 6);
  }
  const BatchOptions tiny{.tokens_per_update = 5};
  EXPECT_EQ(run(tiny, 9, {.ranks = 4}), run(tiny, 9));
}

TEST_F(Stream, AccumulationFollowsItsSchedule) {
  const BatchOptions options{.batch_size = 1, .accum_count = {1, 3}, .accum_steps = {0, 2}};
  Lines sentences;
  for (const WholeUpdate& update : run(options, 4)) sentences.push_back(update.total.sentences);
  EXPECT_EQ(sentences, (Lines{1, 1, 3, 3}));
  EXPECT_EQ(run(options, 1, {.completed_steps = 2})[0].total.sentences, 3);
}

TEST_F(Stream, ResumingAnywhereGivesTheUnbrokenUpdatesEvenWithNoise) {
  open("a: {" + write_numbered(folder_, 0, 150) + ", weight: 2, transforms: [switchout]}\nb: {" +
       write_numbered(folder_, 1000, 40) + "}");
  for (int trial = 0; trial < 25; ++trial) {
    Random random(trial, "resume");
    const BatchOptions options = random_options(random);
    const auto unbroken = run(options, 30, {.seed = 7});
    const auto step = static_cast<int>(1 + random.below(29));
    EXPECT_EQ(run(options, 30 - step, {.seed = 7, .cursor = unbroken[step - 1].cursor}),
              std::vector(unbroken.begin() + step, unbroken.end()));
  }
}

TEST_F(Stream, ChangingOptionsBetweenJobsLosesAndRepeatsNothing) {
  for (int trial = 0; trial < 6; ++trial) {
    Random random(trial, "jobs");
    std::vector<WholeUpdate> all;
    while (true) {
      BatchOptions options = random_options(random);
      options.max_epochs = 1;
      const auto job = run(options, 2,
                           {.cursor = all.empty() ? "" : all.back().cursor,
                            .ranks = static_cast<int>(1 + random.below(3))});
      if (job.empty()) break;
      all.insert(all.end(), job.begin(), job.end());
    }
    EXPECT_EQ(sorted(lines_of(all)), first_numbers(kPairs));
  }
}

TEST_F(Stream, WeightsSetTheSharesExceptInASinglePass) {
  open("a: {" + write_numbered(folder_, 0, 600) + ", weight: 3}\nb: {" +
       write_numbered(folder_, 600, 50) + "}");
  const Lines lines = lines_of(run({.batch_size = 10, .bucket_size = 100, .max_epochs = 1}, kAll));
  for (int line = 0; line < 650; ++line) {
    EXPECT_EQ(std::ranges::count(lines, line), line < 600 ? 1 : 4);
  }
  EXPECT_EQ(std::count_if(lines.begin(), lines.begin() + 100, [](int n) { return n >= 600; }), 25);
  EXPECT_EQ(sorted(lines_of(run({.single_pass = true}, kAll))), first_numbers(650));
}

TEST_F(Stream, DropsBlankAndOverLongPairsButNotMostOfACorpus) {
  corpora_ =
      open_corpora({.train_src = {folder_.write("s", "0\n\n2\n3 3 3 3\n4 4 4\n5\n6\n7\n8\n")},
                    .train_tgt = {folder_.write("t", "0\n1\n \n3\n4 4\n5 5 5\n6\n7\n8\n")}},
                   "");
  EXPECT_EQ(sorted(lines_of(run({.max_train_length = 3, .single_pass = true}, kAll))),
            (Lines{0, 4, 6, 7, 8}));
  const std::string error = error_of([&] { run({.max_train_length = 2}, 1); });
  EXPECT_NE(error.find("5 of 9 pairs are dropped: 1 empty source"), std::string::npos) << error;
  EXPECT_NE(error.find("/t line 3"), std::string::npos) << error;
}

TEST_F(Stream, BlankPairsDoNotChangeTheOrder) {
  const auto updates = [&](const char* source, const char* target) {
    corpora_ = open_corpora(
        {.train_src = {folder_.write("s", source)}, .train_tgt = {folder_.write("t", target)}}, "");
    return run({.batch_size = 2, .bucket_size = 4}, 12);
  };
  const char* clean = "0\n1\n2\n3\n4\n5\n";
  EXPECT_EQ(updates("\n0\n1\n \n9\n2\n3\n4\n5\n\n", "\n0\n1\n9\n\n2\n3\n4\n5\n\n"),
            updates(clean, clean));
  EXPECT_EQ(updates("0\n1\n2\n3\n4\n5\n\n\n", clean), updates(clean, clean));
  EXPECT_THROW(updates("0\n1\n2\n3\n\n", "0\n2\n3\n\n"), UserError);
}

TEST_F(Stream, RefusesADamagedCursor) {
  for (const char* cursor : {"x", "v1 0 503 9 4 0", "v1 0 503 0 9 1 0 0 1 1", "v1 0 503 0 9 2"}) {
    EXPECT_THROW(run({}, 1, {.cursor = cursor}), UserError) << cursor;
  }
}

TEST_F(Stream, AFileRewrittenDuringTheRunIsAnErrorOfTheRun) {
  UpdateStream stream(corpora_, codec_, {.bucket_size = 5, .token_cache_mb = 0},
                      {.micro_batch_limit = kNoLimit});
  folder_.write("0.src", std::string(100'000, 'x'));
  const auto drain = [&] {
    for (int step = 0; step < 100; ++step) stream.next();
  };
  EXPECT_NE(error_of<RunError>(drain).find("0.src changed"), std::string::npos);
}

TEST_F(Stream, ValidationSetsKeepFileOrderAndCoverEveryPairThatFits) {
  open("valid_b: {" + write_numbered(folder_, 0, 9) + "}\na: {" + write_numbered(folder_, 9, 9) +
       "}\nvalid: {" + write_numbered(folder_, 100, 60) + "}");
  const BatchOptions options{.valid_batch_size = 7, .max_train_length = 19};
  const std::vector<ValidationSet> sets = load_validation_sets(corpora_, codec_, options);
  ASSERT_EQ(sets.size(), 2U);
  EXPECT_EQ(sets[1].name, "valid_b");
  const ValidationSet& set = sets[0];
  EXPECT_TRUE(set.pairs.size() > 40 && set.pairs.size() < 60);
  EXPECT_TRUE(std::ranges::is_sorted(set.pairs, {}, &ValidationPair::source));
  std::set<std::uint32_t> numbers;
  BatchSize total;
  for (const MicroBatch& batch : set.batches(options, {99, 60, 60})) {
    EXPECT_TRUE(batch.size.fits({7, 60, 60}));
    total += batch.size;
    for (const SentencePair& pair : batch.pairs) {
      numbers.insert(pair.number);
      EXPECT_EQ(set.codec.decode(pair.target), set.pairs[pair.number].text.target);
    }
  }
  EXPECT_EQ(numbers.size(), set.pairs.size());
  EXPECT_EQ(total, set.total);
}

// Process p's vocabulary gives the token "7" the id 7 + p * kProcessIds, so every id shows which
// process tokenised it. Those of the last are too wide for two bytes.
constexpr int kProcessIds = 33000;

TextCodec codec_of_process(int process) {
  Tokens tokens;
  for (int id = 0; id < process * kProcessIds; ++id) tokens.push_back("x" + std::to_string(id));
  for (int id = 0; id < kNumberedPairs; ++id) tokens.push_back(std::to_string(id));
  tokens.insert(tokens.end(), {"<unk>", "<blank>", "<s>", "</s>"});
  return TextCodec::from_vocabularies(tokens, tokens);
}

TEST_F(Stream, EachProcessTokenisesItsShareAndTheBatchesStayTheSame) {
  constexpr int kProcesses = 3;
  constexpr int kRanks = 2 * kProcesses;
  // Some pairs are dropped, and windows are shorter than updates.
  BatchOptions options;
  options.batch_size = 8;
  options.bucket_size = 40;
  options.max_train_length = 19;
  options.max_epochs = 2;
  options.token_cache_mb = 0;
  std::vector<TextCodec> codecs;
  std::vector<std::unique_ptr<UpdateStream>> streams;
  for (int process = 0; process < kProcesses; ++process)
    codecs.push_back(codec_of_process(process));
  for (int process = 0; process < kProcesses; ++process) {
    streams.push_back(std::make_unique<UpdateStream>(corpora_, codecs[process], options,
                                                     StreamSetup{.ranks = kRanks,
                                                                 .first_local_rank = 2 * process,
                                                                 .local_ranks = 2,
                                                                 .micro_batch_limit = kNoLimit,
                                                                 .divides_work = true}));
  }
  std::vector<std::string> board(kRanks);
  std::barrier all_ranks(kRanks);
  std::vector<std::vector<Update>> by_rank(kRanks);
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < kRanks; ++rank) {
    threads.emplace_back([&, rank] {
      const AllGather all_gather = [&](const std::string& mine) {
        board[rank] = mine;
        all_ranks.arrive_and_wait();
        std::vector<std::string> all = board;
        all_ranks.arrive_and_wait();
        return all;
      };
      while (std::optional<Update> update = streams[rank / 2]->next(rank % 2, all_gather)) {
        by_rank[rank].push_back(std::move(*update));
      }
    });
  }
  threads.clear();

  std::vector<WholeUpdate> divided;
  std::array<double, kProcesses> tokenised{};
  for (std::size_t step = 0; step < by_rank[0].size(); ++step) {
    std::vector<Update> shares;
    for (const std::vector<Update>& updates : by_rank) shares.push_back(updates.at(step));
    for (TokenIds& source : divided.emplace_back(join_ranks(shares, kNoLimit)).sources) {
      ++tokenised.at(source.at(0) / kProcessIds);
      for (TokenId& id : source) id %= kProcessIds;
    }
  }
  EXPECT_EQ(divided, run(options, kAll, {.ranks = kRanks}));
  const double pairs = std::accumulate(tokenised.begin(), tokenised.end(), 0.0);
  EXPECT_GT(pairs, kPairs);
  for (const double count : tokenised) EXPECT_NEAR(count / pairs, 1.0 / kProcesses, 0.04);
}

TEST(EncodedPairs, ThatAreCutShortAreRefused) {
  const TokenIds ids = {5, 70000, 6};
  const EncodedPair pair{DropReason::kKept, {ids, ids}};
  const std::string bytes = pack_pairs({&pair, 1});
  std::vector<EncodedPair> pairs;
  EXPECT_THROW(unpack_pairs(bytes.substr(0, bytes.size() - 4), pairs), InternalError);
}

}  // namespace
}  // namespace onmt::testing
