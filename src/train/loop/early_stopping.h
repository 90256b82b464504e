// Judges validation scores, and stops a run that no longer improves.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/train/options.h"
#include "train/loop/run_state.h"

namespace onmt {

// The indices, among the sets called `names`, of those that -early_stopping_sets chooses. Throws
// UserError for an unknown name.
std::vector<std::size_t> deciding_sets(const RunOptions& options, const Words& names);

// Each set counts equally, however large it is. Perplexities get their geometric mean.
Scores mean_scores(const std::vector<Scores>& sets);

// A score that is missing or not finite is infinitely bad.
double score_or_worst(const Scores& scores, const std::string& criterion);

// Judges validation scores by the run's criteria.
class EarlyStopping {
 public:
  explicit EarlyStopping(const RunOptions& options);

  const std::string& first_criterion() const { return criteria_.front(); }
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
