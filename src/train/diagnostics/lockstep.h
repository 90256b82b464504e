// Holds a GPU's operations to the CPU's, one by one, on the same inputs.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "onmt/backend/backend.h"

namespace onmt {

struct Agreement {
  int operations = 0;      // that the GPU ran
  int compared = 0;        // fewer if fp16 overflowed, from where on nothing can be compared
  double largest_gap = 0;  // relative to the result's root mean square
  std::string failed;      // the first operation beyond its tolerance, by Backend's name for it
  std::string failure;     // its shape, the result and the gap
};

// Calls `work` with the GPU, keeping every operation's results, and then with the CPU, which poses
// as that GPU in fp32. After each of the CPU's operations the results are compared, and the GPU's
// replace them. Rounding errors therefore never add up, and the first to differ is the wrong one.
// `work` must give both the same values, such as weights that are already rounded to the GPU's
// type.
Agreement compare_with_cpu(Backend& gpu, int cpu_threads,
                           const std::function<void(Backend&)>& work);

}  // namespace onmt
