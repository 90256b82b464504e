// Continuous batching on a virtual card, held to one sentence at a time on the CPU.
#include <gtest/gtest.h>

#include <algorithm>

#include "gpu/virtual_card.h"
#include "infer/scheduler_rig.h"

namespace onmt {
namespace {

// A card takes several steps between two looks by the host, unless a constraint reads the beams.
// Here both kinds share a pool that is too small for them.
TEST(Decoding, ConstrainedAndRequeuedSentencesGiveTheLinesOfTheCpu) {
  constexpr int kLongest = 64;
  Rig cpu(make_cpu_backend(1), kLongest);
  Rig card(open_virtual_card({}, {.precision = Precision::kFp32}), kLongest);
  Random random(5, "requests");
  std::vector<Request> requests = random_requests(random, 8);
  const TokenIds phrase(24, 5);
  const auto options_of = [](Ticket ticket) {
    return SearchOptions{.beam_size = 2,
                         .min_length = ticket % 2 == 0 ? 0 : 20,
                         .max_length = 30,
                         .max_length_ratio = 0,
                         .block_ngram_repeat = ticket == 3 ? 4 : 0};
  };
  SchedulerRig run(card, {2, 64, 256, kNoTokenLimit, 256, 40'000});
  for (Ticket ticket = 0; ticket < requests.size(); ++ticket) {
    if (ticket % 2 == 0) requests[ticket].constraints = PhraseAfter::of(kNoToken, phrase);
    run.submit(ticket, requests[ticket], options_of(ticket));
  }
  run.finish();
  EXPECT_GT(run.scheduler.counts().most_running, 2);
  EXPECT_GT(run.scheduler.counts().requeued, 0);
  for (Ticket ticket = 0; ticket < requests.size(); ++ticket) {
    SCOPED_TRACE(ticket);
    expect_as_alone(cpu, requests[ticket], options_of(ticket), run.outcomes[ticket]);
    const TokenIds& ids = run.outcomes[ticket].hypotheses.at(0).ids;
    EXPECT_TRUE(ticket % 2 == 1 ||
                std::search(ids.begin(), ids.end(), phrase.begin(), phrase.end()) != ids.end());
  }
}

}  // namespace
}  // namespace onmt
