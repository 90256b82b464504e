// The checksums of our checkpoint format.
#pragma once

#include <string>
#include <string_view>

#include "checkpoint/native/safetensors.h"

// The checksums of our format, as docs/reference/formats.md defines them: each is 16 hex digits.
namespace onmt {

// Of the metadata, and of the tensors' names, types and shapes.
std::string header_checksum(const Metadata& metadata, const StoredTensors& tensors);

// Of the tensors' bytes. With `mapped`, pages leave resident memory once they are read.
std::string data_checksum(const StoredTensors& tensors, bool mapped = false);

}  // namespace onmt
