// Reads, maps and atomically writes whole files.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "onmt/base/descriptor.h"

namespace onmt {

// The whole file. Throws UserError if it is unreadable or longer than `max_bytes`.
std::string read_file(const std::string& path, std::size_t max_bytes = std::size_t{1} << 30);

// Writes a temporary file of its own, `path`.onmt-XXXXXXXX.tmp; `commit` syncs it and renames it to
// `path`. Without a commit it is removed and an older `path` is untouched. The constructor deletes
// what killed writers of `path` left, and throws UserError if a live one is at work. Other failures
// throw RunError.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::string_view bytes);
  // For a file that is not written in order. It does not move the place where `write` goes on.
  void write_at(std::size_t offset, std::string_view bytes);
  void commit();
  const std::string& temporary_path() const { return temporary_path_; }

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  std::string temporary_path_;
  Descriptor file_;  // locked, which tells others that its writer lives
  bool committed_ = false;
};

// "x" for AtomicFile's "x.onmt-XXXXXXXX.tmp"; empty for any other name.
std::string_view finished_name(std::string_view temporary_name);

void write_file_atomically(const std::string& path, std::string_view bytes);

// A read-only memory map of a regular file. Throws UserError if it cannot be opened.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace onmt
