// Rotary position embeddings.
#include "kernels/launchers.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

constexpr int kRotaryThreads = 128;
constexpr double kTurnsPerRadian = 0.15915494309189535;

struct RotaryShared {
  float2 rotations[kMaxHeadStride / 2];  // {cos, sin} of each pair
  float values[kRotaryThreads * (kOctet + 1)];

  // A gap after each octet spreads the threads over the banks.
  ONMT_DEVICE float& value(int col) { return values[col + col / kOctet]; }
};

// Angles reach thousands of radians, so whole turns are removed in double precision.
ONMT_DEVICE float2 rotation_of(int position, int pair, double frequency_ratio) {
  double turns = position * kTurnsPerRadian;
  for (double power = frequency_ratio; pair != 0; pair /= 2, power *= power) {
    if (pair % 2 != 0) turns *= power;
  }
  return unit_circle(static_cast<float>(turns - rint(turns)));
}

// A block takes `block_cols` columns (whole heads, block y) of a row (block x), one octet per
// thread. Partners meet in shared memory, since they may lie at any distance.
ONMT_KERNEL(kRotaryThreads, 8)
rotary_kernel(RotaryArgs args, int block_cols, double frequency_ratio) {
  auto& shared = shared_memory<RotaryShared>();
  const int row = block_x();
  const int in_block = thread_index() * kOctet;
  const int col = block_y() * block_cols + in_block;
  const int in_head = in_block % args.head_stride;
  const int pairs = args.rotated_dims / 2;
  const bool active = in_block < block_cols && col < args.values.cols && in_head < 2 * pairs;
  Octet values;
  if (active) values = read(args.values, row, col);
  ONMT_EACH_OF_8(i) shared.value(in_block + i) = values[i];
  for (int pair = thread_index(); pair < pairs; pair += kRotaryThreads) {
    shared.rotations[pair] = rotation_of(args.positions[row], pair, frequency_ratio);
  }
  sync_block();
  if (!active) return;

  const int distance = args.interleaved ? 1 : pairs;
  ONMT_EACH_OF_8(i) {
    const int dim = in_head + i;
    if (dim >= 2 * pairs) continue;
    const bool second = args.interleaved ? dim % 2 != 0 : dim >= pairs;
    const float2 rotation =
        shared.rotations[args.interleaved ? dim / 2 : dim - (second ? pairs : 0)];
    const float partner = shared.value(in_block + i + (second ? -distance : distance));
    values[i] = values[i] * rotation.x + (second != args.inverse ? partner : -partner) * rotation.y;
  }
  write(args.values, row, col, values);
}

}  // namespace

void rotary(const RotaryArgs& args, cudaStream_t stream) {
  if (args.rotated_dims == 0) return;
  const int block_cols = kRotaryThreads * kOctet / args.head_stride * args.head_stride;
  const dim3 blocks(args.values.rows, ceil_div(args.values.cols, block_cols));
  launch("rotary", rotary_kernel, {blocks, kRotaryThreads, sizeof(RotaryShared)}, stream, args,
         block_cols, std::pow(static_cast<double>(args.theta), -2.0 / args.rotated_dims));
}

}  // namespace onmt::kernels
