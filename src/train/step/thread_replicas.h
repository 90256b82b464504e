// Trains a small model on the CPU with a micro-batch per thread.
#pragma once

#include <deque>
#include <functional>

#include "onmt/backend/arena.h"
#include "onmt/backend/cpu_lanes.h"
#include "onmt/data/update.h"
#include "train/step/parameters.h"

namespace onmt {

// Where a micro-batch is computed, and where its gradients and losses add up.
struct ThreadReplica {
  Backend& backend;
  Arena& arena;
  const ParamViews& gradients;
  LossTotals* totals;  // on the device
};

// Its operations take microseconds,
// so threads that shared each one would spend much of their time at barriers. Who gets which
// sentences depends on the update alone, so the sums are the same in every run.
class ThreadReplicas {
 public:
  // The first replica is `whole` on one thread. The others have memory of their own.
  ThreadReplicas(const ThreadReplica& whole, const ParamStore& store, const Parameters& parameters);

  // As TrainStep::reserve. Until then no update is shared out.
  void reserve(const BatchSize& limit, std::size_t arena_bytes);

  // Calls `accumulate` on all of the update's sentences, in micro-batches cut anew, and leaves all
  // sums in `whole`. Returns false, having done nothing, where replicas do not pay.
  bool run(const Update& update,
           const std::function<void(const ThreadReplica&, const MicroBatch&)>& accumulate);

 private:
  struct OwnMemory {
    OwnMemory(Backend& backend, const ParamStore& store, std::size_t arena_bytes);

    Arena arena;
    Buffer gradients;
    ParamViews gradient_views;
    LossTotals totals;
  };

  int replicas_for(const BatchSize& size) const;
  void gather(int replicas);

  ThreadReplica whole_;
  const ParamStore& store_;
  const Parameters& parameters_;
  CpuLanes threads_;
  BatchSize limit_;
  std::size_t arena_bytes_ = 0;
  std::deque<OwnMemory> others_;
};

}  // namespace onmt
