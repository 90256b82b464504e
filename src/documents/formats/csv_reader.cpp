// Streams the rows of a CSV or TSV file.
#include "onmt/documents/csv_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "onmt/base/error.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::size_t kSampleLines = 1000;

std::string_view after_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(' '), text.size()));
}

// Moves the rest of a quoted field from `line` to `field`. False if it goes on in the next line.
bool take_quoted(std::string_view& line, std::string& field) {
  for (std::size_t quote = 0; (quote = line.find('"')) != std::string_view::npos;) {
    field += line.substr(0, quote);
    line.remove_prefix(quote + 1);
    if (!line.starts_with('"')) return true;
    field += '"';
    line.remove_prefix(1);
  }
  field.append(line) += '\n';
  return false;
}

}  // namespace

CsvReader::CsvReader(ByteStream stream, char usual) : lines_(std::move(stream)) {
  if (has_line(0) && ahead_[0].size() == 5 && ahead_[0].starts_with("sep=")) {
    delimiter_ = ahead_[0][4];
    ahead_[0].clear();
  } else {
    choose_delimiter(usual);
  }
  quoting_ = delimiter_ == '\t' ? Quoting::kUndecided : Quoting::kQuoted;
}

bool CsvReader::has_line(std::size_t index) {
  for (std::string_view line; index >= ahead_.size();) {
    if (!lines_.next(line)) return false;
    if (lines_.line_number() == 1 && !lines_.flaw().empty()) throw UserError(lines_.flaw());
    ahead_bytes_ += ahead_.emplace_back(without_byte_order_marks(line)).size();
  }
  return true;
}

bool CsvReader::has_sample_line(std::size_t index) {
  return index < kSampleLines && (index < ahead_.size() || ahead_bytes_ < kMaxLineBytes) &&
         has_line(index);
}

CsvReader::Row CsvReader::parse(std::size_t& index, std::vector<std::string>& fields) {
  const bool quoted = quoting_ != Quoting::kLiteral;
  Row row = Row::kSound;
  fields.clear();
  std::size_t bytes = 0;
  for (std::string_view line = ahead_[index++];; line.remove_prefix(1)) {
    std::string& field = fields.emplace_back();
    if (quoted && after_spaces(line).starts_with('"')) {
      for (line = after_spaces(line).substr(1); !take_quoted(line, field); line = ahead_[index++]) {
        bytes += ahead_[index - 1].size() + 1;
        if (bytes > kMaxLineBytes || !has_line(index)) return Row::kUnclosedQuote;
      }
      line = after_spaces(line);
      if (!line.empty() && line[0] != delimiter_) return Row::kTextAfterQuote;
    } else {
      field = line.substr(0, line.find(delimiter_));
      line.remove_prefix(field.size());
      if (quoted && field.find('"') != std::string::npos) row = Row::kStrayQuote;
    }
    if (line.empty()) return row;
  }
}

void CsvReader::choose_delimiter(char usual) {
  double most_even = 0;
  char best = usual;
  std::vector<std::string> fields;
  for (const char candidate : {usual, '\t', ',', ';', '|'}) {
    delimiter_ = candidate;
    for (const Quoting quoting : {Quoting::kQuoted, Quoting::kLiteral}) {
      if (quoting == Quoting::kLiteral && candidate != '\t') continue;
      quoting_ = quoting;
      std::map<std::size_t, double> rows_of_width;
      double rows = 0;
      for (std::size_t index = 0; has_sample_line(index); ++rows) {
        if (parse(index, fields) <= Row::kStrayQuote) ++rows_of_width[fields.size()];
      }
      for (const auto& [width, count] : rows_of_width) {
        if (width < 2 || count / rows <= most_even) continue;
        most_even = count / rows;
        best = candidate;
      }
    }
  }
  delimiter_ = best;
}

void CsvReader::choose_quoting() {
  std::vector<std::string> fields;
  bool sound = true;
  for (std::size_t index = 0; sound && (index == 0 || has_sample_line(index));) {
    sound = parse(index, fields) == Row::kSound;
  }
  quoting_ = sound ? Quoting::kQuoted : Quoting::kLiteral;
}

bool CsvReader::next(std::vector<std::string>& fields) {
  while (has_line(0)) {
    if (quoting_ == Quoting::kUndecided && ahead_[0].find('"') != std::string::npos) {
      choose_quoting();
    }
    row_line_ = lines_.line_number() - ahead_.size() + 1;
    std::size_t used = 0;
    const Row row = parse(used, fields);
    if (row > Row::kStrayQuote) {
      throw UserError(fmt::format(
          "{}: line {} starts a row with {}; a field that has quotes in it must be in quotes, with "
          "its own written twice (\"\")",
          name(), row_line_,
          row == Row::kUnclosedQuote
              ? "a quote that is not closed within 1 MiB"
              : fmt::format("text after a closing quote, in line {}", row_line_ + used - 1)));
    }
    for (; used > 0; --used, ahead_.pop_front()) ahead_bytes_ -= ahead_.front().size();
    if (!std::ranges::all_of(fields, is_blank)) return true;
  }
  return false;
}

}  // namespace onmt
