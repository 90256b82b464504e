// What a job says about its lines: warnings, doubts about the input, and a failure.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "infer/jobs/line_blocks.h"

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

}  // namespace onmt
