// The CUDA runtime's functions for streams, events and graphs.
#include <utility>

#include "support/emulator/host/streams.h"

using namespace onmt::emulator;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUevent_st {
  Card* card;
  bool timed;
  StreamPoint point;
  double milliseconds = 0;
  bool polled = false;  // since it was last recorded
};

struct CUgraph_st {
  Card* card;
  std::shared_ptr<const Graph> graph;
};

struct CUgraphExec_st : CUgraph_st {
  bool launched = false;
};

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned /*flags*/,
                                         int /*priority*/) {
  return runtime_call([&](Session& session) {
    Card& card = session->current();
    card.streams.push_back(std::make_shared<Stream>(card));
    *handle = reinterpret_cast<cudaStream_t>(card.streams.back().get());
  });
}

// Work that is still queued runs when something else waits for it, or for the whole card.
cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return runtime_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    if (stream.pending.empty()) std::erase(stream.card.streams, stream.shared_from_this());
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned /*flags*/) {
  return runtime_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    stream.forbid_capture("a capture depends on work outside it");
    stream.pending.emplace_back(event->point);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return runtime_call([&](Session& session) {
    *event = new CUevent_st{&session->current(), (flags & cudaEventDisableTiming) == 0};
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call([&](Session& /*session*/) { delete event; });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return runtime_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    insist(event->card == &stream.card, "an event was recorded on another card's stream",
           cudaErrorInvalidResourceHandle);
    stream.forbid_capture("an event was recorded inside a capture");
    *event = {event->card, event->timed, stream.end(), stream.milliseconds};
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call([&](Session& session) {
    ++event->card->counters.host_syncs;
    wait_for(session, event->point);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call([&](Session& /*session*/) {
    insist(start->timed && end->timed, "an event without timing was timed",
           cudaErrorInvalidResourceHandle);
    insist(end->point.reached(), "an event was timed before it had passed", cudaErrorNotReady);
    *milliseconds = static_cast<float>(end->milliseconds - start->milliseconds);
  });
}

// The first query runs nothing, so code that asks only once never finds its work done.
cudaError_t cudaEventQuery(cudaEvent_t event) {
  bool reached = false;
  const cudaError_t status = runtime_call([&](Session& /*session*/) {
    const bool first = !std::exchange(event->polled, true);
    if (first) ++event->card->counters.host_syncs;
    reached = (!first || event->point.reached()) && advance_to(event->point);
  });
  return status == cudaSuccess && !reached ? cudaErrorNotReady : status;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    insist(!stream.capture, "a capture began inside another", cudaErrorIllegalState);
    stream.capture = Capture{.mode = mode};
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return runtime_call([&](Session& session) {
    const std::optional<Capture>& capture = stream_on_current_card(session, handle).capture;
    *status = capture ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
    if (capture && capture->invalidated) *status = cudaStreamCaptureStatusInvalidated;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return runtime_call([&](Session& session) {
    *graph = nullptr;
    Stream& stream = stream_on_current_card(session, handle);
    std::optional<Capture> capture = std::exchange(stream.capture, std::nullopt);
    if (!capture) throw Refusal{cudaErrorIllegalState, "no capture has begun"};
    insist(!capture->invalidated && !session->has(Fault::kNoCapture), "",
           cudaErrorStreamCaptureInvalidated);
    *graph = new CUgraph_st{&stream.card, std::make_shared<const Graph>(std::move(capture->graph))};
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return runtime_call([&](Session& /*session*/) {
    insist(nodes == nullptr, "only counting a graph's nodes is modelled");
    *count = graph->graph->size();
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return runtime_call([&](Session& session) {
    insist(graph->card == &session->current(), "a graph was built on another card");
    *executable = new CUgraphExec_st{*graph};
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return runtime_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    insist(executable->card == &stream.card, "a graph was launched on another card");
    stream.forbid_capture("a graph was launched inside a capture");
    std::shared_ptr<const Graph> graph = executable->graph;
    if (std::exchange(executable->launched, true) && session->has(Fault::kWrongReplay)) {
      graph =
          std::make_shared<const Graph>(graph->begin(), graph->begin() + std::ssize(*graph) / 2);
    }
    for (const Work& work : *graph) stream.milliseconds += work.milliseconds;
    stream.pending.emplace_back(graph);
    ++stream.card.counters.graph_launches;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call([&](Session& /*session*/) { delete graph; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_call([&](Session& /*session*/) { delete executable; });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
