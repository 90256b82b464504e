// Sums gradients between cards with NCCL.
#include "backend/cuda/collectives.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "kernels/launchers.h"
#include "onmt/backend/gpu_reserves.h"

namespace onmt::cuda {
namespace {

// Only gradients are summed, and never in fp16. For a gather, any type of the same size will do.
ncclDataType_t wire_type(const Span& values) {
  return values.dtype == DType::kF32 ? ncclFloat32 : ncclBfloat16;
}

}  // namespace

std::string new_nccl_id() {
  const Nccl api;
  ncclUniqueId id{};
  if (const ncclResult_t status = api.ncclGetUniqueId(&id); status != ncclSuccess) {
    throw CudaFailure(fmt::format("NCCL cannot start: {}. NCCL_DEBUG=INFO shows why",
                                  api.ncclGetErrorString(status)));
  }
  return {id.internal, sizeof id.internal};
}

Collectives::Collectives(const GpuGroup& group, bool narrow, DeviceMemory& memory)
    : monitor_(group.monitor),
      call_monitor_(group.start_monitor ? group.start_monitor : group.monitor),
      rank_(group.rank),
      communicator_(nullptr, api_.ncclCommAbort) {
  memory.set_aside(kNcclBytes);
  if (narrow) wire_ = {memory.allocate(kWireBytes), DType::kBF16, kWireBytes / 2};

  ncclUniqueId id{};
  require(group.id.size() == sizeof id.internal, "an NCCL id has the wrong size");
  std::memcpy(id.internal, group.id.data(), sizeof id.internal);
  ncclConfig_t config{.blocking = 0};
  ncclComm_t communicator = nullptr;
  const ncclResult_t status =
      api_.ncclCommInitRankConfig(&communicator, group.size, id, group.rank, &config);
  communicator_.reset(communicator);
  complete(status, "connecting the cards");
}

void Collectives::follow(cudaStream_t compute) {
  if (!communicator_) throw CudaFailure("the job has failed, and its collectives were abandoned");
  check(cudaStreamWaitEvent(queue_.stream(), ready_.event(ready_.record(compute)), 0),
        "ordering streams");
}

void Collectives::start_sum(const Span& gradients, cudaStream_t compute) {
  follow(compute);
  if (!wire_) return all_reduce(gradients);
  for (std::size_t first = 0; first < gradients.size; first += wire_.size) {
    const Span piece = gradients.part(first, std::min(wire_.size, gradients.size - first));
    const Span narrowed = wire_.part(0, piece.size);
    kernels::convert(piece, narrowed, queue_.stream());
    all_reduce(narrowed);
    kernels::convert(narrowed, piece, queue_.stream());
    check(cudaGetLastError(), "converting gradients");
  }
}

void Collectives::start_scatter_sum(const Span& all, const Span& mine, cudaStream_t compute) {
  follow(compute);
  const bool narrow = wire_ && all.size <= wire_.size;
  // In place, NCCL wants the result where this rank's piece is.
  const Span sent = narrow ? wire_.part(0, all.size) : all;
  const Span received = narrow ? wire_.part(rank_ * mine.size, mine.size) : mine;
  if (narrow) kernels::convert(all, sent, queue_.stream());
  complete(api_.ncclReduceScatter(sent.data, received.data, mine.size, wire_type(sent), ncclSum,
                                  communicator_.get(), queue_.stream()),
           "summing gradients");
  if (narrow) kernels::convert(received, mine, queue_.stream());
  check(cudaGetLastError(), "converting gradients");
}

void Collectives::start_gather(const Span& mine, const Span& all, cudaStream_t compute) {
  follow(compute);
  complete(api_.ncclAllGather(mine.data, all.data, mine.size, wire_type(mine), communicator_.get(),
                              queue_.stream()),
           "gathering weights");
  call_monitor_ = monitor_;
}

void Collectives::finish_sums(cudaStream_t compute) {
  check(cudaStreamWaitEvent(compute, done_.event(done_.record(queue_.stream())), 0),
        "ordering streams");
}

std::uint32_t Collectives::sums_reached() {
  while (reached_ < ready_.latest() && ready_.passed(reached_ + 1)) ++reached_;
  return static_cast<std::uint32_t>(reached_);
}

void Collectives::watch(double waited) const {
  monitor_(waited);
  if (communicator_) expect(state(), "summing gradients");
}

void Collectives::all_reduce(const Span& values) {
  complete(api_.ncclAllReduce(values.data, values.data, values.size, wire_type(values), ncclSum,
                              communicator_.get(), queue_.stream()),
           "summing gradients");
  call_monitor_ = monitor_;
}

ncclResult_t Collectives::state() const {
  ncclResult_t result = ncclSuccess;
  const ncclResult_t asked = api_.ncclCommGetAsyncError(communicator_.get(), &result);
  return asked == ncclSuccess ? result : asked;
}

// Until a non-blocking call completes, its work is not even in the stream.
void Collectives::complete(ncclResult_t status, const char* doing) const {
  expect(status, doing);
  poll_until([&] { return (status = state()) != ncclInProgress; }, call_monitor_);
  expect(status, doing);
}

void Collectives::expect(ncclResult_t status, const char* doing) const {
  if (status == ncclSuccess || status == ncclInProgress) return;
  throw CudaFailure(fmt::format("NCCL failed while {}: {}. NCCL_DEBUG=INFO shows why", doing,
                                api_.ncclGetErrorString(status)));
}

}  // namespace onmt::cuda
