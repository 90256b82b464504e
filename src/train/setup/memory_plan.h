// Plans the memory of a run: what its TrainStep is, and the micro-batch that fits a device.
#pragma once

#include <cstddef>

#include "onmt/comm/communicator.h"
#include "train/setup/train_setup.h"
#include "train/step/memory_fit.h"

namespace onmt {

// `sharded` comes from the plan.
StepSpec step_spec(const TrainSetup& setup, bool sharded = false);

// The largest micro-batch worth having that fits `available` bytes; see fit_memory.
MemoryPlan plan_memory(const TrainSetup& setup, const DeviceInfo& device, int ranks,
                       std::size_t available);

// The same for this replica's back end, agreed among all ranks.
MemoryPlan plan_memory(const TrainSetup& setup, const Backend& backend, Communicator& communicator);

// The most bytes of a checkpoint that wait in host memory for the disk.
std::size_t save_queue_bytes(const TrainSetup& setup);
// What starting and saving take on the host of rank 0, however many cards it has.
std::size_t host_bytes_for_weights(const TrainSetup& setup);

}  // namespace onmt
