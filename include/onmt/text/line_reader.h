// Streams the lines of a file or pipe as UTF-8.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "onmt/text/byte_stream.h"
#include "onmt/text/text_decoder.h"

namespace onmt {

inline constexpr std::size_t kMaxLineBytes = std::size_t{1} << 20;

// Follows "FILE: line N" where a line seems to be several.
inline constexpr std::string_view kCrLineEndsAdvice =
    "has carriage returns (CR) inside, and only LF ends a line; if CR ends this file's lines, "
    "convert it with `tr '\\r' '\\n'`";

// What to do with a line that is over kMaxLineBytes or is not UTF-8.
enum class BadLines {
  kRefuse,          // throw UserError naming the file and line
  kRepair,          // cut it or put U+FFFD in it, and say so in `flaw()`
  kMend = kRepair,  // its older name
  kRepairEncoding,  // as kRepair, but refuse a line that is too long
};

// Streams the lines of a file, a pipe or stdin as UTF-8. It unpacks what ByteStream does, and
// decodes UTF-16 and UTF-32 that have a byte-order mark. Only LF ends a line; a CR before it and
// the file's mark are dropped. kRepair also drops the marks that `cat` leaves at the start of a
// line. kRefuse keeps those, because in a vocabulary they may be part of a token.
class LineReader {
 public:
  // "-" is stdin. Throws UserError if `path` cannot be opened. Reads nothing yet.
  explicit LineReader(const std::string& path, BadLines bad_lines = BadLines::kRefuse);
  explicit LineReader(ByteStream stream, BadLines bad_lines = BadLines::kRefuse,
                      DeclaredEncoding declared = nullptr);
  ~LineReader();
  LineReader(LineReader&&) noexcept;
  LineReader& operator=(LineReader&&) noexcept;

  // False at the end. `line` is valid until the next call of `next` or `ready`. On a pipe it
  // returns as soon as one line has arrived.
  bool next(std::string_view& line);
  // Whether `next` would return without waiting for a writer, after at most `wait_ms`.
  bool ready(int wait_ms = 0);

  // Of the last line, from 1.
  std::uint64_t line_number() const;
  // Whether a CR was dropped from the end of the last line.
  bool ended_with_cr() const;
  // Why the last line was repaired, with its file and line; empty if it was sound. Under
  // either policy it also names, once, a line that seems to be several with CR as their line end.
  const std::string& flaw() const;
  // Where the last line starts in the decoded stream: in the file itself if `is_plain_file`.
  std::uint64_t line_offset() const;

  // The path, or "stdin".
  const std::string& name() const;
  // A regular file, which can be read a second time.
  bool is_regular_file() const;
  // A regular file that is UTF-8 and not compressed.
  bool is_plain_file();
  // The share of a regular file consumed so far, in [0, 1]; negative for a pipe.
  double progress() const;

 private:
  friend std::string read_text_file(const std::string& path, std::size_t max_bytes,
                                    BadLines bad_lines);

  struct State;
  std::unique_ptr<State> state_;
};

// A whole small file (config, vocabulary), decoded in the same way, with LF after every line.
// Throws UserError if the text is longer than `max_bytes`, without reading much further.
std::string read_text_file(const std::string& path, std::size_t max_bytes = std::size_t{1} << 28,
                           BadLines bad_lines = BadLines::kRefuse);

}  // namespace onmt
