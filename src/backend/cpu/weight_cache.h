#pragma once

#include <cstddef>
#include <vector>

#include "backend/cpu/memory.h"

namespace onmt::cpu {

// Packed copies of weights, kept until the weights change.
class WeightCache {
 public:
  explicit WeightCache(Allocator& allocator) : storage_(allocator) {}

  // Returns the copy's memory, or null if there is none.
  void* find(const Matrix& weight, bool transposed) const;
  // Returns uninitialised memory, which the caller must fill.
  void* add(const Matrix& weight, bool transposed, std::size_t bytes);

  void clear();
  // Forgets the copies of weights that lay in memory which has been released.
  void forget(const void* memory, std::size_t bytes) noexcept;

 private:
  struct Entry {
    Matrix weight;
    bool transposed;
    void* packed;
  };

  Scratch storage_;
  std::vector<Entry> entries_;
};

}  // namespace onmt::cpu
