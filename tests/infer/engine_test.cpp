#include "onmt/infer/engine.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

#include "infer/engine/scheduler.h"
#include "onmt/backend/cpu.h"
#include "onmt/nn/initialize.h"
#include "support/reference/reference.h"

namespace onmt {
namespace {

constexpr TokenId kEnd = 3;
constexpr int kWords = 7;
constexpr int kPositions = 32;

TextCodec make_codec() {
  const Tokens tokens = {"<unk>", "<blank>", "<s>", "</s>", "a", "b", "c"};
  return TextCodec::from_vocabularies(tokens, tokens);
}

// A model with random weights, none of whose sizes is a multiple of 8.
struct Rig {
  explicit Rig(std::unique_ptr<Backend> device = make_cpu_backend(1))
      : backend(std::move(device)),
        members{{&model, model.weights(
                             *backend,
                             ParamViews::load(*backend, model.store(),
                                              initial_tensors(model.store(), {.uniform = 0.9}, 4)),
                             kPositions)}} {}

  std::unique_ptr<Backend> backend;
  TextCodec codec = make_codec();
  Transformer model{{.src_vocab_size = kWords,
                     .tgt_vocab_size = kWords,
                     .enc_layers = 1,
                     .hidden_size = 12,
                     .heads = 2,
                     .transformer_ff = 9,
                     .position_encoding = true}};
  std::vector<Member> members;
  Arena arena{*backend};
  Engine engine{*backend, arena, members, codec};
};

std::vector<Request> random_requests(Random& random, int count) {
  std::vector<Request> requests(count);
  for (Request& request : requests) {
    request.number = random.bits();
    request.source.resize(1 + random.below(random.below(4) == 0 ? 30 : 6));
    request.target.resize(random.below(4) == 0 ? 2 : 0);
    for (TokenIds* ids : {&request.source, &request.target}) {
      for (TokenId& id : *ids) id = kEnd + 1 + static_cast<TokenId>(random.below(3));
    }
  }
  return requests;
}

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

// Scarce pools make sentences wait, and reuse the slots and rows of others.
TEST(Scheduler, AnyCapacityGivesTheResultsOfOneSentenceAtATime) {
  Rig rig;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed, "case");
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
    const std::vector<Request> requests = random_requests(random, up_to(30));
    const SearchOptions options{.beam_size = up_to(9),
                                .min_length = up_to(5) - 1,
                                .block_ngram_repeat = up_to(3) - 1,
                                .random_sampling_topk = seed % 3 == 0 ? 4 : 0,
                                .seed = 1};
    const AttentionWanted wanted;
    const Capacity capacity{.batches = up_to(2),
                            .sentences = up_to(12),
                            .tokens = seed % 2 == 0 ? up_to(60) : std::numeric_limits<int>::max(),
                            .pass_tokens = up_to(40),
                            .pool_bytes = std::size_t{1} << up_to(20)};
    Uploader uploader(*rig.backend);
    Decoder decoder(*rig.backend, rig.arena, uploader, rig.members);
    const std::vector<Hypotheses> together =
        run_searches(decoder, requests, {options, wanted, rig.codec, kPositions}, capacity);
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const Hypothesis alone = rig.engine.translate({&requests[i], 1}, options).front().front();
      EXPECT_EQ(together[i].front().ids, alone.ids);
      EXPECT_NEAR(together[i].front().score, alone.score, 1e-4);
    }
  }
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

}  // namespace
}  // namespace onmt
