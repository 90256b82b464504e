// Reads the input of an inference job in blocks of lines.
#pragma once

#include <atomic>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "onmt/infer/jobs.h"
#include "onmt/text/line_reader.h"

namespace onmt {

// A block is `parts` times `lines_per_part` lines. It is cut into `parts` equal parts, unless those
// would have fewer than `fewest_lines`.
struct BlockShape {
  int parts = 1;
  int lines_per_part = 1;
  int fewest_lines = 1;
};

// Consecutive input lines that one engine works on. Its results depend on nothing outside it.
struct Part {
  std::uint64_t first_line = 0;  // in the whole input, from 1
  std::vector<std::string> sources;
  std::vector<std::string> targets;  // empty without -tgt
  int place = 0;                     // in its block
  bool alone = false;                // in its block
  std::size_t already_written = 0;   // lines at its start that an earlier job finished
  double progress = -1;              // the share of the job that ends with it; negative if unknown
};

// Gives a job its input, a block at a time.
class BlockSource {
 public:
  virtual ~BlockSource() = default;

  // Empty at the end, or once `stop` is set.
  virtual std::vector<Part> next(const BlockShape& shape, const std::atomic<bool>& stop) = 0;
  // "FILE, line N", for messages.
  virtual std::string where(Side side, std::uint64_t line) const = 0;
};

// The parts of `block`, whose progress is that at its end.
std::vector<Part> cut_block(Part block, const BlockShape& shape, double progress_before);

// Reads -src and -tgt, or one shard of them, in blocks. Files are always cut at the same lines; a
// pipe's block also ends when the writer pauses, so that each line is answered at once.
class LineBlocks final : public BlockSource {
 public:
  // Throws UserError for unreadable files, a bad -shard, and files of unequal length.
  explicit LineBlocks(const JobOptions& job, BadLines bad_sources = BadLines::kRepair);

  std::vector<Part> next(const BlockShape& shape, const std::atomic<bool>& stop) override;
  std::string where(Side side, std::uint64_t line) const override;

 private:
  static constexpr auto kEndless = std::numeric_limits<std::uint64_t>::max();

  bool is_ready(int wait_ms);
  bool read_line(Part& block);
  double progress() const;

  LineReader source_;
  std::optional<LineReader> target_;
  Sided<std::string> names_;
  std::string pair_file_;
  std::uint64_t lines_read_ = 0;
  std::uint64_t begin_ = 0;
  std::uint64_t end_ = kEndless;
};

}  // namespace onmt
