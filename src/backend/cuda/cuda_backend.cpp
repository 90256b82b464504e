// The back end for one NVIDIA card.
#include "backend/cuda/cuda_backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <exception>

#include "backend/cuda/gemm/peak_rates.h"
#include "onmt/backend/gpu_reserves.h"

namespace onmt {
namespace cuda {
namespace {

constexpr std::size_t kStagingBytes = std::size_t{4} << 20;

int arch_of(const cudaDeviceProp& card) {
  return card.major * 10 + card.minor;
}

DeviceInfo describe_card(const CudaOptions& options, const cudaDeviceProp& card) {
  const std::string name = fmt::format("{} ({})", options.label, card.name);
  if (options.precision == Precision::kBf16 && arch_of(card) < 80) {
    throw DeviceError(fmt::format("{} is sm_{} and has no bf16, which needs sm_80. Use fp16", name,
                                  arch_of(card)));
  }
  DeviceInfo info = describe_gpu(name, options.precision, options.memory_bytes);
  info.peak_flops = peak_flops(card.name, info.dtype);
  info.logit_bytes = options.logit_chunk_bytes;
  return info;
}

// Graphs take memory on the card too, so their cache gets a share of the limit.
std::size_t reserve_graph_nodes(DeviceMemory& memory) {
  constexpr std::size_t kMostNodes = 262144;
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  const std::size_t node_bytes = graph_node_bytes(driver);
  const std::size_t bytes = std::min(memory.use().limit / kGraphShare, kMostNodes * node_bytes);
  memory.set_aside(bytes);
  return std::max<std::size_t>(bytes / node_bytes, 1);
}

}  // namespace

CudaBackend::CudaBackend(const CudaOptions& options, const cudaDeviceProp& card)
    : options_(options),
      info_(describe_card(options, card)),
      memory_(options.label, options.memory_limit, arch_of(card), options.card_bytes),
      gemms_(options, {memory_, arch_of(card), queue_.stream(),
                       [this](std::size_t bytes) { return reserve(scratch_, bytes); }}),
      recorder_(queue_.stream(), options.graphs ? reserve_graph_nodes(memory_) : 0, work_),
      attention_(options, {*this, memory_, recorder_, arch_of(card), queue_.stream(),
                           [this](std::size_t bytes) { return reserve(scratch_, bytes); }}),
      staging_(memory_.allocate_pinned(kStagingBytes)) {}

CudaBackend::~CudaBackend() {
  cudaSetDevice(options_.device);
}

cudaStream_t CudaBackend::stream() const {
  check(cudaSetDevice(options_.device), "choosing the card");
  return queue_.stream();
}

cudaStream_t CudaBackend::live_stream() const {
  require(!recorder_.capturing(), "a replayed body copies, waits or communicates");
  return stream();
}

void* CudaBackend::allocate(std::size_t bytes) {
  stream();
  free_retired_if_safe();
  return memory_.allocate(bytes);
}

void* CudaBackend::allocate_pinned(std::size_t bytes) {
  stream();
  return memory_.allocate_pinned(bytes);
}

void CudaBackend::release(void* memory) noexcept {
  memory_.retire(memory);
  free_retired_if_safe();
}

void CudaBackend::free_retired_if_safe() noexcept {
  if (!memory_.has_retired() || recorder_.active()) return;
  // While an exception unwinds, the other ranks have yet to hear that this one has failed.
  if (collectives_ && std::uncaught_exceptions() > 0) return;
  cudaSetDevice(options_.device);
  if (collectives_) {
    try {
      finish_sums();
      synchronize();
    } catch (const Error&) {
      collectives_->abort();  // the next wait or sum reports the failure
    }
  }
  memory_.free_retired();
}

void* CudaBackend::reserve(Scratch& scratch, std::size_t bytes) {
  if (bytes <= scratch.bytes) return scratch.data;
  // Headroom keeps slowly growing batches from dropping the recordings again and again.
  const std::size_t grown = std::max(bytes, scratch.bytes + scratch.bytes / 4);
  if (scratch.data != nullptr) {
    recorder_.forget();
    release(std::exchange(scratch, {}).data);
  }
  scratch = {allocate(grown), grown};
  return scratch.data;
}

// Both directions pass through pinned memory: a copy of pageable memory would block inside the
// driver, beyond the reach of the deadline.
void CudaBackend::upload(void* device, const void* host, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
    const std::size_t piece = std::min(kStagingBytes, bytes - done);
    std::memcpy(staging_, static_cast<const std::byte*>(host) + done, piece);
    upload_async(static_cast<std::byte*>(device) + done, staging_, piece);
    synchronize();
  }
}

void CudaBackend::download(void* host, const void* device, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
    const std::size_t piece = std::min(kStagingBytes, bytes - done);
    check(cudaMemcpyAsync(staging_, static_cast<const std::byte*>(device) + done, piece,
                          cudaMemcpyDeviceToHost, live_stream()),
          "copying from the card");
    synchronize();
    std::memcpy(static_cast<std::byte*>(host) + done, staging_, piece);
  }
}

void CudaBackend::upload_async(void* device, const void* pinned, std::size_t bytes) {
  if (bytes == 0) return;
  check(cudaMemcpyAsync(device, pinned, bytes, cudaMemcpyHostToDevice, live_stream()),
        "copying to the card");
}

void CudaBackend::zero(void* device, std::size_t bytes) {
  if (bytes > 0) check(cudaMemsetAsync(device, 0, bytes, stream()), "clearing memory");
}

Backend::Fence CudaBackend::fence() {
  live_stream();
  return queue_.fence();
}

void CudaBackend::wait(Fence fence) {
  live_stream();
  queue_.wait(fence);
  // After an abort the queue drains, but what it computed is worthless.
  if (collectives_) collectives_->watch(0);
}

void CudaBackend::replay(const std::string& key, const std::function<void()>& body) {
  stream();
  if (gemm_timer_) return body();
  recorder_.replay(key, body);
  free_retired_if_safe();
}

void CudaBackend::interlude(const std::function<void()>& action) {
  recorder_.interlude(action);
}

void CudaBackend::forget_recordings() {
  stream();
  recorder_.forget();
}

std::string CudaBackend::new_group_id() {
  stream();
  return new_nccl_id();
}

void CudaBackend::join(const GpuGroup& group) {
  live_stream();
  try {
    collectives_.emplace(group, info_.dtype != DType::kF32 && !group.fp32_exchange, memory_);
  } catch (const OutOfMemory& error) {
    throw DeviceError(error.what());
  }
  queue_.set_monitor([this](double waited) { collectives().watch(waited); });
}

void CudaBackend::leave() noexcept {
  cudaSetDevice(options_.device);
  queue_.set_monitor({});
  collectives_.reset();
}

Collectives& CudaBackend::collectives() {
  if (!collectives_) throw InternalError("a card that is in no group was asked to communicate");
  return *collectives_;
}

void CudaBackend::start_sum(const Span& gradients) {
  collectives().start_sum(gradients, live_stream());
}

void CudaBackend::start_scatter_sum(const Span& all, const Span& mine) {
  collectives().start_scatter_sum(all, mine, live_stream());
}

void CudaBackend::start_gather(const Span& mine, const Span& all) {
  collectives().start_gather(mine, all, live_stream());
}

void CudaBackend::finish_sums() {
  collectives().finish_sums(live_stream());
}

std::uint32_t CudaBackend::sums_reached() {
  stream();
  return collectives_ ? collectives_->sums_reached() : 0;
}

}  // namespace cuda

std::unique_ptr<GpuBackend> make_cuda_backend(const CudaOptions& options) {
  if (options.precision == Precision::kInt8) {
    throw UserError("-precision int8 runs on the CPU only. On a GPU, use -precision fp16");
  }
  try {
    cuda::check(cudaSetDevice(options.device), "opening the card");
    cudaDeviceProp card{};
    cuda::check(cudaGetDeviceProperties(&card, options.device), "opening the card");
    return std::make_unique<cuda::CudaBackend>(options, card);
  } catch (const cuda::CudaFailure& failure) {
    throw DeviceError(
        fmt::format("{} cannot be used: {}. Another process may fill it; 'onmt "
                    "devices' shows the load",
                    options.label, failure.what()));
  } catch (const OutOfMemory& error) {
    throw DeviceError(error.what());
  }
}

}  // namespace onmt
