// Finds the fastest way to run each kind of GEMM.
#include "backend/cuda/gemm/gemm_timer.h"

#include <algorithm>
#include <limits>

#include "backend/cuda/recorder.h"
#include "onmt/backend/buffer.h"

namespace onmt::cuda {
namespace {

constexpr int kCallsPerAttempt = 4;
constexpr int kAttempts = 3;
// Another way must be this much faster than the default, so that noise does not choose.
constexpr float kLeastSpeedUp = 1.03F;
constexpr float kNever = std::numeric_limits<float>::infinity();

Event timing_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDefault), "timing a GEMM");
  return Event(event);
}

}  // namespace

GemmTimer::GemmTimer(const Card& card, GemmRunner& runner, double seconds)
    : card_(card),
      runner_(runner),
      seconds_(seconds),
      start_(timing_event()),
      end_(timing_event()) {}

void GemmTimer::visit(const GemmArgs& args) {
  const std::string kind = runner_.kind_of(args);
  if (!seen_.insert(kind).second) return;
  const std::size_t bytes = size_of(args.c.dtype) * args.c.rows * args.c.stride;
  if (watch_.seconds() > seconds_ || 2 * bytes > card_.backend.memory_use().available()) {
    ++timings_.kinds_left_out;
    return;
  }
  const Buffer result = Buffer::zeroed(card_.backend, bytes);
  const Buffer sums = Buffer::zeroed(card_.backend, args.a.cols * sizeof(float));
  GemmArgs copy = args;
  copy.c.data = result.data();
  if (copy.a_column_sums) copy.a_column_sums.data = sums.data();
  time_ways(copy, kind);
  ++timings_.kinds;
}

void GemmTimer::time_ways(const GemmArgs& args, const std::string& kind) {
  const std::vector<GemmRunner::Way> ways = runner_.ways(args);
  const GemmRunner::Way* fastest = &ways.front();
  float least = kNever;
  for (const GemmRunner::Way& way : ways) {
    try {
      const float time = milliseconds_of(args, way, 1.2F * least);
      if (time < least) fastest = &way;
      least = std::min(least, time);
    } catch (const CudaFailure&) {
      card_.backend.synchronize();  // which throws if the card has failed, and not only this way
    }
  }
  if (fastest == &ways.front()) return;
  // The card's clock drifts as it warms up, so the two are timed again back to back.
  const float usual = milliseconds_of(args, ways.front(), kNever);
  if (kLeastSpeedUp * milliseconds_of(args, *fastest, kNever) > usual) return;
  timings_.choices.push_back(kind + ":" + fastest->name());
}

// Timed as a graph, which is how it will run. A small GEMM takes less time than launching it does.
float GemmTimer::milliseconds_of(const GemmArgs& args, const GemmRunner::Way& way, float hopeless) {
  runner_.run(args, way);  // loads its code, and grows the scratch memory
  GemmWork uncounted;
  Recorder recorder(card_.stream, std::numeric_limits<std::size_t>::max(), uncounted);
  const auto replay = [&] {
    recorder.replay("", [&] {
      for (int call = 0; call < kCallsPerAttempt; ++call) runner_.run(args, way);
    });
  };
  replay();
  float least = kNever;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    check(cudaEventRecord(start_.get(), card_.stream), "timing a GEMM");
    replay();
    check(cudaEventRecord(end_.get(), card_.stream), "timing a GEMM");
    check(cudaEventSynchronize(end_.get()), "timing a GEMM");
    float time = 0;
    check(cudaEventElapsedTime(&time, start_.get(), end_.get()), "timing a GEMM");
    least = std::min(least, time);
    if (least > hopeless) break;
  }
  return least;
}

}  // namespace onmt::cuda
