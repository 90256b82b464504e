// Writes rows of floats as a NumPy file.
#include "infer/jobs/npy_file.h"

#include <fmt/core.h>

#include <bit>

#include "onmt/base/error.h"

namespace onmt {

static_assert(std::endian::native == std::endian::little);

NpyFile::NpyFile(const std::string& path, int cols) try : file_(path), cols_(cols) {
  file_.write(header());
} catch (const RunError& error) {
  throw UserError(fmt::format("-output: {}", error.what()));
}

// Format 1.0, always 128 bytes, so that it can be rewritten in place.
std::string NpyFile::header() const {
  constexpr char kTextBytes = 118;
  const std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows_, cols_);
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, kTextBytes, 0} +
         fmt::format("{:<{}}\n", text, kTextBytes - 1);
}

void NpyFile::append(std::span<const float> rows) {
  file_.write({reinterpret_cast<const char*>(rows.data()), rows.size_bytes()});
  rows_ += rows.size() / cols_;
}

void NpyFile::commit() {
  file_.write_at(0, header());
  file_.commit();
}

}  // namespace onmt
