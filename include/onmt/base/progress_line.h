// The live line that shows a job's progress on a terminal.
#pragma once

#include <string_view>

#include "onmt/base/stopwatch.h"

namespace onmt {

// One line below the log that is rewritten in place. It exists only when stderr is a terminal, and
// the log erases it before writing.
class ProgressLine {
 public:
  explicit ProgressLine(bool allowed = true);
  ~ProgressLine() { hide(); }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  bool on_terminal() const { return on_terminal_; }
  // Whether `show` is worth calling: the line has been erased, or is no longer fresh.
  bool due() const;
  // `text` is ASCII, and is cut to the terminal's width.
  void show(std::string_view text);
  void hide() const;

 private:
  bool on_terminal_;
  Stopwatch since_shown_;
};

}  // namespace onmt
