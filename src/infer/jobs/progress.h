// Shows how far an inference job is.
#pragma once

#include <cstdint>
#include <string>

#include "onmt/base/progress_line.h"

namespace onmt {

// How far a job is: a bar when stderr is a terminal, and otherwise a log line now and then.
class Progress {
 public:
  explicit Progress(bool bar_allowed) : bar_(bar_allowed) {}

  // `lines` more are done, which makes `share` of the job; negative if that is unknown.
  void advance(std::uint64_t lines, double share);
  // Clears the bar until the next `advance`.
  void hide() const { bar_.hide(); }

 private:
  std::string describe(double share) const;

  ProgressLine bar_;
  std::uint64_t lines_ = 0;
  Stopwatch since_start_, since_logged_;
  // A continued job does not start at 0, so the pace is measured from the first report.
  double first_share_ = -1;
  std::uint64_t first_lines_ = 0;
};

}  // namespace onmt
