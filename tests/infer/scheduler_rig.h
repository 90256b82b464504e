// A scheduler of a chosen capacity on a Rig, and the comparison with one sentence at a time.
#pragma once

#include <gtest/gtest.h>

#include <map>

#include "infer/engine/scheduler.h"
#include "infer/rig.h"

namespace onmt {

inline constexpr int kNoTokenLimit = std::numeric_limits<int>::max();

struct SchedulerRig {
  SchedulerRig(Rig& owner, const Capacity& capacity)
      : rig(owner),
        uploader(*rig.backend),
        decoder(*rig.backend, rig.arena, uploader, rig.members),
        scheduler(decoder, capacity) {}

  void submit(Ticket ticket, const Request& request, const SearchOptions& options) {
    const int positions = rig.members[0].weights.position_table.rows;
    scheduler.submit(ticket, Search(request, options, {}, rig.codec, positions));
  }
  void step() {
    for (SearchOutcome& outcome : scheduler.step()) {
      EXPECT_TRUE(outcomes.emplace(outcome.ticket, outcome).second);
    }
  }
  void finish() {
    while (!scheduler.idle()) step();
  }

  Rig& rig;
  Uploader uploader;
  Decoder decoder;
  Scheduler scheduler;
  std::map<Ticket, SearchOutcome> outcomes;
};

inline void expect_as_alone(Rig& rig, const Request& request, const SearchOptions& options,
                            const SearchOutcome& outcome) {
  const SearchOutcome alone = rig.engine.translate_each({&request, 1}, options).front();
  ASSERT_EQ(outcome.failure, alone.failure);
  if (!alone.failure.empty()) return;
  EXPECT_EQ(outcome.hypotheses.front().ids, alone.hypotheses.front().ids);
  EXPECT_NEAR(outcome.hypotheses.front().score, alone.hypotheses.front().score, 1e-4);
}

}  // namespace onmt
