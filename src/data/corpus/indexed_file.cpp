// Reads the lines of a large text file in any order.
#include "data/corpus/indexed_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>
#include <span>
#include <system_error>

#include "onmt/base/error.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/random.h"
#include "onmt/base/stopwatch.h"
#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

constexpr std::int64_t kLinesPerOffset = 8;
constexpr int kIndexFormat = 1;
// Smaller plain files are indexed again by every job, in a fraction of a second.
constexpr std::int64_t kBytesWorthAnIndex = std::int64_t{32} << 20;

// Any write or replacement of the file changes it.
std::uint64_t file_stamp(const struct stat& status, const LineLayout& layout) {
  return stable_hash(fmt::format("{} {} {} {}.{} {}.{} {} {}", kIndexFormat, status.st_ino,
                                 status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                 status.st_ctim.tv_sec, status.st_ctim.tv_nsec, layout.is_tsv,
                                 fmt::join(layout.columns, ",")));
}

// Returns whether `text` is blank.
bool add_to_summary(TextSummary& summary, std::string_view text) {
  summary.hash = stable_hash(text, summary.hash);
  summary.size.bytes += std::ssize(text);
  summary.size.longest_line_bytes = std::max(summary.size.longest_line_bytes, std::ssize(text));
  if (is_blank(text)) return true;
  summary.size.words += 1 + std::ranges::count(text, ' ');
  return false;
}

std::string_view bytes_of(std::span<const std::int64_t> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

// Removes and returns the text before the first `separator`, or all of it.
std::string_view pop_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace

bool LineLayout::split(std::string_view line, Sided<std::string_view>& sides) const {
  sides = {line, line};
  if (!is_tsv || is_blank(line)) return true;
  const std::ptrdiff_t present = 1 + std::ranges::count(line, '\t');
  const Sided<int> wanted = columns.empty() ? Sided<int>{1, 2} : Sided<int>{columns[0], columns[1]};
  const int last = std::max(wanted.source, wanted.target);
  if (columns.empty() ? present != 2 : present < last) return false;
  for (int column = 1; column <= last; ++column) {
    const std::string_view text = pop_until(line, '\t');
    if (column == wanted.source) sides.source = text;
    if (column == wanted.target) sides.target = text;
  }
  return true;
}

IndexedFile::IndexedFile(std::string path, LineLayout layout, CacheFolder& cache,
                         const std::string& entry)
    : path_(std::move(path)), layout_(std::move(layout)) {
  LineReader reader(path_);
  struct stat status {};
  const bool is_named_file = reader.is_regular_file() && stat(path_.c_str(), &status) == 0;
  const bool is_plain = is_named_file && reader.is_plain_file();
  header_.is_copy = is_plain ? 0 : 1;
  header_.stamp = file_stamp(status, layout_);
  if (is_plain) text_ = Descriptor::for_reading(path_);

  const bool is_big = status.st_size >= kBytesWorthAnIndex;
  if (!cache.persists() || !is_named_file || (is_plain && !is_big)) {
    scan(reader, cache, "");
    return;
  }
  const Descriptor lock = cache.lock(entry);
  if (load_index(cache, entry)) return;
  if (is_big) log::info(fmt::format("{} {}", is_plain ? "Indexing" : "Unpacking", path_));
  const Stopwatch watch;
  scan(reader, cache, entry + ".txt");
  save_index(cache, entry);
  if (is_big) {
    log::info(fmt::format("Indexed {} lines of {} in {:.2f} s", lines(), path_, watch.seconds()));
  }
}

void IndexedFile::scan(LineReader& reader, CacheFolder& cache, const std::string& copy_name) {
  std::optional<CacheFile> copy;
  if (header_.is_copy != 0) copy.emplace(cache, copy_name);
  for (std::string_view line; reader.next(line);) {
    if (header_.lines++ % kLinesPerOffset == 0) {
      offsets_.push_back(copy ? copy->size() : static_cast<std::int64_t>(reader.line_offset()));
    }
    summarise(line);
    if (!copy) continue;
    copy->write(line);
    copy->write(line.ends_with('\r') ? "\r\n" : "\n");  // reading drops one CR
  }
  if (copy) text_ = copy->finish();
  offsets_.push_back(text_.file_size());
  offsets_.shrink_to_fit();
}

void IndexedFile::summarise(std::string_view line) {
  Sided<std::string_view> sides;
  if (!layout_.split(line, sides)) {
    const std::ptrdiff_t tabs = std::ranges::count(line, '\t');
    throw UserError(fmt::format(
        "{} line {} has {} tab-separated column{}; {}", path_, header_.lines, tabs + 1,
        tabs == 0 ? "" : "s",
        layout_.columns.empty()
            ? "expected source<TAB>target (with more columns, choose two with -tsv_columns)"
            : "-tsv_columns asks for more"));
  }
  const bool blank_source = add_to_summary(header_.summary.source, sides.source);
  const bool blank_target = layout_.is_tsv && add_to_summary(header_.summary.target, sides.target);
  if (blank_source || blank_target) blank_lines_.push_back(header_.lines - 1);
}

bool IndexedFile::load_index(const CacheFolder& cache, const std::string& entry) {
  const std::string path = cache.path_of(entry + ".index");
  if (access(path.c_str(), R_OK) != 0) return false;
  const MappedFile file(path);
  std::string_view bytes = file.bytes();
  Header saved;
  std::uint64_t hash = 0;
  if (bytes.size() < sizeof saved + 2 * sizeof hash) return false;
  std::memcpy(&saved, bytes.data(), sizeof saved);
  std::memcpy(&hash, bytes.data() + bytes.size() - sizeof hash, sizeof hash);
  bytes.remove_suffix(sizeof hash);
  if (saved.stamp != header_.stamp || stable_hash(bytes) != hash) return false;

  std::vector<std::int64_t> numbers((bytes.size() - sizeof saved) / sizeof(std::int64_t));
  const std::int64_t offsets = 1 + (saved.lines + kLinesPerOffset - 1) / kLinesPerOffset;
  if (offsets < 1 || offsets > std::ssize(numbers)) return false;
  std::memcpy(numbers.data(), bytes.data() + sizeof saved, bytes_of(numbers).size());
  if (saved.is_copy != 0) text_ = Descriptor::for_reading(cache.path_of(entry + ".txt"));
  if (text_.file_size() != numbers[offsets - 1]) return false;
  header_ = saved;
  blank_lines_.assign(numbers.begin() + offsets, numbers.end());
  numbers.resize(offsets);
  offsets_ = std::move(numbers);
  return true;
}

void IndexedFile::save_index(CacheFolder& cache, const std::string& entry) const {
  std::string bytes(reinterpret_cast<const char*>(&header_), sizeof header_);
  bytes.append(bytes_of(offsets_)).append(bytes_of(blank_lines_));
  const std::uint64_t hash = stable_hash(bytes);
  CacheFile file(cache, entry + ".index");
  file.write(bytes);
  file.write({reinterpret_cast<const char*>(&hash), sizeof hash});
  file.finish();
}

std::int64_t IndexedFile::cache_bytes() const {
  const std::int64_t text_bytes = offsets_.back();
  const std::int64_t index_bytes = std::ssize(bytes_of(offsets_));
  if (header_.is_copy != 0) return text_bytes + index_bytes;
  return text_bytes >= kBytesWorthAnIndex ? index_bytes : 0;
}

void IndexedFile::fail_changed() const {
  throw RunError(
      fmt::format("{} changed while it was being read; restore it or start a new run", path_));
}

void IndexedFile::prefetch(std::int64_t index) const {
  if (offsets_.back() < kBytesWorthAnIndex) return;  // it was read whole when it was opened
  const std::int64_t block = index / kLinesPerOffset;
  posix_fadvise(text_.get(), offsets_[block], offsets_[block + 1] - offsets_[block],
                POSIX_FADV_WILLNEED);
}

Sided<std::string_view> IndexedFile::read(std::int64_t index, std::string& buffer) const {
  const std::int64_t block = index / kLinesPerOffset;
  const std::int64_t start = offsets_[block];
  buffer.resize(offsets_[block + 1] - start);
  for (std::size_t done = 0; done < buffer.size();) {
    const ssize_t count = pread(text_.get(), buffer.data() + done, buffer.size() - done,
                                start + static_cast<off_t>(done));
    if (count == 0) fail_changed();
    if (count < 0 && errno != EINTR) {
      throw RunError(
          fmt::format("cannot read {}: {}", path_, std::generic_category().message(errno)));
    }
    if (count > 0) done += count;
  }

  // A file that was rewritten in place soon fails to have its line ends where they were.
  const std::int64_t lines_here = std::min(kLinesPerOffset, lines() - block * kLinesPerOffset);
  const bool is_last = block + 2 == std::ssize(offsets_);
  if (!is_last && !buffer.ends_with('\n')) fail_changed();
  std::string_view rest = buffer;
  std::string_view line;
  for (std::int64_t place = 0; place < lines_here; ++place) {
    if (rest.empty()) fail_changed();
    const std::string_view text = pop_until(rest, '\n');
    if (place == index % kLinesPerOffset) line = text;
  }
  if (line.ends_with('\r')) line.remove_suffix(1);
  Sided<std::string_view> sides;
  if (!rest.empty() || !layout_.split(line, sides)) fail_changed();
  return sides;
}

}  // namespace onmt
