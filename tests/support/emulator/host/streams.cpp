// Queues work on virtual streams, and runs it when the host waits.
#include "support/emulator/host/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace onmt::emulator {
namespace {

std::string bad_pointer(const Work& work, const Card& card) {
  for (const void* pointer : work.pointers) {
    if (card.memory.holds(pointer, 0)) continue;
    return fmt::format("{} was given {}, which is host memory, freed, or not on card {}", work.name,
                       pointer, card.gpuid);
  }
  return "";
}

void ruin(Card& card, cudaError_t error, const std::string& complaint) {
  if (card.sticky_error != cudaSuccess) return;
  card.sticky_error = error;
  Session::machine().complain(complaint);
}

void execute(const Graph& graph, Card& card) {
  card.memory.open();
  for (const Work& work : graph) {
    const std::string complaint = bad_pointer(work, card);
    if (!complaint.empty()) ruin(card, cudaErrorIllegalAddress, complaint);
    if (card.sticky_error != cudaSuccess) return;
    try {
      work.run();
    } catch (const KernelFault& fault) {
      ruin(card, cudaErrorLaunchFailure, fmt::format("{}: {}", work.name, fault.what()));
    }
  }
}

// Stands for a kernel that has its lanes mixed up: its results are finite, and in the wrong place.
void run_grid_wrongly(const KernelLaunch& launch, GridOptions options) {
  static thread_local std::set<const void*> stored;
  stored.clear();
  options.observer = [](const void* address, bool is_store) {
    if (is_store) stored.insert(address);
  };
  run_grid(launch, options);
  for (const void* address : stored) {
    auto* bytes = static_cast<std::byte*>(const_cast<void*>(address));
    std::swap_ranges(bytes, bytes + 8, bytes + 8);
  }
}

bool step(Stream& stream);

bool step_joint(JointWork& joint) {
  if (joint.arrivals.size() < joint.ranks) return false;
  for (const StreamPoint& arrival : joint.arrivals) {
    if (!arrival.reached()) return step(*arrival.stream);
  }
  for (const StreamPoint& arrival : joint.arrivals) arrival.stream->card.memory.open();
  joint.run();
  joint.over = true;
  joint.arrivals.clear();
  return true;
}

// Finishes the stream's first operation, or one that this waits for. False if all are blocked.
bool step_first(Stream& stream) {
  const Operation& first = stream.pending.front();
  if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&first)) {
    execute(**graph, stream.card);
  } else if (const auto* point = std::get_if<StreamPoint>(&first)) {
    if (!point->reached()) return step(*point->stream);
  } else if (JointWork& joint = *std::get<std::shared_ptr<JointWork>>(first); !joint.over) {
    return step_joint(joint);
  }
  stream.pending.pop_front();
  ++stream.finished;
  return true;
}

bool step(Stream& stream) {
  if (stream.pending.empty() || stream.being_advanced || stream.card.stuck) return false;
  stream.being_advanced = true;
  const bool moved = step_first(stream);
  stream.being_advanced = false;
  return moved;
}

bool step_neighbours(const Stream& stream) {
  return std::ranges::any_of(stream.card.streams, [&](const std::shared_ptr<Stream>& other) {
    return other.get() != &stream && step(*other);
  });
}

}  // namespace

bool StreamPoint::reached() const {
  return !stream || stream->finished >= count;
}

void Stream::forbid_capture(const char* complaint) {
  if (!capture) return;
  capture->invalidated = true;
  throw Refusal{cudaErrorStreamCaptureUnsupported, complaint};
}

bool Stream::submit(Work work) {
  const std::string complaint = bad_pointer(work, card);
  if (!complaint.empty()) throw Refusal{cudaErrorInvalidValue, complaint};
  if (!capture) {
    milliseconds += work.milliseconds;
    pending.emplace_back(std::make_shared<const Graph>(1, std::move(work)));
    return true;
  }
  if (capture->invalidated) throw Refusal{cudaErrorStreamCaptureInvalidated};
  capture->graph.push_back(std::move(work));
  return false;
}

Stream& stream_on_current_card(Session& session, cudaStream_t handle) {
  for (const std::shared_ptr<Stream>& stream : session->current().streams) {
    if (stream.get() == reinterpret_cast<Stream*>(handle)) return *stream;
  }
  throw Refusal{cudaErrorInvalidResourceHandle,
                "the stream is the default one, destroyed, or not of the current card"};
}

bool advance_to(const StreamPoint& point) {
  if (!point.stream) return true;
  Machine& machine = Session::machine();
  const bool neighbours_first = machine.settings.order == ThreadOrder::kReverse;
  while (!point.reached()) {
    if (neighbours_first && step_neighbours(*point.stream)) continue;
    if (!step(*point.stream)) break;
  }
  for (Card& card : machine.cards) {
    if (card.memory.close()) continue;
    ruin(card, cudaErrorIllegalAddress, "work wrote just outside an allocation");
  }
  const cudaError_t error = point.stream->card.sticky_error;
  if (error != cudaSuccess) throw Refusal{error};
  return point.reached();
}

void wait_for(Session& session, const StreamPoint& point) {
  while (!advance_to(point)) session.pause();
}

void wait_for_card(Session& session, Card& card) {
  std::vector<StreamPoint> ends;
  for (const std::shared_ptr<Stream>& stream : card.streams) {
    stream->forbid_capture("memory or a library's handle was freed during a capture");
    if (!stream->pending.empty()) ends.push_back(stream->end());
  }
  if (!ends.empty()) ++card.counters.host_syncs;
  for (const StreamPoint& end : ends) wait_for(session, end);
}

void enqueue_kernel(KernelLaunch launch, cudaStream_t stream) {
  runtime_call([&](Session& session) {
    Stream& target = stream_on_current_card(session, stream);
    const GridOptions options{session->settings.architecture, session->settings.order};
    if (const cudaError_t status = check_geometry(launch, options.architecture)) {
      throw Refusal{status, fmt::format("{} has a geometry that the card refuses", launch.name)};
    }
    Work work{launch.name, std::move(launch.pointers)};
    const bool wrong = session->settings.wrong_kernel == launch.name;
    work.run = [launch = std::move(launch), options, wrong] {
      wrong ? run_grid_wrongly(launch, options) : run_grid(launch, options);
    };
    if (target.submit(std::move(work))) ++target.card.counters.kernel_launches;
  });
}

}  // namespace onmt::emulator
