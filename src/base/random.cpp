// Stable hashes, and host random numbers without hidden state.
#include "onmt/base/random.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace onmt {

std::uint64_t stable_hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint32_t Random::bits() {
  if (drawn_ % 4 == 0) {
    const std::uint64_t block = drawn_ / 4;
    block_ =
        philox({{static_cast<std::uint32_t>(block), static_cast<std::uint32_t>(block >> 32),
                 static_cast<std::uint32_t>(index_), static_cast<std::uint32_t>(index_ >> 32)}},
               key_);
  }
  return block_.word[drawn_++ % 4];
}

double Random::uniform() {
  return bits() * 0x1p-32;
}

std::uint64_t Random::below(std::uint64_t bound) {
  const std::uint64_t high = bits();
  // The bias of the remainder is below bound / 2^64.
  return (high << 32 | bits()) % bound;
}

}  // namespace onmt
