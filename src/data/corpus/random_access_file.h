// Reads parts of a corpus file, however many such files a run has.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "onmt/base/descriptor.h"
#include "onmt/base/files.h"

namespace onmt {

// Keeps its file open while the process has descriptors to spare. Beyond that it opens the file for
// each read, or maps it if it has no name. Thread-safe.
class RandomAccessFile {
 public:
  RandomAccessFile() = default;
  // `path` names `file`, or is empty.
  RandomAccessFile(Descriptor file, std::string path);

  // When it was opened.
  std::int64_t size() const { return size_; }
  // False if the file ends before `buffer` is full. Throws RunError if it cannot be read.
  bool read(std::int64_t offset, std::span<char> buffer) const;
  // Asks the disk for these bytes without waiting.
  void prefetch(std::int64_t offset, std::int64_t bytes) const;

 private:
  std::string path_;
  std::int64_t size_ = -1;
  Descriptor held_;
  std::unique_ptr<MappedFile> mapped_;
};

}  // namespace onmt
