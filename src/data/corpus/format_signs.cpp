// Notices corpus files that are not the plain sentences they are read as.
#include "data/corpus/format_signs.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::int64_t kLinesToInspect = 10'000;

bool starts_with_any(std::string_view line, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return line.starts_with(start); });
}

// A record of JSON Lines, or a line of an indented document.
bool is_json_line(std::string_view line) {
  if (line.find_first_not_of("[]{}, ") == line.npos) return true;
  if (starts_with_any(line, {"{\"", "{ \"", "[\"", "[{", "[ {"})) return true;
  return line.starts_with('"') && (line.ends_with("\",") || line.find("\": ") != line.npos);
}

// As CSV quotes a field: in quotation marks, with those inside doubled.
bool is_quoted_field(std::string_view field) {
  if (field.size() < 2 || !field.starts_with('"') || !field.ends_with('"')) return false;
  field = field.substr(1, field.size() - 2);
  for (std::size_t at = field.find('"'); at != field.npos; at = field.find('"', at + 2)) {
    if (field.substr(at, 2) != "\"\"") return false;
  }
  return true;
}

}  // namespace

void FormatSigns::add(std::int64_t number, std::string_view line,
                      const Sided<std::string_view>& sides, bool is_tsv) {
  const auto has_mark = [](std::string_view text) {
    return text.find(kUtf8ByteOrderMark) != text.npos;
  };
  if (inner_mark_line_ == 0 && (has_mark(sides.source) || (is_tsv && has_mark(sides.target)))) {
    inner_mark_line_ = number;
  }
  if (number > kLinesToInspect || (line = trim(line)).empty()) return;
  ++filled_lines_;
  if (is_json_line(line)) ++json_lines_;
  if (starts_with_any(line, {"msgid \"", "msgstr \""})) ++catalogue_lines_;
  if (xml_line_ == 0 && filled_lines_ == 1 &&
      starts_with_any(line, {"<?xml", "<!DOCTYPE", "<tmx", "<xliff", "<srcset", "<refset"})) {
    xml_line_ = number;
  }
  if (is_tsv) {
    for (const Side side : kSides) add_field(number, trim(sides[side]));
  } else {
    if (line.find('\t') != line.npos) ++tab_lines_;
    if (is_quoted_field(line)) ++csv_lines_;
  }
}

void FormatSigns::add_field(std::int64_t number, std::string_view field) {
  if (field.find('"') == field.npos) return;
  if (!is_quoted_field(field)) {
    ++bare_quote_fields_;
  } else if (quoted_line_ == 0) {
    quoted_line_ = number;
  }
}

Words FormatSigns::warnings(const std::string& path) const {
  Words found;
  const auto most = [&](std::int64_t lines) { return 2 * lines > filled_lines_; };
  const char* format = most(json_lines_)            ? "JSON"
                       : xml_line_ > 0              ? "XML"
                       : most(3 * catalogue_lines_) ? "a PO catalogue"
                                                    : nullptr;
  if (format != nullptr) {
    found.push_back(
        fmt::format("{} looks like {}, but is read as plain text, syntax and all; give it as "
                    "-train_file or -valid_file",
                    path, format));
  } else if (most(tab_lines_)) {
    found.push_back(fmt::format(
        "most lines of {} hold a tab, and all their columns are read as one sentence; give a table "
        "as -train_tsv or -valid_tsv",
        path));
  } else if (most(csv_lines_) || (quoted_line_ > 0 && bare_quote_fields_ == 0)) {
    found.push_back(fmt::format(
        "{} has fields in quotation marks, as spreadsheets save them{}. The marks are read as "
        "text; -train_file and -valid_file read quoted tables",
        path, quoted_line_ > 0 ? fmt::format(" (line {} is the first)", quoted_line_) : ""));
  }
  if (cr_line_ > 0) {
    found.push_back(fmt::format("{}: line {} {}", path, cr_line_, kCrLineEndsAdvice));
  }
  if (inner_mark_line_ > 0) {
    found.push_back(fmt::format(
        "{}: line {} has a byte-order mark (U+FEFF) inside, which is read as text; if files were "
        "joined here, the first lacked its last line end",
        path, inner_mark_line_));
  }
  return found;
}

}  // namespace onmt
