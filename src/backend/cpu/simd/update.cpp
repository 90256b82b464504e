// The optimiser step over flat buffers, and the operations that optimisers are made of.
#include <numeric>

#include "backend/cpu/simd/dropout.h"
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

constexpr std::size_t kUpdateChunk = 16384;

// Calls body(chunk, first, count) on the chunks of a flat buffer.
template <typename Body>
void for_chunks(Context& context, std::size_t size, const Body& body) {
  context.run(static_cast<int>(ceil_div(size, kUpdateChunk)),
              [&](int chunk, Scratch& /*scratch*/) HWY_ATTR {
                const std::size_t first = chunk * kUpdateChunk;
                body(chunk, first, static_cast<int>(std::min(kUpdateChunk, size - first)));
              });
}

void update_chunk(const UpdateArgs& args, const UpdatePlan& plan, std::size_t first, int count) {
  const auto part = [first](const Span& span) {
    return span ? static_cast<float*>(span.data) + first : nullptr;
  };
  float* master = part(args.master);
  float* gradient = part(args.gradient);
  float* first_moment = part(args.first_moment);
  float* second_moment = part(args.second_moment);
  float* average = args.step->average_weight != 0 ? part(args.average) : nullptr;
  const Vec factor = splat(args.is_direction ? 1 : plan.gradient_factor);
  const Vec first_correction = splat(plan.first_correction);
  const Vec second_correction = splat(plan.second_correction);
  const bool clears = !args.keep_gradient;
  const Vec rate = splat(args.step->learning_rate);
  const Vec decay = splat(1 - args.step->learning_rate * args.weight_decay);
  const Vec average_weight = splat(args.step->average_weight);
  const Vec beta1 = splat(args.beta1);
  const Vec beta2 = splat(args.beta2);
  const Vec epsilon = splat(args.epsilon);
  for (int i = 0; i < count; i += kLanes) {
    const int left = count - i;
    Vec change = load(gradient + i, left) * factor;
    if (clears) store(zeros(), gradient + i, left);
    if (first_moment != nullptr) {
      const Vec m = hn::MulAdd(beta1, load(first_moment + i, left), (splat(1) - beta1) * change);
      const Vec v =
          hn::MulAdd(beta2, load(second_moment + i, left), (splat(1) - beta2) * change * change);
      store(m, first_moment + i, left);
      store(v, second_moment + i, left);
      // The floor keeps padding at zero when epsilon is 0.
      const Vec root = hn::Sqrt(v * second_correction) + epsilon;
      change = m * first_correction / hn::Max(root, splat(std::numeric_limits<float>::min()));
    }
    const Vec weight = hn::NegMulAdd(rate, change, load(master + i, left) * decay);
    store(weight, master + i, left);
    if (average != nullptr) {
      const Vec old = load(average + i, left);
      store(hn::MulAdd(average_weight, weight - old, old), average + i, left);
    }
  }
  if (args.compute) {
    from_floats(master, args.compute.part(first, count).data, args.compute.dtype, count);
  }
}

UpdatePlan decide(const PlanUpdateArgs& args, float norm, OptimizerState& state) {
  const bool dynamic = args.scale_window > 0;
  state.gradient_norm = norm;
  if (!std::isfinite(norm)) {
    ++state.skipped_updates;
    ++state.skipped_streak;
    state.clean_streak = 0;
    if (dynamic) state.loss_scale = std::max(state.loss_scale / 2, 1.0F);
    return {.skip = 1};
  }
  const float clip = args.max_norm > 0 ? std::min(1.0F, args.max_norm / (norm + 1e-6F)) : 1;
  const std::uint32_t updates = ++state.applied_updates;
  const auto correction = [updates](double beta) {
    return static_cast<float>(1 / (1 - std::pow(beta, updates)));
  };
  const UpdatePlan plan{clip / state.loss_scale, correction(args.beta1), correction(args.beta2),
                        updates};
  state.skipped_streak = 0;
  ++state.clean_streak;
  if (dynamic && state.clean_streak >= args.scale_window) {
    state.loss_scale = std::min(state.loss_scale * 2, kMaxLossScale);
    state.clean_streak = 0;
  }
  return plan;
}

}  // namespace

void run(Context& context, const SumSquaresArgs& args) {
  const float unscale = args.state != nullptr ? 1 / args.state->loss_scale : 1;
  const std::size_t chunks = ceil_div(args.values.size, kUpdateChunk);
  float* partial = context.shared().take(chunks);
  for_chunks(context, args.values.size, [&](int chunk, std::size_t first, int count) HWY_ATTR {
    const float* values = static_cast<const float*>(args.values.data) + first;
    Vec squares = zeros();
    for (int i = 0; i < count; i += kLanes) {
      const Vec value = load(values + i, count - i) * splat(unscale);
      squares = hn::MulAdd(value, value, squares);
    }
    partial[chunk] = sum_of(squares);
  });
  *args.sum = std::accumulate(partial, partial + chunks, 0.0);
}

void run(Context& /*context*/, const PlanUpdateArgs& args) {
  const double squares = std::accumulate(args.squares, args.squares + args.count, 0.0);
  *args.plan = decide(args, static_cast<float>(std::sqrt(squares)), *args.state);
}

void run(Context& context, const UpdateArgs& args) {
  UpdatePlan plan;
  if (args.plan != nullptr) {
    plan = *args.plan;
  } else {
    double squares = 0;
    run(context, SumSquaresArgs{args.gradient, args.state, &squares});
    run(context, PlanUpdateArgs::of(args, &squares, &plan));
  }
  for_chunks(context, args.master.size, [&](int /*chunk*/, std::size_t first, int count) HWY_ATTR {
    if (plan.skip == 0) {
      update_chunk(args, plan, first, count);
    } else if (!args.keep_gradient) {
      std::memset(args.gradient.part(first, count).data, 0, count * sizeof(float));
    }
  });
  context.weights().clear_trained();
}

void run(Context& context, const CombineArgs& args) {
  if (args.plan != nullptr && args.plan->skip != 0) return;
  float a_weight = args.a_weight;
  if (args.plan != nullptr) a_weight *= args.plan->gradient_factor;
  if (args.squares != nullptr) {
    a_weight /= static_cast<float>(std::sqrt(*args.squares)) + kNormEpsilon;
  }
  const int cols = args.out.cols;
  context.for_ranges(args.out.rows, cols, [&](Range rows, Scratch& scratch) HWY_ATTR {
    RowMask mask(args.dropout, cols, scratch);
    const Vec first_weight = splat(a_weight);
    const Vec second_weight = splat(args.b_weight);
    for (int row = rows.first; row < rows.end; ++row) {
      const float* a = args.a.row<float>(row);
      const float* b = optional_row(args.b, row);
      float* out = args.out.row<float>(row);
      const KeptValues kept = mask.draw(row, cols);
      for (int col = 0; col < cols; col += kLanes) {
        const Vec first = kept.apply(load(a + col, cols - col), col) * first_weight;
        store(hn::MulAdd(load_optional(b, col, cols), second_weight, first), out + col, cols - col);
      }
    }
  });
}

ONMT_SIMD_END
