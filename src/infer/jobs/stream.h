// Runs blocks of lines on several workers, and writes their results in order.
#pragma once

#include <cstdint>
#include <functional>

#include "infer/jobs/line_blocks.h"
#include "infer/translator/engine_pool.h"

namespace onmt {

// Does a part's work, on any thread, and returns what writes its results. Those are called one at a
// time, in the order of the input, as soon as all earlier ones have been. The part lasts until
// then.
using PartWork = std::function<std::function<void()>(const Part&)>;

struct StreamPlan {
  BlockShape shape;
  int workers = 1;
  std::uint64_t already_written = 0;  // input lines whose results an earlier job wrote
  // Gets each part that has such lines, in order, before any work.
  std::function<void(const Part&)> check_written;
  bool repeats_last_written = false;  // the last such part is worked on even if it has no others
  bool results_on_terminal = false;   // perhaps through a pipe; they would tear a progress bar
};

// For a job that starts at its first line.
StreamPlan plan_stream(const EnginePool& pool);

inline EngineChoice engine_for(const Part& part) {
  return {part.place, part.alone};
}

// Holds only a few blocks at a time. Rethrows the first failure, once all workers have stopped.
void stream_parts(BlockSource& blocks, const StreamPlan& plan, const PartWork& work);

}  // namespace onmt
