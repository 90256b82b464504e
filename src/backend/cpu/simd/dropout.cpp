// Vectorised dropout masks.
#include "backend/cpu/simd/dropout.h"

ONMT_SIMD_BEGIN
namespace {

constexpr hn::ScalableTag<std::uint64_t> kPairs;
using PairVec = hn::Vec<hn::ScalableTag<std::uint64_t>>;

// Philox blocks with each word in the low half of a 64-bit lane; the high halves are ignored.
struct PhiloxLanes {
  PairVec word0, word1, word2, word3;
};

HWY_INLINE PhiloxLanes philox_round(const PhiloxLanes& in, PairVec key0, PairVec key1) {
  const PairVec product0 =
      hn::MulEven(hn::BitCast(kWords, in.word0), hn::Set(kWords, kPhiloxMultiplier0));
  const PairVec product1 =
      hn::MulEven(hn::BitCast(kWords, in.word2), hn::Set(kWords, kPhiloxMultiplier1));
  return {hn::ShiftRight<32>(product1) ^ (in.word1 ^ key0), product1,
          hn::ShiftRight<32>(product0) ^ (in.word3 ^ key1), product0};
}

HWY_INLINE PairVec join_words(PairVec low, PairVec high) {
  return hn::BitCast(
      kPairs, hn::OddEven(hn::BitCast(kWords, hn::ShiftLeft<32>(high)), hn::BitCast(kWords, low)));
}

}  // namespace

RowMask::RowMask(const Dropout& dropout, int max_cols, Scratch& scratch)
    : dropout_(dropout), scale_(1 / (1 - dropout.rate)) {
  if (dropout.rate == 0) return;
  bits_ = scratch.take<std::uint16_t>(round_up(max_cols, kColsPerDraw));
  round_keys_ = scratch.take<std::uint64_t>(std::size_t{kPhiloxRounds} * kLanes);
  PairVec key0 = hn::Set(kPairs, dropout.step->seed);
  PairVec key1 = hn::ShiftRight<32>(key0);
  for (std::ptrdiff_t round = 0; round < kPhiloxRounds; ++round) {
    hn::Store(key0, kPairs, round_keys_ + round * kLanes);
    hn::Store(key1, kPairs, round_keys_ + round * kLanes + kBlocksPerChain);
    key0 += hn::Set(kPairs, kPhiloxKeyStep0);
    key1 += hn::Set(kPairs, kPhiloxKeyStep1);
  }
}

void RowMask::draw_bits(std::uint32_t row_key, int cols, std::uint32_t first_group) {
  std::uint16_t* out = bits_;
  // Interleaving works within 128 bits. Numbering the lanes like this puts its results in order.
  const PairVec lane = hn::Iota(kPairs, 0);
  const PairVec block_of_lane =
      hn::ShiftRight<1>(lane) + hn::OddEven(hn::Set(kPairs, kBlocksPerChain / 2), hn::Zero(kPairs));
  const PairVec update = hn::Set(kPairs, dropout_.step->update);
  const PairVec site = hn::Set(kPairs, dropout_.site);
  const std::uint64_t* keys = round_keys_;
  for (int col = 0; col < cols; col += kColsPerDraw) {
    PhiloxLanes chains[kPhiloxChains];
    ONMT_UNROLL for (int i = 0; i < kPhiloxChains; ++i) {
      const std::uint32_t group = first_group + col / 8 + i * kBlocksPerChain;
      chains[i] = {block_of_lane + hn::Set(kPairs, group), hn::Set(kPairs, row_key), update, site};
    }
    ONMT_UNROLL for (std::ptrdiff_t round = 0; round < kPhiloxRounds; ++round) {
      const PairVec key0 = hn::Load(kPairs, keys + round * kLanes);
      const PairVec key1 = hn::Load(kPairs, keys + round * kLanes + kBlocksPerChain);
      ONMT_UNROLL for (PhiloxLanes& chain : chains) chain = philox_round(chain, key0, key1);
    }
    const hn::ScalableTag<std::uint16_t> halves;
    ONMT_UNROLL for (const PhiloxLanes& chain : chains) {
      const PairVec low = join_words(chain.word0, chain.word1);
      const PairVec high = join_words(chain.word2, chain.word3);
      hn::StoreU(hn::BitCast(halves, hn::InterleaveLower(kPairs, low, high)), halves, out);
      out += hn::Lanes(halves);
      hn::StoreU(hn::BitCast(halves, hn::InterleaveUpper(kPairs, low, high)), halves, out);
      out += hn::Lanes(halves);
    }
  }
}

ONMT_SIMD_END
