// The place in the training data from which a run resumes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/loader/batching.h"

namespace onmt {

// A place in the training data, from which one window is enough to go on.
struct Cursor {
  // The window was cut by `recipe`, and its first `taken` batches were trained on.
  struct Cut {
    BatchRecipe recipe;
    std::int64_t taken = 0;
  };

  std::int64_t epoch = 0;        // from 0
  std::int64_t epoch_pairs = 0;  // CorpusMix::epoch_pairs, to notice a changed mix
  // The window's stretch of the epoch. Before a window is chosen, both are its start.
  std::int64_t begin = 0;
  std::int64_t end = 0;
  // Each cut batches the pairs that the one before left untrained. There are several if batch
  // options changed between jobs within this window.
  std::vector<Cut> cuts;

  // The place after this window.
  Cursor next_window() const;

  std::string text() const;
  // Throws UserError if `text` is no cursor.
  static Cursor parse(const std::string& text);
};

}  // namespace onmt
