// Caches the segmentation of recent words.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <span>
#include <string_view>
#include <vector>

#include "text/string_map.h"

namespace onmt {

// Remembers a few numbers for each recent short word, in at most 4 MiB. It starts small, so that
// translating a short text takes little memory. Thread-safe.
class WordCache {
 public:
  WordCache() : storage_(std::calloc(kMaxSlots + 1, sizeof(Slot)), std::free) {
    if (!storage_) throw std::bad_alloc();
    void* start = storage_.get();
    std::size_t bytes = (kMaxSlots + 1) * sizeof(Slot);
    slots_ = static_cast<Slot*>(std::align(alignof(Slot), kMaxSlots * sizeof(Slot), start, bytes));
  }

  bool find(std::string_view word, std::vector<int>& numbers) const {
    const std::size_t index = index_of(word);
    const std::lock_guard lock(locks_[index % locks_.size()]);
    const Slot& slot = slots_[index];
    if (word != std::string_view(slot.word, slot.word_bytes)) return false;
    numbers.assign(slot.numbers, slot.numbers + slot.count);
    return true;
  }

  // Does nothing if either is too long for a slot.
  void store(std::string_view word, std::span<const int> numbers) {
    if (word.size() > kMaxWordBytes || numbers.size() > kMaxNumbers) return;
    if (slots_in_use() < kMaxSlots) stores_.fetch_add(1, std::memory_order_relaxed);
    const std::size_t index = index_of(word);
    const std::lock_guard lock(locks_[index % locks_.size()]);
    Slot& slot = slots_[index];
    std::ranges::copy(word, slot.word);
    std::ranges::copy(numbers, slot.numbers);
    slot.word_bytes = static_cast<std::uint8_t>(word.size());
    slot.count = static_cast<std::uint8_t>(numbers.size());
  }

 private:
  static constexpr std::size_t kFirstSlots = std::size_t{1} << 13;
  static constexpr std::size_t kMaxSlots = std::size_t{1} << 16;
  static constexpr std::size_t kMaxWordBytes = 34;
  static constexpr std::size_t kMaxNumbers = 7;

  struct alignas(64) Slot {
    int numbers[kMaxNumbers];
    std::uint8_t count;
    std::uint8_t word_bytes;
    char word[kMaxWordBytes];
  };

  // When the table grows, the stored words hash to other slots, and so are segmented once more.
  std::size_t slots_in_use() const {
    return stores_.load(std::memory_order_relaxed) < kFirstSlots ? kFirstSlots : kMaxSlots;
  }
  std::size_t index_of(std::string_view word) const {
    return StringHash{}(word) & (slots_in_use() - 1);
  }

  std::unique_ptr<void, void (*)(void*)> storage_;  // its pages take memory only once written
  Slot* slots_;
  std::atomic<std::size_t> stores_ = 0;
  mutable std::array<std::mutex, 256> locks_;
};

}  // namespace onmt
