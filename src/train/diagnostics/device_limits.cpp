// Measures a device's GEMM rate and memory bandwidth.
#include "train/diagnostics/device_limits.h"

#include <limits>
#include <vector>

#include "onmt/backend/buffer.h"
#include "onmt/base/random.h"
#include "onmt/base/stopwatch.h"

namespace onmt {
namespace {

// Sizes double until one call takes this long, or memory runs short.
constexpr double kLongEnoughSeconds = 0.005;
constexpr std::size_t kMostBytes = std::size_t{1} << 30;

double best_seconds_of(Backend& backend, const std::function<void()>& work) {
  double best = std::numeric_limits<double>::infinity();
  for (int attempt = 0; attempt < 4; ++attempt) best = std::min(best, seconds_of(backend, work));
  return best;
}

std::size_t room_on(const Backend& backend) {
  return std::min(backend.memory_use().available() / 2, kMostBytes);
}

double gemm_rate(Backend& backend) {
  const DType dtype = backend.info().dtype;
  const std::size_t room = room_on(backend);
  double best = 0;
  double seconds = 0;
  for (int size = 64; seconds < kLongEnoughSeconds; size *= 2) {
    const auto elements = static_cast<std::size_t>(size) * size;
    if (best > 0 && 2 * elements * size_of(dtype) > room) break;
    // A GPU multiplies zeros with less power, and so at a higher clock.
    std::vector<float> values(elements);
    Random random(0, "bench");
    for (float& value : values) value = static_cast<float>(random.uniform() - 0.5);
    const Buffer in = Buffer::from_floats(backend, values);
    const Buffer out = Buffer::on_device(backend, in.bytes());
    const Matrix factor{in.data(), dtype, size, size, size};
    seconds = best_seconds_of(backend, [&] {
      backend.gemm({.a = factor,
                    .b = factor,
                    .c = {out.data(), dtype, size, size, size},
                    .transpose_b = true,
                    .b_is_weight = true});
    });
    backend.weights_changed();
    best = std::max(best, 2.0 * size * static_cast<double>(elements) / seconds);
  }
  return best;
}

// A GPU's activations stream through its memory, so its largest copy counts. A CPU's are meant to
// stay in cache, so its fastest does.
double copy_rate(Backend& backend) {
  const std::size_t room = room_on(backend);
  double rate = 0;
  double seconds = 0;
  for (std::size_t bytes = 1 << 16; seconds < kLongEnoughSeconds; bytes *= 2) {
    if (rate > 0 && 2 * bytes > room) break;
    const Buffer from = Buffer::zeroed(backend, bytes);
    const Buffer to = Buffer::on_device(backend, bytes);
    seconds = best_seconds_of(
        backend, [&] { backend.convert(from.span(DType::kF32), to.span(DType::kF32)); });
    const double this_rate = 2 * static_cast<double>(bytes) / seconds;
    rate = backend.info().works_in_cache() ? std::max(rate, this_rate) : this_rate;
  }
  return rate;
}

}  // namespace

double seconds_of(Backend& backend, const std::function<void()>& work) {
  constexpr double kShortSeconds = 0.0005;
  constexpr int kRepeats = 8;
  backend.synchronize();
  Stopwatch watch;
  work();
  backend.synchronize();
  const double once = watch.lap();
  if (!backend.info().is_asynchronous() || once > kShortSeconds) return once;
  for (int i = 0; i < kRepeats; ++i) work();
  backend.synchronize();
  return watch.seconds() / kRepeats;
}

DeviceLimits measure_limits(Backend& backend) {
  return {gemm_rate(backend), copy_rate(backend)};
}

}  // namespace onmt
