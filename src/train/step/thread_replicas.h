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

// A small model's operations take microseconds, so threads that shared each one would spend much of
// their time at barriers. Here each thread runs whole micro-batches instead.
//
// Which micro-batches add up in which set of gradients, and in what order, depends on the update
// alone, so the sums are the same in every run. Any thread may run a set's next micro-batch, and
// with more sets than threads, a thread on a slowed core simply gets fewer.
class ThreadReplicas {
 public:
  // The first thread has `whole`'s arena, and the first set is its gradients.
  ThreadReplicas(const ThreadReplica& whole, const ParamStore& store, const Parameters& parameters);

  // As TrainStep::reserve. Until then no update is shared out.
  void reserve(const BatchSize& limit, std::size_t arena_bytes);

  // Calls `accumulate` on all of the update's sentences, in micro-batches cut anew, and leaves all
  // sums in `whole`. Returns false, having done nothing, where replicas do not pay.
  bool run(const Update& update,
           const std::function<void(const ThreadReplica&, const MicroBatch&)>& accumulate);

 private:
  struct GradientSet {
    GradientSet(Backend& backend, const ParamStore& store);

    Buffer gradients;
    ParamViews views;
    LossTotals totals;
  };

  int replicas_for(const BatchSize& size) const;
  void gather(int sets);

  ThreadReplica whole_;
  const ParamStore& store_;
  const Parameters& parameters_;
  CpuLanes threads_;
  BatchSize limit_;
  std::size_t arena_bytes_ = 0;
  std::deque<Arena> other_arenas_;
  std::deque<GradientSet> other_sets_;
};

}  // namespace onmt
