#include "backend/cpu/weight_cache.h"

#include <cstdint>

namespace onmt::cpu {

float* WeightCache::find(const Matrix& weight, Packing packing) const {
  for (const Entry& entry : entries_) {
    if (entry.weight.data == weight.data && entry.packing == packing &&
        entry.weight.rows == weight.rows && entry.weight.cols == weight.cols &&
        entry.weight.stride == weight.stride) {
      return entry.packed;
    }
  }
  return nullptr;
}

void WeightCache::add(const Entry& entry) {
  entries_.push_back(entry);
  const Matrix& weight = entry.weight;
  if (allocator_.owns(weight.data)) return;
  drop_mapped_pages(weight.data, weight.row<float>(weight.rows - 1) + weight.cols);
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
