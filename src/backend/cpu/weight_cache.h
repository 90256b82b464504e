// Packed copies of weights, kept until the weights change.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "backend/cpu/memory.h"
#include "backend/cpu/range.h"
#include "onmt/backend/cpu.h"

namespace onmt::cpu {

enum class Packing : std::uint8_t { kRows, kClassBlocks, kTransposed, kInt8, kInt8Rows };

// Any thread may use it.
class WeightCache {
 public:
  explicit WeightCache(Allocator& allocator)
      : allocator_(allocator), storage_(allocator), frozen_storage_(allocator) {}

  void set_lifetime(const Span& weights, PackedCopies lifetime);
  // If not, the caller packs it into scratch memory.
  bool keeps(const Matrix& weight);

  // Returns the copy. If it is new, fill(memory, rows) is first called on runs of the weight's
  // rows, which start at multiples of 64. Rows that lie in a read-only mapping of a file then leave
  // the process's memory, until they are read again.
  template <typename Fill>
  float* get(const Matrix& weight, Packing packing, std::size_t words, const Fill& fill) {
    const std::lock_guard lock(mutex_);
    if (const Entry* entry = find(weight, packing)) return entry->packed;
    Scratch& storage = is_frozen(weight) ? frozen_storage_ : storage_;
    const Entry entry{weight, packing, storage.take(words), is_mapped(weight)};
    const int step = entry.mapped ? rows_per_run(weight) : weight.rows;
    // Drops the weight's pages that are already resident, which would add to the peak memory.
    if (entry.mapped) drop_rows(weight, weight.rows);
    for (int first = 0; first < weight.rows; first += step) {
      const int end = std::min(first + step, weight.rows);
      fill(entry.packed, Range{first, end});
      if (entry.mapped) drop_rows(weight, end);
    }
    entries_.push_back(entry);
    return entry.packed;
  }

  // The copy of a weight that has left the process's memory, or null.
  float* copy_of_mapped(const Matrix& weight, Packing packing);

  void clear();
  // Clears all but the copies of frozen weights.
  void clear_trained();
  // Forgets the copies of weights that lay in memory which has been released.
  void forget(const void* memory, std::size_t bytes) noexcept;

 private:
  struct Entry {
    Matrix weight;
    Packing packing;
    float* packed;
    bool mapped;
  };

  PackedCopies lifetime_of(const Matrix& weight) const;
  bool is_frozen(const Matrix& weight) const {
    return lifetime_of(weight) == PackedCopies::kAcrossUpdates;
  }
  const Entry* find(const Matrix& weight, Packing packing) const;
  bool is_mapped(const Matrix& weight) const;
  static int rows_per_run(const Matrix& weight);
  static void drop_rows(const Matrix& weight, int end);

  const Allocator& allocator_;
  std::mutex mutex_;
  Scratch storage_, frozen_storage_;
  std::vector<std::pair<Span, PackedCopies>> lifetimes_;
  std::vector<Entry> entries_;
};

// What the back ends that were made together have in common.
struct SharedMemory {
  Allocator allocator;
  WeightCache weights{allocator};
};

}  // namespace onmt::cpu
