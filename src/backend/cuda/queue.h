// A CUDA stream, and the host's waits for it.
#pragma once

#include <array>
#include <cstdint>

#include "backend/cuda/status.h"
#include "onmt/backend/cuda.h"

namespace onmt::cuda {

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

// Calls `done` until it is true, and `monitor` in between.
void poll_until(const std::function<bool()>& done, const WaitMonitor& monitor);

// Numbered marks in a stream. Only the latest ones are kept: an older number stands for the mark
// that took its place, which is later, so waiting for it is still safe.
class Marks {
 public:
  // Marks count from 1.
  std::uint64_t record(cudaStream_t stream);
  std::uint64_t latest() const { return latest_; }
  cudaEvent_t event(std::uint64_t mark) const { return events_[mark % events_.size()].get(); }
  bool passed(std::uint64_t mark) const;

 private:
  std::array<Event, 128> events_;
  std::uint64_t latest_ = 0;
};

// One stream and the host's waits for it.
class Queue {
 public:
  enum class Priority : std::uint8_t { kNormal, kHigh };
  explicit Queue(Priority priority = Priority::kNormal);

  cudaStream_t stream() const { return stream_.get(); }
  // With a monitor, waits poll instead of blocking in the driver.
  void set_monitor(WaitMonitor monitor) { monitor_ = std::move(monitor); }

  Backend::Fence fence() { return marks_.record(stream()); }
  void wait(Backend::Fence fence);
  void synchronize() { wait(fence()); }

 private:
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Marks marks_;
  Backend::Fence passed_ = 0;
  WaitMonitor monitor_;
};

}  // namespace onmt::cuda
