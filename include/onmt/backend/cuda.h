// Finds NVIDIA GPUs and makes back ends for them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "onmt/backend/backend.h"

// NVIDIA GPUs. A program gets these functions by linking onmt_gpu_real or onmt_gpu_virtual.
namespace onmt {

struct GpuCard {
  int gpuid = 0;  // as -gpuid counts: from 1, among the visible cards
  std::string name;
  std::string uuid;
  int arch = 0;  // 75 for sm_75
  std::size_t total_bytes = 0;
  std::size_t used_bytes = 0;
  int utilization = -1;  // percent; -1 if unknown
  int processes = 0;
  std::string problem;  // cause and cure, if this card cannot be used

  bool has_bf16() const { return arch >= 80; }
};

struct GpuInventory {
  std::vector<GpuCard> cards;
  std::string driver;   // its version; empty if unknown
  std::string problem;  // cause and cure, if no GPU can be used
};

// The cards that CUDA_VISIBLE_DEVICES leaves visible. It creates no context.
GpuInventory list_gpus();

// Hides every other card from this process, so that cards[i] becomes CUDA device i, and checks the
// driver and the libraries. It must precede every other CUDA call. Throws DeviceError.
void claim_gpus(const std::vector<GpuCard>& cards, bool with_collectives);

// The memory of a claimed card, by CUDA's own number for it. NVML hides the total in a MIG
// container and on a card that shares the host's memory, and GpuCard::total_bytes is then 0.
std::size_t total_gpu_bytes(int device);

// Throws DeviceError if cuBLASLt, or NCCL when it is wanted, cannot be loaded. It creates no
// context.
void check_gpu_libraries(bool with_collectives);

enum class AttentionProvider : std::uint8_t { kAuto, kNative, kCudnn };

struct CudaOptions {
  int device = 0;  // CUDA's own number, from 0
  std::string label = "GPU 1";
  Precision precision = Precision::kFp32;
  std::size_t memory_limit = 0;  // context included; 0 for all that is free
  bool graphs = true;
  bool epilogues = true;  // bias, ReLU and the bias's gradient may run inside the GEMM
  std::size_t logit_chunk_bytes = std::size_t{256} << 20;
  AttentionProvider attention = AttentionProvider::kAuto;
  std::size_t memory_bytes = 0;           // see describe_gpu
  std::vector<std::string> gemm_choices;  // what `onmt tune` measured; see gemm_tuning.h
  // What all back ends on this card hold, if they share `memory_limit`; else null.
  std::shared_ptr<std::atomic<std::size_t>> card_bytes;
};

// Called again and again while the host waits for other ranks, with the seconds waited so far. It
// ends the wait by throwing.
using WaitMonitor = std::function<void(double)>;

struct GpuGroup {
  std::string id;  // from one rank's new_group_id
  int rank = 0;
  int size = 1;
  bool fp32_exchange = false;  // otherwise 16-bit training exchanges bf16
  WaitMonitor monitor;
  WaitMonitor start_monitor;  // watches NCCL's start, which can take minutes; empty: `monitor`
};

// A back end that can also sum gradients with other cards; see Communicator.
class GpuBackend : public Backend {
 public:
  virtual std::string new_group_id() = 0;
  // Returns once every rank has joined. From then on `group.monitor` watches every wait.
  virtual void join(const GpuGroup& group) = 0;
  // Abandons any sums under way and drops the monitor.
  virtual void leave() noexcept = 0;
  virtual void start_sum(const Span& gradients) = 0;
  virtual void start_scatter_sum(const Span& all, const Span& mine);
  virtual void start_gather(const Span& mine, const Span& all);
  virtual void finish_sums() = 0;
  // How many of the sums started so far the card has got to. It tells which rank is stuck.
  virtual std::uint32_t sums_reached() = 0;
};

// What -gpu_memory sets aside for the CUDA context and the libraries' code on a card. It is an
// estimate, since NVML cannot tell one process's share from inside a container.
constexpr std::size_t context_allowance(int arch) {
  if (arch < 80) return std::size_t{384} << 20;
  return std::size_t{arch < 90 ? 576U : 832U} << 20;
}

// Throws DeviceError if the card cannot be used, or not with this precision.
std::unique_ptr<GpuBackend> make_cuda_backend(const CudaOptions& options);

}  // namespace onmt
