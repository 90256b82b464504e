// What a job says as it runs: its progress, and the warnings and failures of its lines.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "infer/jobs/line_blocks.h"
#include "onmt/base/progress_line.h"

namespace onmt {

// What a worker found in one part. Lines are numbered in the whole input.
struct PartNotes {
  struct Note {
    Side side;
    std::uint64_t line;
    std::string text;
    int doubt_kind = -1;  // a Doubt::Kind, if it is a doubt
  };

  void warn(Side side, std::uint64_t line, std::string text);
  void doubt(Side side, std::uint64_t line, const std::vector<Doubt>& doubts);
  // The part's results end before the first line that fails.
  void fail(std::uint64_t line, std::string text);

  std::vector<Note> warnings;
  std::optional<Note> failure;
};

class JobLog {
 public:
  explicit JobLog(const BlockSource& blocks) : blocks_(blocks) {}

  // Logs the warnings, and the first doubt of each kind, and calls `write`. Then throws RunError if
  // a line failed.
  void report(const PartNotes& notes, const std::function<void()>& write);
  // Says how many more lines had each kind of doubt.
  void finish() const;

 private:
  struct Doubted {
    std::uint64_t first_line = 0;
    std::uint64_t lines = 0;
  };

  const BlockSource& blocks_;
  std::map<std::pair<Side, int>, Doubted> doubted_;
};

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
  // A continued job does not start at 0, so the speed is measured from the first report.
  double first_share_ = -1;
  std::uint64_t first_lines_ = 0;
};

}  // namespace onmt
