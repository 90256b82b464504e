// Runs blocks of lines on several workers, and writes their results in order.
#pragma once

#include <cstdint>
#include <functional>

#include "infer/jobs/line_blocks.h"

namespace onmt {

// Does a part's work, on any thread, and returns what writes its results. Those are called one at a
// time, in the order of the input, as soon as all earlier ones have been.
using PartWork = std::function<std::function<void()>(const Part&)>;

struct StreamPlan {
  BlockShape shape;
  int workers = 1;
  std::uint64_t already_written = 0;  // input lines whose results an earlier job wrote
  bool results_on_terminal = false;   // perhaps through a pipe; they would tear a progress bar
};

// Holds only a few blocks at a time. Rethrows the first failure, once all workers have stopped.
void stream_parts(LineBlocks& blocks, const StreamPlan& plan, const PartWork& work);

}  // namespace onmt
