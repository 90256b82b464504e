// The threads, scratch memory and packed weights that CPU kernels share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "backend/cpu/memory.h"
#include "backend/cpu/range.h"
#include "backend/cpu/settings.h"
#include "backend/cpu/thread_pool.h"
#include "backend/cpu/weight_cache.h"

namespace onmt::cpu {

// What the kernels of one back end share.
class Context {
 public:
  Context(const Settings& settings, std::shared_ptr<SharedMemory> memory);

  const Settings& settings() const { return settings_; }
  int threads() const { return pool_.threads(); }
  const std::shared_ptr<SharedMemory>& memory() const { return memory_; }
  Allocator& allocator() const { return memory_->allocator; }
  WeightCache& weights() const { return memory_->weights; }
  // For what an operation's tasks share; only the calling thread takes from it.
  Scratch& shared() { return shared_; }

  // Calls body(task, scratch) for every task, in parallel. The scratch is the task's own.
  template <typename Body>
  void run(int tasks, const Body& body) {
    pool_.run(tasks, [&](int task, int thread) {
      own_[thread].reset();
      body(task, own_[thread]);
    });
  }

  // Into how many tasks to cut `items` items, each as costly as reading `cost` values.
  int task_count(int items, std::size_t cost) const;

  // Calls body(range, scratch) on pieces of [0, items).
  template <typename Body>
  void for_ranges(int items, std::size_t cost, const Body& body) {
    const int tasks = task_count(items, cost);
    run(tasks, [&](int task, Scratch& scratch) {
      body(Range{0, items}.part(task, tasks), scratch);
    });
  }

 private:
  Settings settings_;
  std::shared_ptr<SharedMemory> memory_;
  Scratch shared_{memory_->allocator};
  std::vector<Scratch> own_;
  ThreadPool pool_;
};

}  // namespace onmt::cpu
