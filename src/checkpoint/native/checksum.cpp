// The checksums of our checkpoint format.
#include "checkpoint/native/checksum.h"

#include <fmt/format.h>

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

void DataChecksums::add(const std::string& name, std::string_view piece) {
  if (!digests_.contains(name)) XXH3_64bits_reset(&of_last_tensor_);
  XXH3_64bits_update(&of_last_tensor_, piece.data(), piece.size());
  digests_[name] = fmt::format("{:016x}", XXH3_64bits_digest(&of_last_tensor_));
}

std::string DataChecksums::of(const StoredTensors& tensors) const {
  std::string digests;
  for (const auto& [name, tensor] : tensors) {
    digests += digests_.contains(name) ? digests_.at(name) : hex_digest("");
  }
  return hex_digest(digests);
}

std::string data_checksum(const StoredTensors& tensors) {
  DataChecksums checksums;
  for (const auto& named : tensors) {
    named.second.read_pieces([&](std::string_view piece) { checksums.add(named.first, piece); });
  }
  return checksums.of(tensors);
}

std::string fingerprint(const TensorMap& tensors) {
  const StoredTensors stored = stored_tensors(tensors);
  return hex_digest(header_checksum({}, stored) + data_checksum(stored));
}

}  // namespace onmt
