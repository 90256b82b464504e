// The optimiser step over flat buffers.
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

double scaled_norm(Context& context, const Span& span, float scale) {
  const std::size_t chunks = ceil_div(span.size, kUpdateChunk);
  float* partial = context.shared().take(chunks);
  for_chunks(context, span.size, [&](int chunk, std::size_t first, int count) HWY_ATTR {
    const float* values = static_cast<const float*>(span.data) + first;
    Vec squares = zeros();
    for (int i = 0; i < count; i += kLanes) {
      const Vec value = load(values + i, count - i) * splat(scale);
      squares = hn::MulAdd(value, value, squares);
    }
    partial[chunk] = sum_of(squares);
  });
  double total = 0;
  for (std::size_t chunk = 0; chunk < chunks; ++chunk) total += partial[chunk];
  return std::sqrt(total);
}

struct UpdateFactors {
  float gradient;           // undoes the loss scale and clips
  float first_correction;   // of Adam's moments
  float second_correction;  // likewise
};

void update_chunk(const UpdateArgs& args, UpdateFactors factors, std::size_t first, int count) {
  const auto part = [first](const Span& span) {
    return span ? static_cast<float*>(span.data) + first : nullptr;
  };
  float* master = part(args.master);
  float* gradient = part(args.gradient);
  float* first_moment = part(args.first_moment);
  float* second_moment = part(args.second_moment);
  float* average = args.step->average_weight != 0 ? part(args.average) : nullptr;
  const Vec rate = splat(args.step->learning_rate);
  const Vec decay = splat(1 - args.step->learning_rate * args.weight_decay);
  const Vec average_weight = splat(args.step->average_weight);
  const Vec beta1 = splat(args.beta1);
  const Vec beta2 = splat(args.beta2);
  const Vec epsilon = splat(args.epsilon);
  for (int i = 0; i < count; i += kLanes) {
    const int left = count - i;
    Vec change = load(gradient + i, left) * splat(factors.gradient);
    store(zeros(), gradient + i, left);
    if (first_moment != nullptr) {
      const Vec m = hn::MulAdd(beta1, load(first_moment + i, left), (splat(1) - beta1) * change);
      const Vec v =
          hn::MulAdd(beta2, load(second_moment + i, left), (splat(1) - beta2) * change * change);
      store(m, first_moment + i, left);
      store(v, second_moment + i, left);
      // The floor keeps padding at zero when epsilon is 0.
      const Vec root = hn::Sqrt(v * splat(factors.second_correction)) + epsilon;
      change = m * splat(factors.first_correction) /
               hn::Max(root, splat(std::numeric_limits<float>::min()));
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

void skip_update(Context& context, const UpdateArgs& args) {
  OptimizerState& state = *args.state;
  ++state.skipped_updates;
  ++state.skipped_streak;
  state.clean_streak = 0;
  if (args.scale_window > 0) state.loss_scale = std::max(state.loss_scale / 2, 1.0F);
  for_chunks(context, args.gradient.size, [&](int /*chunk*/, std::size_t first, int count) {
    std::memset(args.gradient.part(first, count).data, 0, count * sizeof(float));
  });
}

}  // namespace

void run(Context& context, const UpdateArgs& args) {
  OptimizerState& state = *args.state;
  state.gradient_norm =
      static_cast<float>(scaled_norm(context, args.gradient, 1 / state.loss_scale));
  if (!std::isfinite(state.gradient_norm)) {
    skip_update(context, args);
    return;
  }
  const float clip =
      args.max_norm > 0 ? std::min(1.0F, args.max_norm / (state.gradient_norm + 1e-6F)) : 1;
  const double updates = ++state.applied_updates;
  const auto correction = [updates](double beta) {
    return static_cast<float>(1 / (1 - std::pow(beta, updates)));
  };
  const UpdateFactors factors{clip / state.loss_scale, correction(args.beta1),
                              correction(args.beta2)};
  for_chunks(context, args.master.size, [&](int /*chunk*/, std::size_t first, int count) HWY_ATTR {
    update_chunk(args, factors, first, count);
  });
  state.skipped_streak = 0;
  ++state.clean_streak;
  if (args.scale_window > 0 && state.clean_streak >= args.scale_window) {
    state.loss_scale = std::min(state.loss_scale * 2, kMaxLossScale);
    state.clean_streak = 0;
  }
}

ONMT_SIMD_END
