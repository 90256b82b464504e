#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backend/cpu/memory.h"

namespace onmt::cpu {

enum class Packing : std::uint8_t { kRows, kTransposed, kInt8 };

// Packed copies of weights, kept until the weights change.
class WeightCache {
 public:
  explicit WeightCache(Allocator& allocator) : storage_(allocator) {}

  // Returns the copy's memory, or null if there is none.
  void* find(const Matrix& weight, Packing packing) const;
  // Returns uninitialised memory, which the caller must fill.
  void* add(const Matrix& weight, Packing packing, std::size_t bytes);

  void clear();
  // Forgets the copies of weights that lay in memory which has been released.
  void forget(const void* memory, std::size_t bytes) noexcept;

 private:
  struct Entry {
    Matrix weight;
    Packing packing;
    void* packed;
  };

  Scratch storage_;
  std::vector<Entry> entries_;
};

}  // namespace onmt::cpu
