// Captures steps as CUDA graphs and replays them.
#include "backend/cuda/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backend/cuda/card.h"
#include "onmt/base/log.h"

namespace onmt::cuda {
namespace {

struct NotRecordable : std::exception {};

}  // namespace

void Recorder::replay(const std::string& key, const std::function<void()>& body) {
  if (active_) return body();
  active_ = true;
  const std::unique_ptr<bool, void (*)(bool*)> ending(&active_, [](bool* flag) { *flag = false; });
  ++calls_;

  if (const auto found = recordings_.find(key); found != recordings_.end()) {
    ++use_.replayed;
    const std::shared_ptr<Recording> kept = found->second;  // an interlude may drop all recordings
    return play(*kept);
  }
  const std::uint64_t generation = generation_;
  const std::shared_ptr<Recording> recording = make_room() ? record(body) : nullptr;
  if (!recording) {
    ++use_.unrecorded;
    return body();
  }
  ++use_.recorded;
  // If a buffer moved during the capture, the graph is launched once and not kept: the old memory
  // is freed only after this call.
  if (generation == generation_) {
    nodes_ += recording->nodes;
    recordings_[key] = recording;
  }
  play(*recording);
}

void Recorder::interlude(const std::function<void()>& action) {
  if (!capturing()) return action();
  end_segment(action);
  begin_segment();
}

void Recorder::forget() {
  recordings_.clear();
  nodes_ = 0;
  ++generation_;
}

void Recorder::require_live() const {
  if (capturing()) throw NotRecordable();
}

std::shared_ptr<Recorder::Recording> Recorder::record(const std::function<void()>& body) {
  const std::shared_lock no_frees(capture_lock());
  auto recording = std::make_shared<Recording>();
  const double flops = std::exchange(work_.flops, 0);
  const double tensor_core_flops = std::exchange(work_.tensor_core_flops, 0);
  const auto finish = [&] {
    capturing_ = nullptr;
    recording->flops = std::exchange(work_.flops, flops);
    recording->tensor_core_flops = std::exchange(work_.tensor_core_flops, tensor_core_flops);
  };
  try {
    capturing_ = recording.get();
    begin_segment();
    body();
    end_segment({});
  } catch (const NotRecordable&) {
    finish();
    abandon_capture();
    return nullptr;
  } catch (const CudaFailure& failure) {
    finish();
    abandon_capture();
    log::warning(fmt::format("Running without CUDA graphs, which is slower: {}", failure.what()));
    use_.failure = failure.what();
    max_nodes_ = 0;
    forget();
    return nullptr;
  } catch (...) {
    finish();
    abandon_capture();
    throw;
  }
  finish();
  return recording;
}

void Recorder::begin_segment() {
  // The relaxed mode lets scratch and arenas grow, and leaves other cards' threads alone.
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeRelaxed), "capturing a graph");
}

void Recorder::end_segment(const std::function<void()>& then) {
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream_, &graph), "capturing a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
  std::size_t nodes = 0;
  check(cudaGraphGetNodes(graph, nullptr, &nodes), "capturing a graph");
  cudaGraphExec_t executable = nullptr;
  if (nodes > 0) check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "building a graph");
  capturing_->segments.push_back({decltype(Segment::graph)(executable), then});
  capturing_->nodes += nodes;
}

void Recorder::abandon_capture() {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream_, &status);
  cudaGraph_t graph = nullptr;
  if (status != cudaStreamCaptureStatusNone) cudaStreamEndCapture(stream_, &graph);
  if (graph != nullptr) cudaGraphDestroy(graph);
  cudaGetLastError();
}

// Building a graph costs more than launching its kernels one by one, so a full cache gives up only
// recordings that have gone out of use. Other shapes then run unrecorded.
bool Recorder::make_room() {
  constexpr std::uint64_t kStaleCalls = 1024;
  while (!recordings_.empty() && nodes_ + nodes_ / recordings_.size() > max_nodes_) {
    const auto oldest = std::ranges::min_element(
        recordings_, {}, [](const auto& entry) { return entry.second->last_used; });
    if (calls_ - oldest->second->last_used < kStaleCalls) return false;
    nodes_ -= oldest->second->nodes;
    recordings_.erase(oldest);
  }
  return max_nodes_ > 0;
}

void Recorder::play(Recording& recording) {
  recording.last_used = calls_;
  for (const Segment& segment : recording.segments) {
    if (segment.graph) check(cudaGraphLaunch(segment.graph.get(), stream_), "launching a graph");
    if (segment.then) segment.then();
  }
  work_.flops += recording.flops;
  work_.tensor_core_flops += recording.tensor_core_flops;
}

}  // namespace onmt::cuda
