// Streams the rows of a CSV or TSV file.
//
// libcsv is not used, because in its strict mode it refuses `a 5" nail`, and in the other a field
// like `"Hi" he said` silently takes in the rows that follow.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "onmt/text/line_reader.h"

namespace onmt {

// Quoting is that of RFC 4180. A quote inside an unquoted field is text, and spaces may surround a
// quoted one. Many files with tabs have no quoting at all: their quotes are text, unless the rows
// from the first quote on are all quoted properly.
class CsvReader {
 public:
  // Reads `stream` as LineReader does. The delimiter is the one that Excel's "sep=" line names, or
  // else the comma, semicolon, tab or | that divides the first rows most evenly. `usual` wins a
  // tie.
  explicit CsvReader(ByteStream stream, char usual = ',');

  // Skips rows that hold nothing. False at the end. Throws UserError, with the line, for broken
  // quoting or a row over 1 MiB.
  bool next(std::vector<std::string>& fields);

  // Where the last row starts.
  std::uint64_t line() const { return row_line_; }
  char delimiter() const { return delimiter_; }
  const std::string& name() const { return lines_.name(); }

 private:
  enum class Row { kSound, kStrayQuote, kTextAfterQuote, kUnclosedQuote };
  enum class Quoting { kUndecided, kQuoted, kLiteral };

  // Whether `ahead_[index]` exists, after reading as far as that.
  bool has_line(std::size_t index);
  // The same, but false beyond the stretch that is used to tell the dialect.
  bool has_sample_line(std::size_t index);
  // Parses the row that starts at `ahead_[index]`, and moves `index` past it.
  Row parse(std::size_t& index, std::vector<std::string>& fields);
  void choose_delimiter(char usual);
  void choose_quoting();

  LineReader lines_;
  std::deque<std::string> ahead_;  // lines that are read and not yet given
  std::size_t ahead_bytes_ = 0;
  std::uint64_t row_line_ = 0;
  char delimiter_ = ',';
  Quoting quoting_ = Quoting::kQuoted;
};

}  // namespace onmt
