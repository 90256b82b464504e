#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "backend/cpu/memory.h"

namespace onmt::cpu {

enum class Packing : std::uint8_t { kRows, kClassBlocks, kTransposed, kInt8 };

// Packed copies of weights, kept until the weights change. Any thread may use it.
class WeightCache {
 public:
  explicit WeightCache(Allocator& allocator) : allocator_(allocator), storage_(allocator) {}

  // Returns the copy, after calling fill(memory) if it is new. A weight that lies in a read-only
  // mapping of a file then leaves the process's memory, until it is read again.
  template <typename Fill>
  float* get(const Matrix& weight, Packing packing, std::size_t words, const Fill& fill) {
    const std::lock_guard lock(mutex_);
    float* packed = find(weight, packing);
    if (packed == nullptr) {
      packed = storage_.take(words);
      fill(packed);
      add({weight, packing, packed});
    }
    return packed;
  }

  void clear();
  // Forgets the copies of weights that lay in memory which has been released.
  void forget(const void* memory, std::size_t bytes) noexcept;

 private:
  struct Entry {
    Matrix weight;
    Packing packing;
    float* packed;
  };

  float* find(const Matrix& weight, Packing packing) const;
  void add(const Entry& entry);

  const Allocator& allocator_;
  std::mutex mutex_;
  Scratch storage_;
  std::vector<Entry> entries_;
};

// What the back ends that were made together have in common.
struct SharedMemory {
  Allocator allocator;
  WeightCache weights{allocator};
};

}  // namespace onmt::cpu
