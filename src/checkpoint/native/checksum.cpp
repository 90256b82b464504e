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

struct DataChecksums::State {
  XXH3_state_t of_last_tensor;
};

DataChecksums::DataChecksums() : state_(std::make_unique<State>()) {}
DataChecksums::~DataChecksums() = default;

void DataChecksums::add(const std::string& name, std::string_view piece) {
  XXH3_state_t* hash = &state_->of_last_tensor;
  if (!digests_.contains(name)) XXH3_64bits_reset(hash);
  XXH3_64bits_update(hash, piece.data(), piece.size());
  digests_[name] = fmt::format("{:016x}", XXH3_64bits_digest(hash));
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
  StoredTensors stored;
  for (const auto& [name, tensor] : tensors) stored[name] = StoredTensor::of(tensor);
  return hex_digest(header_checksum({}, stored) + data_checksum(stored));
}

}  // namespace onmt
