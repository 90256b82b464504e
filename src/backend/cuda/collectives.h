// Sums gradients between cards with NCCL.
#pragma once

#include "backend/cuda/memory.h"
#include "backend/cuda/queue.h"
#include "backend/cuda/vendor/libraries.h"

namespace onmt::cuda {

std::string new_nccl_id();

// One card's NCCL communicator and the stream on which its sums overlap the compute stream. NCCL
// has no deadline of its own, so it runs in non-blocking mode and every wait polls.
class Collectives {
 public:
  // `narrow` sends gradients as bf16: it has fp32's range, so no loss scale can overflow it.
  Collectives(const GpuGroup& group, bool narrow, DeviceMemory& memory);

  void start_sum(const Span& gradients, cudaStream_t compute);
  void start_scatter_sum(const Span& all, const Span& mine, cudaStream_t compute);
  void start_gather(const Span& mine, const Span& all, cudaStream_t compute);
  void finish_sums(cudaStream_t compute);
  std::uint32_t sums_reached();
  // A WaitMonitor: it throws if the group's monitor does, or if NCCL has failed.
  void watch(double waited) const;
  // Ends the sums that are under way. Only the destructor may follow.
  void abort() { communicator_.reset(); }

 private:
  // Makes the next call wait for the work queued on `compute`.
  void follow(cudaStream_t compute);
  void all_reduce(const Span& values);
  ncclResult_t state() const;
  void complete(ncclResult_t status, const char* doing) const;
  void expect(ncclResult_t status, const char* doing) const;

  Nccl api_;
  WaitMonitor monitor_;
  // Of NCCL's own calls. Its start lasts until the first sum is queued, which connects the cards.
  WaitMonitor call_monitor_;
  int rank_;
  Queue queue_{Queue::Priority::kHigh};
  Span wire_;    // staging for narrowed gradients; absent in fp32
  Marks ready_;  // in the compute stream, one per sum
  Marks done_;
  std::uint64_t reached_ = 0;
  std::unique_ptr<ncclComm, decltype(&ncclCommAbort)> communicator_;
};

}  // namespace onmt::cuda
