// Streams the entries of a gettext catalogue.
//
// libgettextpo is not used, because it is under the GPL, holds seven times a file's size in memory,
// refuses a byte-order mark, and does not give an entry's line. The tests compare with gettext.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/text/line_reader.h"

namespace onmt {

// All is UTF-8, whatever charset the header names.
struct PoEntry {
  // False for what has comments alone: an obsolete entry (#~), or the end of the file.
  bool is_message = false;
  std::uint64_t line = 0;          // of the msgid
  std::vector<std::string> flags;  // "fuzzy", "c-format"
  std::optional<std::string> context;
  std::string id;
  std::optional<std::string> plural;
  std::vector<std::string> translations;  // the msgstr, or each msgstr[N]

  // The entry's lines as they were written, with their line ends. Joined, they give the file.
  std::string raw_comments;  // and blank lines
  std::string raw_ids;       // msgctxt, msgid and msgid_plural
  std::string raw_translations;

  bool is_header() const { return is_message && id.empty() && !context; }
  bool has_flag(std::string_view flag) const;
  // Of the header: the value of "Language" or "Plural-Forms", say. Empty if it is absent.
  std::string_view field(std::string_view name) const;
};

class PoReader {
 public:
  // Reads `stream` as LineReader does.
  explicit PoReader(ByteStream stream);

  // False at the end. Throws UserError, with the line, for bad syntax or an entry over 4 MiB.
  bool next(PoEntry& entry);

 private:
  // Moves the current line to `raw`, and reads the next.
  void advance(std::string& raw);
  void read_comments(PoEntry& entry);
  // If the current line starts with `keyword`, reads the strings that follow it.
  std::optional<std::string> read_strings(std::string_view keyword, std::string& raw);
  void unquote(std::string_view strings, std::string& text) const;
  [[noreturn]] void refuse(std::string_view problem) const;

  LineReader lines_;
  std::string_view line_;
  std::string_view trimmed_;
  bool ended_ = false;
  std::size_t entry_bytes_ = 0;
  std::string blank_lines_;  // passed while looking for more strings
};

}  // namespace onmt
