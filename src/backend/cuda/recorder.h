// Captures steps as CUDA graphs and replays them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/status.h"
#include "onmt/backend/backend.h"

namespace onmt::cuda {

// An estimate of the card's memory that one launch takes in a graph. Drivers before CUDA 12.4 give
// each 64 KiB, by PyTorch's notes on CUDAGraph Trees.
constexpr std::size_t graph_node_bytes(int driver_cuda_version) {
  return driver_cuda_version < 12040 ? 65536 : 2048;
}

// Backend::replay as CUDA graphs. A recording is a row of graphs with the interludes between them.
// Nothing runs until all of it has been captured, so a failed capture has no effect.
class Recorder {
 public:
  // All recordings together hold about `max_nodes`; 0 turns recording off. `work` is kept up to
  // date for replayed GEMMs.
  Recorder(cudaStream_t stream, std::size_t max_nodes, GemmWork& work)
      : stream_(stream), max_nodes_(max_nodes), work_(work) {}

  void replay(const std::string& key, const std::function<void()>& body);
  void interlude(const std::function<void()>& action);
  void forget();
  // For set-up that has to wait for the card. Inside a capture it unwinds the body, which then runs
  // unrecorded this once.
  void require_live() const;

  const GraphUse& use() const { return use_; }
  bool capturing() const { return capturing_ != nullptr; }
  // Work has been captured that is not yet all queued.
  bool active() const { return active_; }

 private:
  struct Segment {
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;  // null if there was no work
    std::function<void()> then;
  };
  struct Recording {
    std::vector<Segment> segments;
    std::size_t nodes = 0;
    double flops = 0;
    double tensor_core_flops = 0;
    std::uint64_t last_used = 0;
  };

  // Null if capturing failed.
  std::shared_ptr<Recording> record(const std::function<void()>& body);
  void begin_segment();
  void end_segment(const std::function<void()>& then);
  void abandon_capture();
  bool make_room();
  void play(Recording& recording);

  cudaStream_t stream_;
  std::size_t max_nodes_;
  GemmWork& work_;
  GraphUse use_;
  std::unordered_map<std::string, std::shared_ptr<Recording>> recordings_;
  std::size_t nodes_ = 0;
  std::uint64_t calls_ = 0;       // of `replay`
  std::uint64_t generation_ = 0;  // grows with every `forget`
  Recording* capturing_ = nullptr;
  bool active_ = false;
};

}  // namespace onmt::cuda
