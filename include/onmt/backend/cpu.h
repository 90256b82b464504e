// Makes CPU back ends.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "onmt/backend/backend.h"
#include "onmt/base/parallel.h"

namespace onmt {

// Whether bf16 GEMMs run as such here, rather than in fp32.
bool cpu_has_bf16();

// Activations and weights are always fp32 on the CPU, and device memory is host memory.
// `precision` chooses the arithmetic inside GEMMs. `threads` 0 means every available core.
std::unique_ptr<Backend> make_cpu_backend(int threads = 0, Precision precision = Precision::kFp32);

// Back ends that different threads may use at once, and that keep one packed copy of each weight
// between them. The memory use of each is that of all. `weights_changed` reaches all of them, so
// none may be at work when it is called.
std::vector<std::unique_ptr<Backend>> make_cpu_backends(std::span<const int> threads_each,
                                                        Precision precision);

// How long a CPU back end keeps the packed copies that its GEMMs make of weights.
enum class PackedCopies {
  kUntilUpdate,    // the default
  kAcrossUpdates,  // for frozen weights; `weights_changed` still drops them
  kNever,          // each GEMM packs anew, which saves twice the weights' memory
};

// These two do nothing on other back ends, and the back end must be idle.
void keep_packed_copies(Backend& backend, const Span& weights, PackedCopies how_long);
// Gives the memory of a buffer that holds only zeros, or nothing of use, back to the system until
// it is next written.
void lend_pages(Backend& backend, const Span& zeros);

}  // namespace onmt
