// The gradient's norm, the decision on overflow and clipping, then one pass over all buffers.
// Threads take 4 floats at a time, so that a warp's accesses are contiguous.
#include <algorithm>

#include "kernels/launchers.h"
#include "kernels/several.cuh"

namespace onmt::kernels {
namespace {

constexpr int kQuad = 4;
constexpr int kNormBlocks = 1024;
constexpr int kLeastQuadsPerThread = 4;

struct UpdateScratch {
  double squares[kNormBlocks];
  double total;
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

// Each block of a grid's row writes its share of the sum.
ONMT_DEVICE void sum_block_squares(const Span& gradient, const OptimizerState* state,
                                   double* block_squares) {
  const float unscale = state != nullptr ? 1 / state->loss_scale : 1.0F;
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
  if (thread_index() == 0) block_squares[block_x()] = total;
}

ONMT_KERNEL(kFlatThreads, 4)
gradient_squares_kernel(Span gradient, const OptimizerState* state, double* block_squares) {
  sum_block_squares(gradient, state, block_squares);
}

// One block for each sum.
ONMT_KERNEL(kFlatThreads, 4) sum_squares_each_kernel(Several<SumSquaresArgs> several) {
  const SumSquaresArgs& args = several.of[block_y()];
  sum_block_squares(args.values, args.state, args.sum);
}

// Every thread of the block gets the sum.
ONMT_DEVICE double sum_of(const double* values, int count) {
  double sum = 0;
  for (int i = thread_index(); i < count; i += block_threads()) sum += values[i];
  return block_reduce(sum, Sum(), shared_memory<ReduceSlots>());
}

// One block.
ONMT_KERNEL(kFlatThreads, 1) total_squares_kernel(const double* parts, int count, double* total) {
  const double sum = sum_of(parts, count);
  if (thread_index() == 0) *total = sum;
}

// 1 / (1 - beta^steps), without cancellation.
ONMT_DEVICE float bias_correction(float beta, std::uint32_t steps) {
  return -1 / expm1f(static_cast<float>(steps) * logf(beta));
}

ONMT_DEVICE UpdatePlan decide(const PlanUpdateArgs& args, float norm, OptimizerState& state) {
  const bool dynamic = args.scale_window != 0;
  state.gradient_norm = norm;
  if (!isfinite(norm)) {
    ++state.skipped_updates;
    ++state.skipped_streak;
    state.clean_streak = 0;
    if (dynamic) state.loss_scale = fmaxf(state.loss_scale / 2, 1);
    return {0, 0, 0, 0, 1};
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
          bias_correction(args.beta2, state.applied_updates), state.applied_updates, 0};
}

// One warp.
ONMT_KERNEL(kWarpSize, 1) plan_update_kernel(PlanUpdateArgs args) {
  const double squares = sum_of(args.squares, args.count);
  if (thread_index() == 0)
    *args.plan = decide(args, static_cast<float>(sqrt(squares)), *args.state);
}

// SGD, or Adam (Kingma and Ba 2015) with decoupled decay (Loshchilov and Hutter 2019).
ONMT_DEVICE void update_quad(const UpdateArgs& args) {
  const std::size_t at = own_quad();
  if (at >= args.master.size) return;
  const UpdatePlan plan = *args.plan;
  const Span cleared = args.keep_gradient ? Span() : args.gradient;
  if (plan.skip != 0) return store_quad(cleared, at, {});
  const float factor = args.is_direction ? 1.0F : plan.gradient_factor;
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
    float direction = gradient.value[i] * factor;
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
  store_quad(cleared, at, {});
  store_quad(args.master, at, master);
  store_quad(args.first_moment, at, first);
  store_quad(args.second_moment, at, second);
  store_quad(averaged, at, average);
  if (!args.compute) return;
  if (args.compute.dtype == DType::kF16) store_rounded<DType::kF16>(args.compute, at, master);
  if (args.compute.dtype == DType::kBF16) store_rounded<DType::kBF16>(args.compute, at, master);
}

ONMT_KERNEL(kFlatThreads, 4) apply_update_kernel(UpdateArgs args) {
  update_quad(args);
}

ONMT_KERNEL(kFlatThreads, 4) update_each_kernel(Several<UpdateArgs> several) {
  update_quad(several.of[block_y()]);
}

int blocks_for(const Span& span) {
  return static_cast<int>(ceil_div<std::size_t>(span.size, kFlatThreads * kQuad));
}

}  // namespace

std::size_t scratch_bytes(const SumSquaresArgs& /*args*/) {
  return sizeof(UpdateScratch);
}

void sum_squares(const SumSquaresArgs& args, void* scratch, cudaStream_t stream) {
  double* const parts = static_cast<UpdateScratch*>(scratch)->squares;
  const int blocks = std::min(ceil_div(blocks_for(args.values), kLeastQuadsPerThread), kNormBlocks);
  launch("gradient_squares", gradient_squares_kernel,
         {dim3(blocks), kFlatThreads, sizeof(ReduceSlots)}, stream, args.values, args.state, parts);
  launch("total_squares", total_squares_kernel, {dim3(1), kFlatThreads, sizeof(ReduceSlots)},
         stream, parts, blocks, args.sum);
}

void sum_squares_each(std::span<const SumSquaresArgs> all, void* scratch, cudaStream_t stream) {
  in_few_launches(
      all, [](const SumSquaresArgs& args) { return args.values.size; },
      [&](const SumSquaresArgs& args) { sum_squares(args, scratch, stream); },
      [&](const Several<SumSquaresArgs>& several, int count, std::size_t /*largest*/) {
        launch("sum_squares_each", sum_squares_each_kernel,
               {dim3(1, count), kFlatThreads, sizeof(ReduceSlots)}, stream, several);
      });
}

void plan_update(const PlanUpdateArgs& args, cudaStream_t stream) {
  launch("plan_update", plan_update_kernel, {dim3(1), kWarpSize, sizeof(ReduceSlots)}, stream,
         args);
}

std::size_t scratch_bytes(const UpdateArgs& /*args*/) {
  return sizeof(UpdateScratch);
}

void update(const UpdateArgs& args, void* scratch, cudaStream_t stream) {
  UpdateArgs planned = args;
  if (args.plan == nullptr) {
    auto* const work = static_cast<UpdateScratch*>(scratch);
    sum_squares({args.gradient, args.state, &work->total}, scratch, stream);
    plan_update(PlanUpdateArgs::of(args, &work->total, &work->plan), stream);
    planned.plan = &work->plan;
  }
  launch("apply_update", apply_update_kernel, {dim3(blocks_for(args.master)), kFlatThreads}, stream,
         planned);
}

void update_each(std::span<const UpdateArgs> all, cudaStream_t stream) {
  in_few_launches(
      all, [](const UpdateArgs& args) { return args.master.size; },
      [&](const UpdateArgs& args) { update(args, nullptr, stream); },
      [&](const Several<UpdateArgs>& several, int count, std::size_t largest) {
        const dim3 blocks(ceil_div(static_cast<int>(largest), kFlatThreads * kQuad), count);
        launch("update_each", update_each_kernel, {blocks, kFlatThreads}, stream, several);
      });
}

}  // namespace onmt::kernels
