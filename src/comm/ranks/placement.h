// Finds this process's place in the job from the launcher's variables.
#pragma once

#include <string>
#include <vector>

#include "onmt/comm/devices.h"

namespace onmt {

// Where this process stands in its job. A slot is a launcher's task, or a rank of -gpu_ranks; the
// job starts when all are taken.
struct Placement {
  std::vector<int> slots = {0};
  int total_slots = 1;
  std::string launcher;  // "srun", "mpirun", "torchrun" or empty
  std::string job;       // the launcher's id for the job, if it has one
  int local_process = 0;
  int local_processes = 1;
  std::string host;  // where slot 0 listens
  int port = 0;

  bool distributed() const { return std::ssize(slots) < total_slots; }
};

// From the options and the launchers' environment variables. Throws UserError.
Placement find_placement(const DeviceOptions& options);

// The first host of a Slurm node list such as "gpu[07-09,12],login1".
std::string first_slurm_host(const std::string& list);
// The tasks on node `node` according to a list such as "2(x3),1"; 0 if it does not say.
int slurm_tasks_on_node(const std::string& list, int node);

}  // namespace onmt
