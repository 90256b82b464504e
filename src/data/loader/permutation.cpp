// A shuffle that takes no memory.
#include "data/loader/permutation.h"

#include <algorithm>
#include <bit>

namespace onmt {
namespace {

// With narrower halves a network reaches too few of the possible orders.
constexpr int kLeastHalfBits = 3;

// The finaliser of SplitMix64 (Steele et al. 2014).
std::uint64_t mix_bits(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace

Permutation::Permutation(std::int64_t size, Random random)
    : size_(size),
      half_bits_(std::max(kLeastHalfBits, (static_cast<int>(std::bit_width(size_ - 1)) + 1) / 2)) {
  for (std::uint64_t& key : round_keys_) {
    key = random.bits();
    key = key << 32 | random.bits();
  }
}

std::int64_t Permutation::operator[](std::int64_t place) const {
  const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
  auto value = static_cast<std::uint64_t>(place);
  do {
    for (const std::uint64_t key : round_keys_) {
      const std::uint64_t low = value & mask;
      value = low << half_bits_ | ((value >> half_bits_ ^ mix_bits(low + key)) & mask);
    }
  } while (value >= size_);
  return static_cast<std::int64_t>(value);
}

}  // namespace onmt
