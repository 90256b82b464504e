#pragma once

#include <deque>
#include <functional>

#include "onmt/backend/arena.h"
#include "onmt/backend/cpu_lanes.h"
#include "onmt/data/update.h"
#include "train/parameters.h"

namespace onmt {

// Where a micro-batch is computed, and where its gradients and losses add up.
struct Lane {
  Backend& backend;
  Arena& arena;
  const ParamViews& gradients;
  LossTotals* totals;  // on the device
};

// Trains a small model on the CPU with a micro-batch per thread. Its operations take microseconds,
// so threads that shared each one would spend much of their time meeting. Who gets which sentences
// depends on the update alone, so the sums are the same in every run.
class Lanes {
 public:
  // The first lane is `whole` on one thread. The others have memory of their own.
  Lanes(const Lane& whole, const ParamStore& store, const Parameters& parameters);

  // As Stepper::reserve. Until then no update is shared out.
  void reserve(const BatchSize& limit, std::size_t arena_bytes);

  // Calls `accumulate` on all of the update's sentences, in micro-batches cut anew, and leaves all
  // sums in `whole`. Returns false, having done nothing, where lanes do not pay.
  bool run(const Update& update,
           const std::function<void(const Lane&, const MicroBatch&)>& accumulate);

 private:
  struct OwnMemory {
    OwnMemory(Backend& backend, const ParamStore& store, std::size_t arena_bytes);

    Arena arena;
    Buffer gradients;
    ParamViews gradient_views;
    LossTotals totals;
  };

  int lanes_for(const BatchSize& size) const;
  void gather(int lanes);

  Lane whole_;
  const ParamStore& store_;
  const Parameters& parameters_;
  CpuLanes threads_;
  BatchSize limit_;
  std::size_t arena_bytes_ = 0;
  std::deque<OwnMemory> others_;
};

}  // namespace onmt
