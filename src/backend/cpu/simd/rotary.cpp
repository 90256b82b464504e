// Rotary positions.
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN

void run(Context& context, const RotaryArgs& args, const float* turns) {
  const Matrix& values = args.values;
  const std::ptrdiff_t pairs = args.rotated_dims / 2;
  const std::ptrdiff_t step = args.interleaved ? 2 : 1;
  const std::ptrdiff_t partner = args.interleaved ? 1 : pairs;
  const std::ptrdiff_t in_vectors = args.interleaved ? 0 : pairs / kLanes * kLanes;
  const float direction = args.inverse ? -1 : 1;
  context.for_ranges(values.rows, values.cols, [&](Range rows, Scratch& /*scratch*/) HWY_ATTR {
    for (int row = rows.first; row < rows.end; ++row) {
      const float* cosines = turns + 2 * pairs * args.positions[row];
      const float* sines = cosines + pairs;
      for (int head = 0; head < values.cols; head += args.head_stride) {
        float* x = values.row<float>(row) + head;
        std::ptrdiff_t pair = 0;
        for (; pair < in_vectors; pair += kLanes, x += kLanes) {
          const Vec cosine = load(cosines + pair);
          const Vec sine = splat(direction) * load(sines + pair);
          const Vec first = load(x);
          const Vec second = load(x + partner);
          store(first * cosine - second * sine, x);
          store(first * sine + second * cosine, x + partner);
        }
        for (; pair < pairs; ++pair, x += step) {
          const float sine = direction * sines[pair];
          const float first = x[0];
          x[0] = first * cosines[pair] - x[partner] * sine;
          x[partner] = first * sine + x[partner] * cosines[pair];
        }
      }
    }
  });
}

ONMT_SIMD_END
