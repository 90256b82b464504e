// Chooses how many sentences a device decodes at a time.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "onmt/infer/engine.h"

namespace onmt {

// What one device takes on at a time. A single sentence may always exceed it.
struct Capacity {
  int batches = 1;             // the host tends one while the device works on another
  int sentences = 0;           // in a batch
  int tokens = 0;              // of those sentences
  int pass_tokens = 0;         // in one pass through the encoder, or a teacher-forced one
  std::size_t pool_bytes = 0;  // for the keys and values of the sentences being translated
};

// `free_bytes` is the device memory that may be used. `rows_per_sentence` is the beam width.
Capacity choose_capacity(const Backend& backend, std::size_t free_bytes,
                         std::span<const Member> members, BatchLimit limit, int rows_per_sentence);

// Indices of `requests`, longest source first, so that a batch holds similar lengths and the last
// sentences to be translated are the quickest.
std::vector<int> longest_first(std::span<const Request> requests);

}  // namespace onmt
