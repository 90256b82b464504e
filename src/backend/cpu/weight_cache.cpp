#include "backend/cpu/weight_cache.h"

#include <cstdint>

namespace onmt::cpu {

void* WeightCache::find(const Matrix& weight, Packing packing) const {
  for (const Entry& entry : entries_) {
    if (entry.weight.data == weight.data && entry.packing == packing &&
        entry.weight.rows == weight.rows && entry.weight.cols == weight.cols &&
        entry.weight.stride == weight.stride) {
      return entry.packed;
    }
  }
  return nullptr;
}

void* WeightCache::add(const Matrix& weight, Packing packing, std::size_t bytes) {
  entries_.push_back({weight, packing, storage_.take<std::byte>(bytes)});
  return entries_.back().packed;
}

void WeightCache::clear() {
  entries_.clear();
  storage_.reset();
}

void WeightCache::forget(const void* memory, std::size_t bytes) noexcept {
  const auto start = reinterpret_cast<std::uintptr_t>(memory);
  std::erase_if(entries_, [&](const Entry& entry) {
    return reinterpret_cast<std::uintptr_t>(entry.weight.data) - start < bytes;
  });
  if (entries_.empty()) storage_.reset();
}

}  // namespace onmt::cpu
