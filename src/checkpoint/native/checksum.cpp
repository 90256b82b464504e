// The checksums of our checkpoint format.
#include "checkpoint/native/checksum.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "onmt/checkpoint/checkpoint.h"

namespace onmt {
namespace {

std::string hex_digest(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace

std::string header_checksum(const Metadata& metadata, const StoredTensors& tensors) {
  std::string lines;
  for (const auto& [key, text] : metadata) lines += fmt::format("{} {}\n", key, text);
  for (const auto& [name, tensor] : tensors) {
    lines += fmt::format("{} {} {}\n", name, tensor.dtype, fmt::join(tensor.shape, ","));
  }
  return hex_digest(lines);
}

std::string data_checksum(const StoredTensors& tensors, bool mapped) {
  std::string digests;
  for (const auto& [name, tensor] : tensors) {
    digests += hex_digest(tensor.bytes);
    if (mapped) release_pages(tensor.bytes);
  }
  return hex_digest(digests);
}

std::string fingerprint(const TensorMap& tensors) {
  StoredTensors stored;
  for (const auto& [name, tensor] : tensors) stored[name] = StoredTensor::of(tensor);
  return hex_digest(header_checksum({}, stored) + data_checksum(stored));
}

}  // namespace onmt
