// A CUDA stream, and the host's waits for it.
#include "backend/cuda/queue.h"

#include <chrono>
#include <thread>

#include "onmt/base/stopwatch.h"

namespace onmt::cuda {

void poll_until(const std::function<bool()>& done, const WaitMonitor& monitor) {
  // Sleeping takes longer than many waits last, so the first two milliseconds spin.
  constexpr double kSpinSeconds = 0.002;
  const Stopwatch watch;
  while (!done()) {
    const double waited = watch.seconds();
    if (waited < kSpinSeconds) {
      std::this_thread::yield();
    } else {
      monitor(waited);
      std::this_thread::sleep_for(std::chrono::microseconds(waited < 1 ? 50 : 2000));
    }
  }
}

std::uint64_t Marks::record(cudaStream_t stream) {
  Event& event = events_[(latest_ + 1) % events_.size()];
  if (!event) {
    cudaEvent_t created = nullptr;
    check(cudaEventCreateWithFlags(&created, cudaEventDisableTiming), "creating an event");
    event.reset(created);
  }
  check(cudaEventRecord(event.get(), stream), "recording an event");
  return ++latest_;
}

bool Marks::passed(std::uint64_t mark) const {
  const cudaError_t status = cudaEventQuery(event(mark));
  if (status == cudaErrorNotReady) return false;
  check(status, "running queued work");
  return true;
}

Queue::Queue(Priority priority) {
  // CUDA clamps a priority to the card's range, in which lower numbers come first.
  constexpr int kFirst = -100;
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                     priority == Priority::kHigh ? kFirst : 0),
        "creating a stream");
  stream_.reset(stream);
}

void Queue::wait(Backend::Fence fence) {
  if (fence <= passed_) return;
  if (monitor_) {
    poll_until([&] { return marks_.passed(fence); }, monitor_);
  } else {
    check(cudaEventSynchronize(marks_.event(fence)), "running queued work");
  }
  passed_ = fence;
}

}  // namespace onmt::cuda
