// Reads the lines of a large text file in any order.
#include "data/corpus/indexed_file.h"

#include <fmt/format.h>
#include <sys/stat.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/random.h"
#include "onmt/base/stopwatch.h"
#include "onmt/base/strings.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/scripts.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::int64_t kLinesPerBlock = 8;
constexpr int kIndexFormat = 2;
// Smaller plain files are indexed again by every job, in a fraction of a second.
constexpr std::int64_t kBytesWorthAnIndex = std::int64_t{32} << 20;

// Any write or replacement of the file changes it.
std::uint64_t file_stamp(const struct stat& status, const LineLayout& layout) {
  std::string choice;
  if (const std::optional<PairChoice>& pairs = layout.pairs) {
    choice = fmt::format(" {} {}\n{}\n{}", static_cast<int>(pairs->format), pairs->languages.source,
                         pairs->languages.target, fmt::join(pairs->columns, ","));
  }
  return stable_hash(fmt::format("{} {} {} {}.{} {}.{} {} {}{}", kIndexFormat, status.st_ino,
                                 status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                 status.st_ctim.tv_sec, status.st_ctim.tv_nsec, layout.is_tsv,
                                 fmt::join(layout.columns, ","), choice));
}

// Returns whether `text` is blank. Its byte-order marks count in the hash, which checkpoints store.
bool add_to_summary(TextSummary& summary, std::string_view text) {
  summary.hash = stable_hash(text, summary.hash);
  text = without_byte_order_marks(text);
  summary.size.add(text);
  return is_blank(text);
}

// `cat` and `paste` leave the mark of each file that they join.
Sided<std::string_view> without_marks(const Sided<std::string_view>& sides) {
  return {without_byte_order_marks(sides.source), without_byte_order_marks(sides.target)};
}

std::uint16_t add_to_checksum(std::uint64_t checksum, std::string_view line) {
  return static_cast<std::uint16_t>(checksum * 31 + XXH3_64bits(line.data(), line.size()));
}

template <typename Item>
std::string_view bytes_of(const std::vector<Item>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)};
}

template <typename Item>
std::vector<Item> items_of(std::string_view bytes) {
  std::vector<Item> items(bytes.size() / sizeof(Item));
  bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(Item));
  return items;
}

}  // namespace

void TextSize::add(std::string_view line) {
  bytes += std::ssize(line);
  longest_line_bytes = std::max(longest_line_bytes, std::ssize(line));
  if (!is_blank(line)) words += estimate_words(line);
}

LineLayout LineLayout::of(const CorpusFiles& files, const Sided<std::string>& languages) {
  if (!files.format) return {files.is_tsv, files.tsv_columns};
  const PairFormat format =
      *files.format == PairFormat::kAuto ? pair_format_of(files.path.source) : *files.format;
  return {true, {1, 2}, PairChoice{format, languages, files.tsv_columns}};
}

bool LineLayout::split(std::string_view line, Sided<std::string_view>& sides) const {
  sides = {line, line};
  if (!is_tsv || is_blank(without_byte_order_marks(line))) return true;
  const Sided<int> wanted = columns.empty() ? Sided<int>{1, 2} : Sided<int>{columns[0], columns[1]};
  const int last = std::max(wanted.source, wanted.target);
  if (1 + std::ranges::count(line, '\t') < last) return false;
  for (int column = 1; column <= last; ++column) {
    const std::string_view text = pop_until(line, '\t');
    if (column == wanted.source) sides.source = text;
    if (column == wanted.target) sides.target = text;
  }
  // Spreadsheets save empty columns after the last one that is used.
  return !columns.empty() || is_blank(line);
}

IndexedFile::IndexedFile(std::string path, LineLayout layout, CacheFolder& cache,
                         const std::string& role)
    : path_(std::move(path)), layout_(std::move(layout)) {
  struct stat status {};
  const bool is_named_file =
      path_ != "-" && stat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode);
  std::optional<LineReader> reader;
  if (!holds_records()) reader.emplace(path_);
  const bool is_plain = is_named_file && reader && reader->is_plain_file();
  const auto scan_to = [&](const std::string& copy_name) {
    reader ? scan(*reader, cache, copy_name) : scan_records(cache, copy_name);
  };
  header_.is_copy = is_plain ? 0 : 1;
  header_.stamp = file_stamp(status, layout_);
  if (is_plain) text_ = {Descriptor::for_reading(path_), path_};

  const bool is_big = status.st_size >= kBytesWorthAnIndex;
  if (!cache.persists() || !is_named_file || (is_plain && !is_big)) {
    scan_to("");
    return;
  }
  const std::string entry = fmt::format("{}-{:016x}", role, header_.stamp);
  const Descriptor lock = cache.lock(entry);
  if (load_index(cache, entry)) return;
  if (is_big) log::info(fmt::format("{} {}", is_plain ? "Indexing" : "Unpacking", path_));
  const Stopwatch watch;
  scan_to(entry + ".txt");
  save_index(cache, entry);
  if (is_big) {
    log::info(fmt::format("Indexed {} lines of {} in {:.2f} s", lines(), path_, watch.seconds()));
  }
}

void IndexedFile::scan(LineReader& reader, CacheFolder& cache, const std::string& copy_name) {
  std::optional<CacheFile> copy;
  if (header_.is_copy != 0) copy.emplace(cache, copy_name);
  for (std::string_view line; reader.next(line);) {
    if (!reader.flaw().empty()) header_.signs.add_cr_line_ends(header_.lines + 1);
    add_line(line, copy ? copy->size() : reader.line_offset());
    if (!copy) continue;
    copy->write(line);
    copy->write(line.ends_with('\r') ? "\r\n" : "\n");  // reading drops one CR
  }
  finish_scan(copy);
}

void IndexedFile::scan_records(CacheFolder& cache, const std::string& copy_name) {
  std::optional<CacheFile> copy(std::in_place, cache, copy_name);
  std::string line;
  const PairFileSummary summary =
      read_pair_file(ByteStream(path_), *layout_.pairs, [&](const FilePair& pair) {
        line.assign(pair.text.source).append("\t").append(pair.text.target).append("\t") +=
            std::to_string(pair.line);
        add_line(line, copy->size());
        copy->write(line += '\n');
      });
  finish_scan(copy);
  summary.log(path_);
}

void IndexedFile::add_line(std::string_view line, std::uint64_t offset) {
  if (header_.lines++ % kLinesPerBlock == 0) blocks_.emplace_back().offset = offset;
  blocks_.back().checksum = add_to_checksum(blocks_.back().checksum, line);
  summarise(line);
}

void IndexedFile::finish_scan(std::optional<CacheFile>& copy) {
  if (copy) text_ = {copy->finish(), copy->path()};
  blocks_.emplace_back().offset = text_.size();
  blocks_.shrink_to_fit();
}

void IndexedFile::summarise(std::string_view line) {
  Sided<std::string_view> sides;
  if (!layout_.split(line, sides)) refuse_columns(line);
  if (!holds_records())
    header_.signs.add(header_.lines, line, without_marks(sides), layout_.is_tsv);
  const bool blank_source = add_to_summary(header_.summary.source, sides.source);
  const bool blank_target = layout_.is_tsv && add_to_summary(header_.summary.target, sides.target);
  if (blank_source || blank_target) blank_lines_.push_back(header_.lines - 1);
}

void IndexedFile::refuse_columns(std::string_view line) const {
  const std::ptrdiff_t tabs = std::ranges::count(line, '\t');
  std::string cure =
      layout_.columns.empty()
          ? "expected source<TAB>target (with more columns, choose two with -tsv_columns)"
          : "-tsv_columns asks for more";
  if (signs().has_cr_line_ends()) {
    cure = fmt::format("it {}", kCrLineEndsAdvice);
  } else if (line.starts_with('"') || line.find("\t\"") != line.npos) {
    cure +=
        ". Quotation marks are text here, so a field cannot hold a tab or a line break; "
        "-train_file reads quoted fields";
  }
  if (tabs == 0 && header_.lines == 1)
    cure += ". Is this a title, or a file of another format? -train_file reads those";
  throw UserError(fmt::format("{} line {} has {} tab-separated column{}; {}", path_, header_.lines,
                              tabs + 1, tabs == 0 ? "" : "s", cure));
}

bool IndexedFile::load_index(const CacheFolder& cache, const std::string& entry) {
  const std::string index = cache.load(entry);
  std::string_view bytes = index;
  Header saved;
  if (bytes.size() < sizeof saved) return false;
  std::memcpy(&saved, bytes.data(), sizeof saved);
  if (saved.stamp != header_.stamp) return false;

  bytes.remove_prefix(sizeof saved);
  const std::size_t blocks = 1 + (saved.lines + kLinesPerBlock - 1) / kLinesPerBlock;
  if (blocks == 0 || blocks > bytes.size() / sizeof(Block)) return false;
  std::vector<Block> loaded = items_of<Block>(bytes.substr(0, blocks * sizeof(Block)));
  const std::string copy = cache.path_of(entry + ".txt");
  if (saved.is_copy != 0) text_ = {Descriptor::for_reading(copy), copy};
  if (text_.size() != static_cast<std::int64_t>(loaded.back().offset)) return false;
  header_ = saved;
  blocks_ = std::move(loaded);
  blank_lines_ = items_of<std::int64_t>(bytes.substr(blocks * sizeof(Block)));
  return true;
}

void IndexedFile::save_index(CacheFolder& cache, const std::string& entry) const {
  std::string bytes(reinterpret_cast<const char*>(&header_), sizeof header_);
  cache.save(entry, bytes.append(bytes_of(blocks_)).append(bytes_of(blank_lines_)));
}

std::int64_t IndexedFile::cache_bytes() const {
  const std::int64_t text_bytes = text_.size();
  const std::int64_t index_bytes = std::ssize(bytes_of(blocks_));
  if (header_.is_copy != 0) return text_bytes + index_bytes;
  return text_bytes >= kBytesWorthAnIndex ? index_bytes : 0;
}

void IndexedFile::fail_changed() const {
  if (header_.is_copy != 0) {
    throw RunError(fmt::format(
        "the cache's copy of {} changed while it was being read; delete the run's _cache folder",
        path_));
  }
  throw RunError(
      fmt::format("{} changed while it was being read; restore it or start a new run", path_));
}

void IndexedFile::prefetch(std::int64_t index) const {
  if (text_.size() < kBytesWorthAnIndex) return;  // it was read whole when it was opened
  const Block* block = &blocks_[index / kLinesPerBlock];
  text_.prefetch(block->offset, block[1].offset - block->offset);
}

template <typename Visit>
void IndexedFile::visit_lines(std::int64_t first, std::int64_t count, const Visit& visit) const {
  const Block* begin = &blocks_[first / kLinesPerBlock];
  const Block* end = &blocks_[(first + count - 1) / kLinesPerBlock + 1];
  std::string buffer(end->offset - begin->offset, '\0');
  if (!text_.read(begin->offset, buffer)) fail_changed();
  for (const Block* block = begin; block != end; ++block) {
    std::string_view rest = std::string_view(buffer).substr(block->offset - begin->offset,
                                                            block[1].offset - block->offset);
    std::uint16_t checksum = 0;
    for (std::int64_t index = (block - blocks_.data()) * kLinesPerBlock; !rest.empty(); ++index) {
      std::string_view line = pop_until(rest, '\n');
      if (line.ends_with('\r')) line.remove_suffix(1);
      checksum = add_to_checksum(checksum, line);
      if (index >= first && index < first + count) visit(index - first, line);
    }
    if (checksum != block->checksum) fail_changed();
  }
}

void IndexedFile::read(std::int64_t first, std::span<RawPair> pairs,
                       std::span<const Side> sides) const {
  visit_lines(first, std::ssize(pairs), [&](std::int64_t place, std::string_view line) {
    Sided<std::string_view> text;
    if (!layout_.split(line, text)) fail_changed();
    for (const Side side : sides) pairs[place][side] = without_byte_order_marks(text[side]);
  });
}

std::int64_t IndexedFile::line_number(std::int64_t index) const {
  std::int64_t number = index + 1;
  if (!holds_records()) return number;
  visit_lines(index, 1, [&](std::int64_t /*place*/, std::string_view line) {
    std::from_chars(line.begin() + line.rfind('\t') + 1, line.end(), number);
  });
  return number;
}

}  // namespace onmt
