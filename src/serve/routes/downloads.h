// Translated files, which wait in memory for their clients under names that cannot be guessed.
#pragma once

#include <cstddef>
#include <list>
#include <mutex>
#include <string>

#include "onmt/base/stopwatch.h"

namespace onmt {

inline constexpr double kDownloadSeconds = 600;

// Thread-safe.
class Downloads {
 public:
  struct File {
    std::string name;  // to save it under
    std::string bytes;
  };

  explicit Downloads(std::size_t most_bytes) : most_bytes_(most_bytes) {}

  // Returns its key. To make room it drops files that were fetched or have expired, and throws
  // HttpError if that is not enough.
  std::string add(File file);
  // Throws HttpError.
  File fetch(std::string_view key);

 private:
  struct Entry {
    std::string key;
    File file;
    Stopwatch age;
    bool fetched = false;
  };

  void drop_expired();

  std::size_t most_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // the oldest first
};

// 128 bits from the system's generator, in hexadecimal.
std::string random_token();

}  // namespace onmt
