// Stable hashes, and host random numbers without hidden state.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "onmt/base/philox.h"

namespace onmt {

// A 64-bit hash that is the same in every release and on every machine.
std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed = 0);

// Host random numbers that depend only on (seed, purpose, index). The standard library's
// distributions and shuffle differ between implementations, so they cannot give exact resume.
class Random {
 public:
  Random(std::uint64_t seed, std::string_view purpose, std::uint64_t index = 0)
      : key_(stable_hash(purpose, seed)), index_(index) {}

  std::uint32_t bits();
  // In [0, 1).
  double uniform();
  // In [0, bound).
  std::uint64_t below(std::uint64_t bound);

  template <typename T>
  void shuffle(std::span<T> items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
  }

 private:
  std::uint64_t key_;
  std::uint64_t index_;
  std::uint64_t drawn_ = 0;
  PhiloxBlock block_{};
};

}  // namespace onmt
