// A shuffle that takes no memory.
#pragma once

#include <array>
#include <cstdint>

#include "onmt/base/random.h"

namespace onmt {

// A shuffle of [0, size) that takes no memory and is read at any place in constant time: a Feistel
// network, applied again while its result is out of range (Black and Rogaway 2002).
class Permutation {
 public:
  Permutation(std::int64_t size, Random random);

  std::int64_t operator[](std::int64_t place) const;

 private:
  std::uint64_t size_;
  int half_bits_;
  std::array<std::uint64_t, 8> round_keys_{};
};

}  // namespace onmt
