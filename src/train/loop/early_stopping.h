// Judges validation scores, and stops a run that no longer improves.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/train/options.h"
#include "train/loop/run_state.h"

namespace onmt {

// Judges validation scores by the run's criteria.
class EarlyStopping {
 public:
  explicit EarlyStopping(const RunOptions& options);

  // Whether `scores` beat `best` on the first criterion. Any finite score beats none.
  bool is_better(const Scores& scores, const Scores& best) const;

  // Counts one validation as OpenNMT-py does, and returns its log lines.
  std::vector<std::string> record(const Scores& scores, std::int64_t step,
                                  Patience& patience) const;
  bool exhausted(const Patience& patience) const;

 private:
  int limit_;
  Words criteria_;
};

}  // namespace onmt
