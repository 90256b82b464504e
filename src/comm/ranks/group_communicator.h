// The communicator of a rank in a process group.
#pragma once

#include <memory>

#include "comm/ranks/process_group.h"
#include "onmt/backend/cuda.h"
#include "onmt/comm/communicator.h"

namespace onmt {

// The host side of a rank among several. Subclasses carry the gradients.
class GroupCommunicator : public Communicator {
 public:
  GroupCommunicator(ProcessGroup& group, int rank) : group_(group), rank_(rank) {}

  int rank() const final { return rank_; }
  int size() const final { return group_.peers().world_size(); }
  std::vector<std::string> all_gather(const std::string& mine) final;
  void while_busy(const std::function<void()>& work) final;

 protected:
  ProcessGroup& group() const { return group_; }
  // The WaitMonitor of every wait for other ranks.
  void watch(double waited);
  virtual std::uint32_t sums_reached() = 0;

 private:
  ProcessGroup& group_;
  int rank_;
};

// Both are collective calls.
std::unique_ptr<Communicator> make_gloo_communicator(ProcessGroup& group, Backend& backend);
std::unique_ptr<Communicator> make_nccl_communicator(ProcessGroup& group, int rank,
                                                     GpuBackend& backend, bool fp32_exchange);

}  // namespace onmt
