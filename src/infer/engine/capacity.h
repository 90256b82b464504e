// Chooses how many sentences a device decodes at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "onmt/infer/engine.h"

namespace onmt {

// The limits on one device's work. A sentence that exceeds them runs alone.
struct Capacity {
  int batches = 1;             // with two, the host prepares one while the device runs the other
  int sentences = 0;           // in a batch
  int beams = 0;               // of those sentences together
  int tokens = 0;              // in their sources
  int pass_tokens = 0;         // in one pass through the encoder, or a teacher-forced one
  std::size_t pool_bytes = 0;  // for the keys and values of the sentences being translated
};

// `free_bytes` is the device memory that may be used.
Capacity choose_capacity(const DeviceInfo& device, std::size_t free_bytes,
                         std::span<const Member> members, BatchLimit limit);

// Indices of `requests`, longest source first, so that a batch holds similar lengths and the last
// sentences to be translated are the quickest.
std::vector<int> longest_first(std::span<const Request> requests);

}  // namespace onmt
