// The checksums of our checkpoint format.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <map>
#include <string>
#include <string_view>

#include "checkpoint/native/safetensors.h"

// The checksums of our format, as docs/reference/formats.md defines them: each is 16 hex digits.
namespace onmt {

// Of the metadata, and of the tensors' names, types and shapes.
std::string header_checksum(const Metadata& metadata, const StoredTensors& tensors);

// Of the tensors' bytes.
std::string data_checksum(const StoredTensors& tensors);

// The same for bytes that come in pieces. Those of one tensor must come together.
class DataChecksums {
 public:
  void add(const std::string& name, std::string_view piece);
  // Of those that `tensors` names.
  std::string of(const StoredTensors& tensors) const;

 private:
  XXH3_state_t of_last_tensor_{};
  std::map<std::string, std::string> digests_;
};

}  // namespace onmt
