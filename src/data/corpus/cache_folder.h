// The folder that keeps unpacked corpora and their indices.
#pragma once

#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onmt/base/descriptor.h"

namespace onmt {

// The folder for unpacked corpora and indices. It is created at first use, and all that this
// object created is removed again unless `keep` is called. Thread-safe.
class CacheFolder {
 public:
  // With an empty path there are only nameless files, in $TMPDIR.
  explicit CacheFolder(std::string path) : path_(std::move(path)) {}
  ~CacheFolder();
  CacheFolder(const CacheFolder&) = delete;
  CacheFolder& operator=(const CacheFolder&) = delete;

  bool persists() const { return !path_.empty(); }
  std::string path_of(const std::string& name) const { return path_ + "/" + name; }
  // Also deletes the entries and temporary files that no job has used for an hour. Younger ones may
  // be open on another node, where NFS would fail their reader.
  void keep();

  // Marks `entry`, the part of its files' names before the first dot, as in use, and waits until no
  // other process works on it. On a file system without locks each does the work, which is safe
  // too.
  Descriptor lock(const std::string& entry);

  // Saves `bytes` as the entry's index, with a hash.
  void save(const std::string& entry, std::string_view bytes);
  // What was saved; empty if that is missing or damaged.
  std::string load(const std::string& entry) const;

 private:
  friend class CacheFile;

  void create();
  void note_created(std::string path);

  std::string path_;
  std::mutex mutex_;
  std::vector<std::string> created_;  // folders before their contents
  std::set<std::string> used_;        // entries
};

// A new file in the cache. It appears as `name`, whole, in `finish`; with an empty name, never.
class CacheFile {
 public:
  CacheFile(CacheFolder& folder, const std::string& name);
  ~CacheFile();
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;

  void write(std::string_view bytes);
  std::int64_t size() const { return size_; }
  // Empty for a nameless file.
  const std::string& path() const { return path_; }
  // Returns the file, open for reading.
  Descriptor finish();

 private:
  void flush();
  [[noreturn]] void fail() const;

  CacheFolder& folder_;
  std::string path_;
  std::string temporary_path_;
  Descriptor file_;
  std::string pending_;
  std::int64_t size_ = 0;
};

}  // namespace onmt
