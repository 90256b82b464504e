// Packed copies of weights, kept until the weights change.
#include "backend/cpu/weight_cache.h"

#include <cstdint>

namespace onmt::cpu {
namespace {

bool lies_in(const void* address, const void* memory, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(memory) <
         bytes;
}

}  // namespace

void WeightCache::set_lifetime(const Span& weights, PackedCopies lifetime) {
  clear_trained();
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) {
    return lies_in(entry.weight.data, weights.data, weights.bytes());
  });
  std::erase_if(lifetimes_, [&](const auto& known) { return known.first.data == weights.data; });
  lifetimes_.emplace_back(weights, lifetime);
  if (lifetime == PackedCopies::kNever) storage_.release();
}

PackedCopies WeightCache::lifetime_of(const Matrix& weight) const {
  for (const auto& [weights, lifetime] : lifetimes_) {
    if (lies_in(weight.data, weights.data, weights.bytes())) return lifetime;
  }
  return PackedCopies::kUntilUpdate;
}

bool WeightCache::keeps(const Matrix& weight) {
  const std::lock_guard lock(mutex_);
  return lifetime_of(weight) != PackedCopies::kNever;
}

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
  frozen_storage_.reset();
}

void WeightCache::clear_trained() {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [&](const Entry& entry) { return !is_frozen(entry.weight); });
  storage_.reset();
}

void WeightCache::forget(const void* memory, std::size_t bytes) noexcept {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_,
                [&](const Entry& entry) { return lies_in(entry.weight.data, memory, bytes); });
  std::erase_if(lifetimes_,
                [&](const auto& known) { return lies_in(known.first.data, memory, bytes); });
  if (!entries_.empty()) return;
  storage_.reset();
  frozen_storage_.reset();
}

}  // namespace onmt::cpu
