// Reads the lines of a large text file in any order.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/corpus/cache_folder.h"
#include "data/corpus/format_signs.h"
#include "data/corpus/random_access_file.h"
#include "onmt/data/corpora.h"
#include "onmt/text/line_reader.h"

namespace onmt {

// Which parts of a line are text: all of it, or two tab-separated columns.
struct LineLayout {
  bool is_tsv = false;
  std::vector<int> columns;  // as CorpusFiles::tsv_columns
  // The file is no lines at all. Its pairs are copied to lines of source, target and line number.
  std::optional<PairChoice> pairs;

  static LineLayout of(const CorpusFiles& files, const Sided<std::string>& languages);
  // False if the line lacks the columns. Without columns the line is both sides.
  bool split(std::string_view line, Sided<std::string_view>& sides) const;
};

struct TextSummary {
  TextSize size;
  std::uint64_t hash = 0;
};

// A text file whose lines can be read in any order, by any thread. The index takes one byte per
// line, and reading maps nothing, so the file may be far larger than memory.
class IndexedFile {
 public:
  // Checks every line, unless `cache` has an index of this very file. Its name there is
  // `role` and a stamp of the file, so nodes with copies of their own keep apart.
  IndexedFile(std::string path, LineLayout layout, CacheFolder& cache, const std::string& role);

  const std::string& path() const { return path_; }
  std::int64_t lines() const { return header_.lines; }
  const TextSummary& summary(Side side) const {
    return header_.summary[layout_.is_tsv ? side : Side::kSource];
  }
  // From 0, rising: those with no text in the line, or in one of its two columns.
  const std::vector<std::int64_t>& blank_lines() const { return blank_lines_; }
  const FormatSigns& signs() const { return header_.signs; }
  std::int64_t cache_bytes() const;

  // Fills these `sides` of the pairs from the lines that start at `first` (from 0). Throws RunError
  // if the text has changed.
  void read(std::int64_t first, std::span<RawPair> pairs, std::span<const Side> sides) const;
  // The number, from 1, of the original file's line that holds line `index`.
  std::int64_t line_number(std::int64_t index) const;
  bool holds_records() const { return layout_.pairs.has_value(); }
  // Asks the disk for that line without waiting, so that many requests are under way at once.
  void prefetch(std::int64_t index) const;

 private:
  // A saved index is this, the blocks, and the blank lines.
  struct Header {
    std::uint64_t stamp = 0;  // of the original file and the index format
    std::int64_t lines = 0;
    std::int64_t is_copy = 0;  // the offsets refer to an unpacked copy
    Sided<TextSummary> summary;
    FormatSigns signs;
  };

  // Eight lines.
  struct Block {
    std::uint64_t offset : 48;
    std::uint64_t checksum : 16;  // of its lines
  };

  void scan(LineReader& reader, CacheFolder& cache, const std::string& copy_name);
  void scan_records(CacheFolder& cache, const std::string& copy_name);
  void add_line(std::string_view line, std::uint64_t offset);
  void finish_scan(std::optional<CacheFile>& copy);
  // Calls visit(index - first, line), and checks the blocks that hold those lines.
  template <typename Visit>
  void visit_lines(std::int64_t first, std::int64_t count, const Visit& visit) const;
  void summarise(std::string_view line);
  bool load_index(const CacheFolder& cache, const std::string& entry);
  void save_index(CacheFolder& cache, const std::string& entry) const;
  [[noreturn]] void refuse_columns(std::string_view line) const;
  [[noreturn]] void fail_changed() const;

  std::string path_;
  LineLayout layout_;
  Header header_;
  std::vector<std::int64_t> blank_lines_;
  std::vector<Block> blocks_;  // and then one that starts at the end
  RandomAccessFile text_;
};

}  // namespace onmt
