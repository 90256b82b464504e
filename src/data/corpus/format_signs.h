// Notices corpus files that are not the plain sentences they are read as.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "onmt/data/corpora.h"

namespace onmt {

// What the lines of one file show. It is saved in the file's index, so it holds only numbers.
class FormatSigns {
 public:
  // `number` counts from 1. `sides` are the line's two columns if `is_tsv`.
  void add(std::int64_t number, std::string_view line, const Sided<std::string_view>& sides,
           bool is_tsv);
  void add_cr_line_ends(std::int64_t number) { cr_line_ = number; }

  // Each names the file, the cause and the cure.
  Words warnings(const std::string& path) const;
  bool has_cr_line_ends() const { return cr_line_ > 0; }

 private:
  void add_field(std::int64_t number, std::string_view field);

  // Among the first lines.
  std::int64_t filled_lines_ = 0;
  std::int64_t json_lines_ = 0;
  std::int64_t catalogue_lines_ = 0;  // of a gettext PO file
  std::int64_t csv_lines_ = 0;
  std::int64_t tab_lines_ = 0;
  std::int64_t bare_quote_fields_ = 0;  // with quotation marks that no spreadsheet would write
  // The first line with this sign, or 0.
  std::int64_t xml_line_ = 0;
  std::int64_t quoted_line_ = 0;
  std::int64_t cr_line_ = 0;
  std::int64_t inner_mark_line_ = 0;
};

}  // namespace onmt
