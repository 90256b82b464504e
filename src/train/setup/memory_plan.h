// Plans a device's memory, and the micro-batch that fits it.
#pragma once

#include <cstddef>
#include <string>

#include "onmt/comm/communicator.h"
#include "onmt/data/update.h"
#include "train/setup/train_setup.h"
#include "train/step/step_spec.h"

namespace onmt {

StepSpec step_spec(const TrainSetup& setup);

// One device's memory in training, found by running the model on a planning back end.
struct MemoryPlan {
  BatchSize limit;                   // larger batches are split
  std::size_t parameter_bytes = 0;   // weights, gradients, moments and the average
  std::size_t activation_bytes = 0;  // at the limit
  std::size_t scratch_bytes = 0;     // an allowance for the back end and for validation

  std::size_t bytes() const { return parameter_bytes + activation_bytes + scratch_bytes; }
};

// The largest micro-batch worth having that fits `available` bytes. Throws DeviceError, saying what
// is needed, if not even the longest sentence fits.
MemoryPlan plan_memory(const TrainSetup& setup, const DeviceInfo& device, int ranks,
                       std::size_t available);

// The same for this replica's back end, agreed among all ranks.
MemoryPlan plan_memory(const TrainSetup& setup, const Backend& backend, Communicator& communicator);

}  // namespace onmt
