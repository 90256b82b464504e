// Virtual streams and the work in them.
#pragma once

#include <cstdint>
#include <variant>

#include "support/emulator/host/machine.h"

// Streams are queues that run only when the host waits, and only as far as it waits. A missing wait
// therefore always gives a wrong result.
namespace onmt::emulator {

// A kernel, a GEMM, a copy or a fill.
struct Work {
  std::string name;
  std::vector<const void*> pointers;  // to device memory, checked again just before it runs
  std::function<void()> run;
  float milliseconds = 1;  // made up, for events to measure
};
using Graph = std::vector<Work>;

// The moment at which a stream has finished its first `count` operations.
struct StreamPoint {
  std::shared_ptr<Stream> stream;
  std::uint64_t count = 0;

  bool reached() const;
};

// An operation in several streams, which runs once all of them stand before it.
struct JointWork {
  std::size_t ranks = 0;
  std::vector<StreamPoint> arrivals;
  std::function<void()> run;
  bool over = false;
};

using Operation =
    std::variant<std::shared_ptr<const Graph>, StreamPoint, std::shared_ptr<JointWork>>;

struct Capture {
  Graph graph;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  bool invalidated = false;
};

struct Stream : std::enable_shared_from_this<Stream> {
  explicit Stream(Card& owner) : card(owner) {}

  StreamPoint end() { return {shared_from_this(), finished + pending.size()}; }
  // Throws Refusal, and spoils the capture, if there is one.
  void forbid_capture(const char* complaint);
  // Queues or captures `work`, after checking its pointers. True if it was queued.
  bool submit(Work work);

  Card& card;
  std::deque<Operation> pending;
  std::uint64_t finished = 0;
  double milliseconds = 0;  // of all work queued so far
  std::optional<Capture> capture;
  bool being_advanced = false;
};

// The stream behind a handle, which must belong to the current card. Throws Refusal.
Stream& stream_on_current_card(Session& session, cudaStream_t handle);

// Runs what can run towards `point`, on any card, and tells whether it was reached. Throws the
// card's error as a Refusal.
bool advance_to(const StreamPoint& point);
void wait_for(Session& session, const StreamPoint& point);
// The wait that freeing memory, or destroying a library's handle, implies.
void wait_for_card(Session& session, Card& card);

}  // namespace onmt::emulator
