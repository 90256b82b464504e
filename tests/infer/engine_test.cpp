// The engine's searches against teacher forcing and exhaustive search, and its constraints.
#include "onmt/infer/engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "infer/rig.h"
#include "support/reference/reference.h"

namespace onmt {
namespace {

TEST(Engine, EveryBeamsScoreIsItsTeacherForcedLogProbability) {
  Rig cpu;
  Rig reference(make_reference_backend(DType::kF32));
  Random random(1, "requests");
  const std::vector<Request> requests = random_requests(random, 40);
  const SearchOptions options{
      .beam_size = 4, .n_best = 4, .length_penalty = LengthPenalty::kNone, .min_length = 3};
  const std::vector<Hypotheses> found = cpu.engine.translate(requests, options);
  int checked = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    for (const Hypothesis& hypothesis : found[i]) {
      if (hypothesis.cut) continue;
      const Request pair{requests[i].source, hypothesis.ids};
      EXPECT_NEAR(hypothesis.score, reference.engine.score({&pair, 1}).front().score, 1e-4);
      ++checked;
    }
  }
  EXPECT_GT(checked, 20);
}

TEST(Engine, AWideEnoughBeamFindsTheLikeliestOfAllSentences) {
  Rig rig;
  std::vector<Request> all;
  for (int number = 0; number < kWords * kWords; ++number) {
    const TokenIds rest = {number / kWords, number % kWords};
    if (std::ranges::count(rest, kEnd) == 0) all.push_back({{4, 5, 6}, {5, rest[0], rest[1]}});
  }
  const std::vector<Hypothesis> scored = rig.engine.score(all);
  const Hypothesis& likeliest = *std::ranges::max_element(scored, {}, &Hypothesis::score);

  const Request request{{4, 5, 6}, {5}};
  const SearchOptions options{.beam_size = 256,
                              .n_best = 252,
                              .length_penalty = LengthPenalty::kNone,
                              .min_length = 2,
                              .max_length = 3};
  const Hypotheses found = rig.engine.translate({&request, 1}, options).front();
  const auto best = std::ranges::find(found, false, &Hypothesis::cut);
  ASSERT_NE(best, found.end());
  EXPECT_EQ(best->ids, likeliest.ids);
  EXPECT_NEAR(best->score, likeliest.score, 1e-4);
}

TEST(Engine, BlockingWordsLeavesOnlyShortSentences) {
  Rig rig;
  const Request request{{4, 5}};
  const SearchOptions options{
      .beam_size = 3, .n_best = 3, .min_length = 9, .block_ngram_repeat = 1};
  const Hypotheses found = rig.engine.translate({&request, 1}, options).front();
  ASSERT_EQ(found.size(), 3);
  for (Hypothesis hypothesis : found) {
    std::ranges::sort(hypothesis.ids);
    EXPECT_EQ(hypothesis.ids, (TokenIds{0, 1, 2, 4, 5, 6}));
  }
}

TEST(Constraints, EachBeamKeepsItsOwnStateAndItsTrueScore) {
  Rig rig;
  constexpr TokenId kTrigger = 4;
  const TokenIds phrase = {6, 5};
  int triggered = 0;
  int untouched = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed, "phrases");
    Request request = random_requests(random, 1).front();
    request.target.clear();
    request.constraints = PhraseAfter::of(kTrigger, phrase);
    if (seed % 4 == 1) request.shortlist = {kTrigger};
    const int beams = 1 + static_cast<int>(random.below(6));
    const SearchOptions options{.beam_size = beams,
                                .n_best = beams,
                                .length_penalty = LengthPenalty::kNone,
                                .max_length = 8,
                                .random_sampling_topk = seed % 4 == 0 ? -1 : 0,
                                .seed = 1};
    const Hypotheses found = rig.engine.translate({&request, 1}, options).front();
    for (const Hypothesis& hypothesis : found) {
      const TokenIds& ids = hypothesis.ids;
      const auto trigger = std::ranges::find(ids, kTrigger);
      ++(trigger == ids.end() ? untouched : triggered);
      if (trigger != ids.end()) {
        const auto rest = std::mismatch(phrase.begin(), phrase.end(), trigger + 1, ids.end());
        EXPECT_TRUE(rest.first == phrase.end() || (hypothesis.cut && rest.second == ids.end()));
      }
      if (hypothesis.cut || !request.shortlist.empty()) continue;
      const Request pair{request.source, ids};
      EXPECT_NEAR(hypothesis.score, rig.engine.score({&pair, 1}).front().score, 1e-4);
    }
  }
  EXPECT_GT(triggered, 10);
  EXPECT_GT(untouched, 10);
}

TEST(Shortlist, OfAllWordsChangesNothing) {
  Rig rig;
  Random random(2, "requests");
  std::vector<Request> requests = random_requests(random, 20);
  const SearchOptions options{.beam_size = 3, .min_length = 2, .block_ngram_repeat = 3};
  const std::vector<Hypotheses> plain = rig.engine.translate(requests, options);
  for (Request& request : requests) request.shortlist = {6, 5, 4, 2, 1, 0};
  const std::vector<Hypotheses> listed = rig.engine.translate(requests, options);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(listed[i].front().ids, plain[i].front().ids);
    EXPECT_NEAR(listed[i].front().score, plain[i].front().score, 1e-4);
  }
}

TEST(Shortlist, GivesTheProbabilitiesAmongItsWords) {
  Rig rig;
  const SearchOptions options{
      .beam_size = kWords, .n_best = 2, .length_penalty = LengthPenalty::kNone, .max_length = 1};
  const TokenIds source = {4, 6};
  // A step's probabilities over the whole vocabulary; the end token's is that of no target.
  SearchOptions every_word = options;
  every_word.n_best = kWords - 1;
  const Request plain{source};
  std::map<TokenId, double> odds = {{kEnd, std::exp(rig.engine.score({&plain, 1})[0].score)}};
  const Hypotheses words = rig.engine.translate({&plain, 1}, every_word).front();
  for (const Hypothesis& word : words) odds[word.ids.at(0)] = std::exp(word.score);

  const Request listed{.source = source, .shortlist = {4, 6}};
  const Hypotheses found = rig.engine.translate({&listed, 1}, options).front();
  EXPECT_EQ(found[0].ids.at(0) + found[1].ids.at(0), 4 + 6);
  for (const Hypothesis& word : found) {
    EXPECT_NEAR(std::exp(word.score), odds[word.ids[0]] / (odds[4] + odds[6] + odds[kEnd]), 1e-5);
  }
}

}  // namespace
}  // namespace onmt
