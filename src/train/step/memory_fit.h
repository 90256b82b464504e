// Finds the largest micro-batch with which a TrainStep fits a device, or else what would fit.
#pragma once

#include <cstddef>
#include <string>

#include "onmt/data/update.h"
#include "train/step/step_spec.h"

namespace onmt {

// One device's memory in training, found by running a TrainStep on a planning back end.
struct MemoryPlan {
  BatchSize limit;                   // larger batches are split
  std::size_t parameter_bytes = 0;   // weights, gradients, the optimiser's state and the average
  std::size_t activation_bytes = 0;  // at the limit
  std::size_t scratch_bytes = 0;     // an allowance for the back end and for validation
  bool sharded = false;              // as StepSpec::sharded must be
  Words notes;                       // for the log

  std::size_t bytes() const { return parameter_bytes + activation_bytes + scratch_bytes; }
};

// The work that must fit.
struct MemoryDemand {
  StepSpec step;
  BatchSize unsplit;           // the largest share of an update that one rank can get
  std::int64_t longest = 0;    // the rows of the longest sentence
  int micro_batch_tokens = 0;  // 0 chooses
  std::int64_t last_step = 0;  // which needs the most, since an objective may begin late
  Sharding sharding = Sharding::kAuto;
  bool pretrained = false;  // LoRA is then a way to make it fit
};

struct MemorySupply {
  DeviceInfo device;
  int ranks = 1;
  std::size_t available = 0;  // bytes on each
};

// Throws DeviceError if not even the longest sentence fits. The message names the settings with
// which it would.
MemoryPlan fit_memory(const MemoryDemand& demand, const MemorySupply& supply);

// What -gpu_memory `limit` leaves for a plan, on the kind of card whose context is smallest.
std::size_t gpu_bytes_for_plan(std::size_t limit, int ranks);

// The tensors of one checkpoint.
std::size_t checkpoint_bytes(const StepSpec& step);

}  // namespace onmt
