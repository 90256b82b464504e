#pragma once

#include <memory>

#include "comm/team.h"
#include "onmt/backend/cuda.h"
#include "onmt/comm/communicator.h"

namespace onmt {

// The host side of a rank among several. Subclasses carry the gradients.
class TeamCommunicator : public Communicator {
 public:
  TeamCommunicator(Team& team, int rank) : team_(team), rank_(rank) {}

  int rank() const final { return rank_; }
  int size() const final { return team_.roster().world_size(); }
  std::vector<std::string> all_gather(const std::string& mine) final;
  void while_busy(const std::function<void()>& work) final;

 protected:
  Team& team() const { return team_; }
  // The WaitMonitor of every wait for other ranks.
  void watch(double waited);
  virtual std::uint32_t sums_reached() = 0;

 private:
  Team& team_;
  int rank_;
};

// Both are collective calls.
std::unique_ptr<Communicator> make_gloo_communicator(Team& team, Backend& backend);
std::unique_ptr<Communicator> make_nccl_communicator(Team& team, int rank, GpuBackend& backend,
                                                     bool fp32_exchange);

}  // namespace onmt
