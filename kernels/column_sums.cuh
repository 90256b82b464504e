// Partial sums of columns, for the kernels that also give a bias's gradient.
#pragma once

#include <algorithm>

#include "kernels/threads.cuh"

// Sums over rows without atomics. Each block sums a slab of rows into one row of partial sums, and
// `add_partials` adds those up. There are as many blocks as the card holds at once, so the order
// of a sum depends on the shape and the card's model, as it does in cuBLAS.
namespace onmt::kernels {

// The block is teams of `team_threads` threads, and thread i of every team holds a sum for octet i.
// Calls emit(column, total over the teams) once per column. `shared` has an octet per thread.
template <typename Emit>
ONMT_DEVICE void sum_over_teams(const Octet& sums, int team_threads, Octet* shared, Emit emit) {
  shared[thread_index()] = sums;
  sync_block();
  const auto* values = reinterpret_cast<const float*>(shared);
  const int width = team_threads * kOctet;
  for (int col = thread_index(); col < width; col += block_threads()) {
    float total = 0;
#pragma unroll 4
    for (int at = col; at < block_threads() * kOctet; at += width) total += values[at];
    emit(col, total);
  }
  sync_block();
}

// Up to three fp32 matrices of one shape; an absent one is skipped.
struct PartialTargets {
  Matrix first, second, third;
  bool column_major = false;
};

// A row of `partials` holds `per_target` sums for each target in turn, which are added to its
// leading elements, in row-major order unless the targets say otherwise.
void add_partials(const Matrix& partials, int per_target, const PartialTargets& targets,
                  cudaStream_t stream);

// For kernels that sum columns but never along a row. A warp covers a strip of 256 columns (block
// x), and the warps of all slabs (block y) take rows in turn.
struct Strips {
  static constexpr int kThreads = 256;
  static constexpr int kWarps = kThreads / kWarpSize;
  static constexpr int kCols = kWarpSize * kOctet;
  static constexpr int kBlocksPerMultiprocessor = 4;
  static constexpr int kLeastRowsPerWarp = 4;

  struct Shared {
    Octet sums[kThreads];
  };

  static int slabs(int rows, int cols) {
    const int fitting = multiprocessors() * kBlocksPerMultiprocessor / ceil_div(cols, kCols);
    return std::min(ceil_div(rows, kWarps * kLeastRowsPerWarp), std::max(fitting, 1));
  }
  static Geometry geometry(int rows, int cols) {
    return {dim3(ceil_div(cols, kCols), slabs(rows, cols)), kThreads, sizeof(Shared)};
  }

  static ONMT_DEVICE int col() { return block_x() * kCols + lane_index() * kOctet; }
  static ONMT_DEVICE int first_row() { return block_y() * kWarps + warp_index(); }
  static ONMT_DEVICE int row_step() { return static_cast<int>(grid_blocks().y) * kWarps; }

  // Writes the block's part of `cols` partial sums, which start at `first_col` of the slab's row.
  static ONMT_DEVICE void store_partials(const Octet& sums, const Matrix& partials, int first_col,
                                         int cols) {
    sum_over_teams(sums, kWarpSize, shared_memory<Shared>().sums, [&](int in_strip, float total) {
      const int at = block_x() * kCols + in_strip;
      if (at < cols) partials.row<float>(block_y())[first_col + at] = total;
    });
  }
};

}  // namespace onmt::kernels
