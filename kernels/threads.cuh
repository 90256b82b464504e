// Thread indices, launch shapes and reductions.
#pragma once

#include "kernels/octet.cuh"
#include "kernels/portable.cuh"

// Thread mappings, and reductions whose order is fixed by the launch geometry alone.
namespace onmt::kernels {

ONMT_DEVICE int lane_index() {
  return thread_index() & (kWarpSize - 1);
}
ONMT_DEVICE int warp_index() {
  return thread_index() / kWarpSize;
}
ONMT_DEVICE int block_x() {
  return static_cast<int>(block_index().x);
}
ONMT_DEVICE int block_y() {
  return static_cast<int>(block_index().y);
}

// The value of lane `lane`, which may differ between lanes. All 32 must call it.
template <typename T>
ONMT_DEVICE T shuffle_from(T value, int lane) {
  return shuffle_xor(value, lane ^ lane_index());
}

// One thread per octet of a matrix, in row-major order.
inline constexpr int kFlatThreads = 256;

inline Geometry thread_per_octet(int rows, int cols) {
  const std::size_t octets = static_cast<std::size_t>(rows) * (cols / kOctet);
  return {dim3(static_cast<unsigned>(ceil_div<std::size_t>(octets, kFlatThreads))), kFlatThreads};
}

struct Place {
  int row;  // past the last row for the last block's spare threads
  int col;
};

ONMT_DEVICE Place own_octet(int cols) {
  const unsigned index = block_index().x * kFlatThreads + thread_index();
  const unsigned per_row = cols / kOctet;
  return {static_cast<int>(index / per_row), static_cast<int>(index % per_row) * kOctet};
}

struct Sum {
  template <typename T>
  ONMT_DEVICE T operator()(const T& left, const T& right) const {
    return left + right;
  }
  ONMT_DEVICE float2 operator()(float2 left, float2 right) const {
    return {left.x + right.x, left.y + right.y};
  }
};

struct Max {
  ONMT_DEVICE float operator()(float left, float right) const { return fmaxf(left, right); }
};

// Combines the lanes whose numbers differ only in the bits from `first_mask` up to, but without,
// `end_mask`; all of them get the result. `combine` must be commutative.
template <typename T, typename Combine>
ONMT_DEVICE T warp_reduce(T value, Combine combine, int first_mask = 1, int end_mask = kWarpSize) {
  for (int mask = first_mask; mask < end_mask; mask *= 2) {
    value = combine(value, shuffle_xor(value, mask));
  }
  return value;
}

// Shared memory for the two functions below: 16 bytes for each warp of a block.
struct ReduceSlots {
  Words4 slot[32];
};

struct WarpTeam {
  int first;
  int warps;  // the same in every team of a block
};

// Combines the threads of each team. The whole block must call it.
template <typename T, typename Combine>
ONMT_DEVICE T team_reduce(T value, Combine combine, ReduceSlots& shared, WarpTeam team) {
  static_assert(sizeof(T) <= sizeof(Words4));
  value = warp_reduce(value, combine);
  if (team.warps == 1) return value;
  T* slots = reinterpret_cast<T*>(shared.slot);
  if (lane_index() == 0) slots[warp_index()] = value;
  sync_block();
  value = slots[team.first];
#pragma unroll 1
  for (int warp = 1; warp < team.warps; ++warp) value = combine(value, slots[team.first + warp]);
  sync_block();
  return value;
}

template <typename T, typename Combine>
ONMT_DEVICE T block_reduce(T value, Combine combine, ReduceSlots& shared) {
  return team_reduce(value, combine, shared, {0, block_threads() / kWarpSize});
}

// A softmax denominator gathered in one pass, in base 2 (Milakov and Gimelshein 2018).
struct RunningSoftmax {
  // Finite, so that differences are defined before any score has been seen.
  float peak = -3.0e38F;
  float mass = 0;  // sum of 2^(score - peak)

  // Returns the factor by which sums taken under the old peak shrink.
  ONMT_DEVICE float raise_peak(float score) {
    const float raised = fmaxf(peak, score);
    const float shrink = fast_exp2(peak - raised);
    peak = raised;
    mass *= shrink;
    return shrink;
  }
  ONMT_DEVICE float add(float score) {
    const float weight = fast_exp2(score - peak);
    mass += weight;
    return weight;
  }
  ONMT_DEVICE float log2_total() const { return peak + log2f(mass); }
};

}  // namespace onmt::kernels
