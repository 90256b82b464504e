// Packed copies of weights, kept until the weights change.
#include "backend/cpu/weight_cache.h"

#include <cstdint>

namespace onmt::cpu {

const WeightCache::Entry* WeightCache::find(const Matrix& weight, Packing packing) const {
  for (const Entry& entry : entries_) {
    if (entry.weight.data == weight.data && entry.packing == packing &&
        entry.weight.rows == weight.rows && entry.weight.cols == weight.cols &&
        entry.weight.stride == weight.stride) {
      return &entry;
    }
  }
  return nullptr;
}

float* WeightCache::copy_of_mapped(const Matrix& weight, Packing packing) {
  const std::lock_guard lock(mutex_);
  const Entry* entry = find(weight, packing);
  return entry != nullptr && entry->mapped ? entry->packed : nullptr;
}

bool WeightCache::is_mapped(const Matrix& weight) const {
  return !allocator_.owns(weight.data) &&
         in_read_only_file(weight.data, weight.row<float>(weight.rows - 1) + weight.cols);
}

int WeightCache::rows_per_run(const Matrix& weight) {
  constexpr int kRunValues = 1 << 20;
  return round_up(ceil_div(kRunValues, weight.stride), 64);
}

void WeightCache::drop_rows(const Matrix& weight, int end) {
  drop_mapped_pages(weight.data, weight.row<float>(end - 1) + weight.cols);
}

void WeightCache::clear() {
  const std::lock_guard lock(mutex_);
  entries_.clear();
  storage_.reset();
}

void WeightCache::forget(const void* memory, std::size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  const auto start = reinterpret_cast<std::uintptr_t>(memory);
  std::erase_if(entries_, [&](const Entry& entry) {
    return reinterpret_cast<std::uintptr_t>(entry.weight.data) - start < bytes;
  });
  if (entries_.empty()) storage_.reset();
}

}  // namespace onmt::cpu
