// Streams the sentence pairs of a translation memory, a catalogue or a table.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/text/byte_stream.h"
#include "onmt/text/text_options.h"

namespace onmt {

enum class PairFormat { kAuto, kTmx, kXliff, kPo, kCsv, kTsv, kJsonLines };

// As options spell them, in the order of PairFormat.
Words pair_format_names();

// By the extension, which may be followed by that of a compression. kAuto if it is another.
PairFormat pair_format_of(std::string_view path);

// Which text of a file is wanted.
struct PairChoice {
  PairFormat format = PairFormat::kAuto;
  // Codes, or a column's title or a key. Either may be empty where the file leaves no doubt.
  Sided<std::string> languages;
  std::vector<int> columns;  // of a table, counted from 1; they replace the languages
  // Without a header, columns after the second are notes if tabs divide them, as in OmegaT.
  bool is_glossary = false;
};

struct FilePair {
  // Neither is blank. Inline codes are left out, and a line break or tab has become a space.
  Sided<std::string> text;
  std::uint64_t line = 0;  // where its unit, entry or row starts
};

struct PairFileSummary {
  std::int64_t pairs = 0;
  // Left out:
  std::int64_t incomplete = 0;  // without text in one of the two languages
  std::int64_t unfinished = 0;  // fuzzy, or marked as needing translation
  std::int64_t locked = 0;      // translate="no"
  std::int64_t above_header = 0;
  Sided<Words> taken;  // the file's own names for what was read

  // "12 pairs, from en-US to de; left out: 3 without both sides"
  std::string text() const;
  // Logs that, as a warning if a side mixes variants of its language.
  void log(const std::string& path) const;
};

// Throws UserError for a broken file, with its line; for a side over 1 MiB; and for a file without
// such pairs or an unclear choice, with the languages that it holds.
PairFileSummary read_pair_file(ByteStream stream, const PairChoice& choice,
                               const std::function<void(const FilePair&)>& visit);

// Whether both are titles of columns, such as "source" and "target", or "en" and "German".
bool looks_like_header(const Sided<std::string>& row);

// Makes a space of each tab and each line break, by any common tool's idea of one.
void make_one_line(std::string& text);

}  // namespace onmt
