// The gradient's norm, the decision on overflow and clipping, then one pass over all buffers.
// Threads take 4 floats at a time, so that a warp's accesses are contiguous.
#include <algorithm>

#include "kernels/launchers.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

constexpr int kQuad = 4;
constexpr int kNormBlocks = 1024;
constexpr int kLeastQuadsPerThread = 4;

struct UpdatePlan {
  float gradient_factor;  // unscales and clips
  float first_correction;
  float second_correction;
  bool skip;
};

struct UpdateScratch {
  double squares[kNormBlocks];
  UpdatePlan plan;
};

struct Quad {
  float value[kQuad] = {};
};

// Zeros for an absent span.
ONMT_DEVICE Quad load_quad(const Span& span, std::size_t at) {
  Quad quad;
  if (!span) return quad;
  const Words4 words = load16(static_cast<const float*>(span.data) + at);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) quad.value[i] = float_of(words.word[i]);
  return quad;
}

ONMT_DEVICE void store_quad(const Span& span, std::size_t at, const Quad& quad) {
  if (!span) return;
  const float* value = quad.value;
  store16(static_cast<float*>(span.data) + at,
          {{bits_of(value[0]), bits_of(value[1]), bits_of(value[2]), bits_of(value[3])}});
}

template <DType kType>
ONMT_DEVICE void store_rounded(const Span& span, std::size_t at, const Quad& quad) {
  static_cast<uint2*>(span.data)[at / kQuad] = {pack_pair<kType>(quad.value[0], quad.value[1]),
                                                pack_pair<kType>(quad.value[2], quad.value[3])};
}

ONMT_DEVICE std::size_t own_quad() {
  return (static_cast<std::size_t>(block_index().x) * kFlatThreads + thread_index()) * kQuad;
}

ONMT_KERNEL(kFlatThreads, 4)
gradient_squares_kernel(Span gradient, const OptimizerState* state, UpdateScratch* scratch) {
  const float unscale = 1 / state->loss_scale;
  const std::size_t step = static_cast<std::size_t>(grid_blocks().x) * kFlatThreads * kQuad;
  float squares = 0;
#pragma unroll 4
  for (std::size_t at = own_quad(); at < gradient.size; at += step) {
    const Words4 words = load16(static_cast<const float*>(gradient.data) + at);
#pragma unroll
    for (const std::uint32_t word : words.word) {
      const float value = float_of(word) * unscale;
      squares += value * value;
    }
  }
  const double total = block_reduce(double{squares}, Sum(), shared_memory<ReduceSlots>());
  if (thread_index() == 0) scratch->squares[block_x()] = total;
}

// 1 / (1 - beta^steps), without cancellation.
ONMT_DEVICE float bias_correction(float beta, std::uint32_t steps) {
  return -1 / expm1f(static_cast<float>(steps) * logf(beta));
}

ONMT_DEVICE UpdatePlan decide(const UpdateArgs& args, float norm, OptimizerState& state) {
  const bool dynamic = args.scale_window != 0;
  state.gradient_norm = norm;
  if (!isfinite(norm)) {
    ++state.skipped_updates;
    ++state.skipped_streak;
    state.clean_streak = 0;
    if (dynamic) state.loss_scale = fmaxf(state.loss_scale / 2, 1);
    return {0, 0, 0, true};
  }
  const float clip = args.max_norm > 0 ? fminf(1, args.max_norm / (norm + 1e-6F)) : 1.0F;
  const float factor = clip / state.loss_scale;
  ++state.applied_updates;
  state.skipped_streak = 0;
  ++state.clean_streak;
  if (dynamic && state.clean_streak >= args.scale_window) {
    state.loss_scale = fminf(state.loss_scale * 2, kMaxLossScale);
    state.clean_streak = 0;
  }
  return {factor, bias_correction(args.beta1, state.applied_updates),
          bias_correction(args.beta2, state.applied_updates), false};
}

// One block.
ONMT_KERNEL(kFlatThreads, 1)
plan_update_kernel(UpdateArgs args, int blocks, UpdateScratch* scratch) {
  double squares = 0;
  for (int block = thread_index(); block < blocks; block += kFlatThreads) {
    squares += scratch->squares[block];
  }
  squares = block_reduce(squares, Sum(), shared_memory<ReduceSlots>());
  if (thread_index() == 0)
    scratch->plan = decide(args, static_cast<float>(sqrt(squares)), *args.state);
}

// SGD, or Adam (Kingma and Ba 2015) with decoupled decay (Loshchilov and Hutter 2019).
ONMT_KERNEL(kFlatThreads, 4) apply_update_kernel(UpdateArgs args, const UpdateScratch* scratch) {
  const std::size_t at = own_quad();
  if (at >= args.master.size) return;
  const UpdatePlan plan = scratch->plan;
  if (plan.skip) return store_quad(args.gradient, at, {});
  const float rate = args.step->learning_rate;
  const float average_weight = args.step->average_weight;
  const Span averaged = average_weight != 0 ? args.average : Span();
  const Quad gradient = load_quad(args.gradient, at);
  Quad master = load_quad(args.master, at);
  Quad first = load_quad(args.first_moment, at);
  Quad second = load_quad(args.second_moment, at);
  Quad average = load_quad(averaged, at);
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    float direction = gradient.value[i] * plan.gradient_factor;
    if (args.first_moment) {
      first.value[i] = args.beta1 * first.value[i] + (1 - args.beta1) * direction;
      second.value[i] = args.beta2 * second.value[i] + (1 - args.beta2) * direction * direction;
      const float spread = sqrtf(second.value[i] * plan.second_correction) + args.epsilon;
      // Padding has neither moment, and must stay zero even when epsilon is.
      direction = spread == 0 ? 0.0F : first.value[i] * plan.first_correction / spread;
    }
    master.value[i] = master.value[i] * (1 - rate * args.weight_decay) - rate * direction;
    average.value[i] += average_weight * (master.value[i] - average.value[i]);
  }
  store_quad(args.gradient, at, {});
  store_quad(args.master, at, master);
  store_quad(args.first_moment, at, first);
  store_quad(args.second_moment, at, second);
  store_quad(averaged, at, average);
  if (!args.compute) return;
  if (args.compute.dtype == DType::kF16) store_rounded<DType::kF16>(args.compute, at, master);
  if (args.compute.dtype == DType::kBF16) store_rounded<DType::kBF16>(args.compute, at, master);
}

}  // namespace

std::size_t scratch_bytes(const UpdateArgs& /*args*/) {
  return sizeof(UpdateScratch);
}

void update(const UpdateArgs& args, void* scratch, cudaStream_t stream) {
  auto* const work = static_cast<UpdateScratch*>(scratch);
  const auto blocks =
      static_cast<int>(ceil_div<std::size_t>(args.master.size, kFlatThreads * kQuad));
  const int norm_blocks = std::min(ceil_div(blocks, kLeastQuadsPerThread), kNormBlocks);
  launch("gradient_squares", gradient_squares_kernel,
         {dim3(norm_blocks), kFlatThreads, sizeof(ReduceSlots)}, stream, args.gradient, args.state,
         work);
  launch("plan_update", plan_update_kernel, {dim3(1), kFlatThreads, sizeof(ReduceSlots)}, stream,
         args, norm_blocks, work);
  launch("apply_update", apply_update_kernel, {dim3(blocks), kFlatThreads}, stream, args, work);
}

}  // namespace onmt::kernels
