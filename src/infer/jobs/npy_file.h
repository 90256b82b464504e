// Writes rows of floats as a NumPy file.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "onmt/base/files.h"

namespace onmt {

// A NumPy file of fp32 rows whose number is known only at the end. It appears on `commit`.
class NpyFile {
 public:
  NpyFile(const std::string& path, int cols);

  void append(std::span<const float> rows);
  void commit();

 private:
  std::string header() const;

  AtomicFile file_;
  int cols_;
  std::uint64_t rows_ = 0;
};

}  // namespace onmt
