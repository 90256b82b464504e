// Caches the segmentation of recent words.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "text/string_map.h"

namespace onmt {

// Remembers a few numbers for each recent short word, in 4 MiB. Thread-safe.
class WordCache {
 public:
  bool find(std::string_view word, std::vector<int>& numbers) const {
    const std::size_t index = StringHash{}(word) % kSlots;
    const std::lock_guard lock(locks_[index % locks_.size()]);
    const Slot& slot = slots_[index];
    if (word != std::string_view(slot.word, slot.word_bytes)) return false;
    numbers.assign(slot.numbers, slot.numbers + slot.count);
    return true;
  }

  // Does nothing if either is too long for a slot.
  void store(std::string_view word, std::span<const int> numbers) {
    if (word.size() > kMaxWordBytes || numbers.size() > kMaxNumbers) return;
    const std::size_t index = StringHash{}(word) % kSlots;
    const std::lock_guard lock(locks_[index % locks_.size()]);
    Slot& slot = slots_[index];
    std::ranges::copy(word, slot.word);
    std::ranges::copy(numbers, slot.numbers);
    slot.word_bytes = static_cast<std::uint8_t>(word.size());
    slot.count = static_cast<std::uint8_t>(numbers.size());
  }

 private:
  static constexpr std::size_t kSlots = std::size_t{1} << 16;
  static constexpr std::size_t kMaxWordBytes = 34;
  static constexpr std::size_t kMaxNumbers = 7;

  struct alignas(64) Slot {
    int numbers[kMaxNumbers];
    std::uint8_t count;
    std::uint8_t word_bytes;
    char word[kMaxWordBytes];
  };

  std::vector<Slot> slots_{kSlots};
  mutable std::array<std::mutex, 256> locks_;
};

}  // namespace onmt
