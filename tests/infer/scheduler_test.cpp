// Continuous batching: mixed requests, scarce memory, priorities, cancelling and failures.
#include "infer/engine/scheduler.h"

#include <gtest/gtest.h>

#include "infer/scheduler_rig.h"

namespace onmt {
namespace {

// Requests with options of their own arrive and are cancelled between steps. Scarce pools make them
// wait, start again, and reuse the slots and rows of others.
TEST(Scheduler, AnyTrafficGivesTheResultsOfOneSentenceAtATime) {
  Rig rig;
  int requeued = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed, "case");
    const auto up_to = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
    SchedulerRig run(rig, {.batches = up_to(2),
                           .sentences = up_to(12),
                           .beams = up_to(60),
                           .tokens = seed % 2 == 0 ? up_to(60) : kNoTokenLimit,
                           .pass_tokens = up_to(40),
                           .pool_bytes = std::size_t{1} << up_to(20)});
    std::vector<Request> requests = random_requests(random, up_to(30));
    std::vector<SearchOptions> options;
    std::vector<bool> cancelled(requests.size());
    for (Request& request : requests) {
      request.priority = up_to(3) / 3;
      if (up_to(8) == 1) request.source.back() = kWords;
      if (up_to(8) == 1) request.constraints = PhraseAfter::of(6, {5, 4});
      if (up_to(4) == 1) request.shortlist = {4, kEnd + up_to(3)};
      options.push_back({.beam_size = up_to(9),
                         .min_length = up_to(5) - 1,
                         .max_length_ratio = up_to(2) == 1 ? 0 : 1.25,
                         .block_ngram_repeat = up_to(3) == 1 ? 2 : 0,
                         .random_sampling_topk = up_to(3) == 1 ? 4 : 0,
                         .seed = 1});
      run.submit(options.size() - 1, request, options.back());
      for (int steps = up_to(4) - 2; steps > 0; --steps) run.step();
      if (const int victim = up_to(8 * static_cast<int>(options.size())) - 1;
          victim < std::ssize(options) && !run.outcomes.contains(victim)) {
        run.scheduler.cancel(victim);
        cancelled[victim] = true;
      }
    }
    run.finish();
    for (std::size_t i = 0; i < requests.size(); ++i) {
      ASSERT_EQ(run.outcomes.contains(i), !cancelled[i]);
      if (!cancelled[i]) expect_as_alone(rig, requests[i], options[i], run.outcomes[i]);
    }
    requeued += run.scheduler.counts().requeued;
  }
  EXPECT_GT(requeued, 20);
}

// With each sentence's worst case reserved, the pool would hold 4 of those with the wide limit.
TEST(Scheduler, ALimitOf511TokensDecodesAsManySentencesAtOnceAsATightOne) {
  Rig rig(make_cpu_backend(1), 512);
  const auto most_running = [&](const SearchOptions& options) {
    SchedulerRig run(rig, {2, 64, 256, kNoTokenLimit, 256, std::size_t{3} << 20});
    for (Ticket ticket = 0; ticket < 200; ++ticket) run.submit(ticket, {TokenIds(12, 4)}, options);
    run.step();
    run.step();
    return run.scheduler.counts().most_running;
  };
  EXPECT_EQ(most_running({.beam_size = 4}), 128);
  EXPECT_EQ(most_running({.beam_size = 4, .max_length = 511, .max_length_ratio = 0}), 128);
}

TEST(Scheduler, SentencesThatOutgrowATinyPoolStartAgainAndGiveTheSameLines) {
  Rig rig(make_cpu_backend(1), 128);
  Random random(3, "requests");
  std::vector<Request> requests = random_requests(random, 12);
  // The phrase makes each translation many times longer than the scheduler expects.
  for (Request& request : requests)
    request.constraints = PhraseAfter::of(kNoToken, TokenIds(60, 5));
  const SearchOptions options{.beam_size = 2};
  SchedulerRig run(rig, {2, 64, 256, kNoTokenLimit, 256, 60'000});
  for (Ticket ticket = 0; ticket < requests.size(); ++ticket) {
    run.submit(ticket, requests[ticket], options);
  }
  run.finish();
  EXPECT_GT(run.scheduler.counts().most_running, 2);
  EXPECT_GT(run.scheduler.counts().requeued, 0);
  for (Ticket ticket = 0; ticket < requests.size(); ++ticket) {
    expect_as_alone(rig, requests[ticket], options, run.outcomes[ticket]);
  }
}

TEST(Engine, AnUrgentRequestOvertakesADocumentWithoutStarvingIt) {
  Rig rig;
  const SearchOptions options{.beam_size = 4, .min_length = 10, .max_length = 10};
  for (int i = 0; i < 2000; ++i) rig.engine.submit({{4, 5, 6}}, options);
  rig.engine.step();
  int document_sentences = 0;
  for (int round = 0; round < 60; ++round) {
    const Ticket urgent = rig.engine.submit({.source = {4, 5}, .priority = 1}, options);
    int steps = 0;
    for (bool done = false; !done; ++steps) {
      for (const SearchOutcome& outcome : rig.engine.step()) {
        done = done || outcome.ticket == urgent;
        document_sentences += outcome.ticket == urgent ? 0 : 1;
      }
    }
    ASSERT_LE(steps, 11);
  }
  EXPECT_GT(document_sentences, 0);
}

TEST(Engine, ARequestJoinsARunningBatch) {
  Rig rig;
  rig.engine.submit({{4, 5, 6}}, {.beam_size = 4, .min_length = 20, .max_length = 20});
  for (int step = 0; step < 5; ++step) rig.engine.step();
  rig.engine.submit({{5}}, {.beam_size = 2, .min_length = 9, .max_length = 9});
  int steps = 5;
  for (; !rig.engine.idle(); ++steps) rig.engine.step();
  EXPECT_EQ(steps, 20);
}

TEST(Engine, BadRequestsFailAlone) {
  Rig rig;
  const std::vector<Request> requests = {{{4, 5}},    {{4, kWords, 5}},  {{}},          {{4, 99}},
                                         {{4}, {99}}, {TokenIds(99, 4)}, {{6, 5, 4, 4}}};
  const std::vector<SearchOutcome> outcomes = rig.engine.translate_each(requests, {});
  EXPECT_EQ(outcomes[1].failure, kNotFinite);
  for (std::size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(outcomes[i].failure.empty(), i == 0 || i == 6) << i;
    expect_as_alone(rig, requests[i], {}, outcomes[i]);
  }
  EXPECT_THROW(rig.engine.translate(requests, {}), RunError);
}

}  // namespace
}  // namespace onmt
