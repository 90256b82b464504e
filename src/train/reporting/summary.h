// The log lines that open and close a job.
#pragma once

#include <string>
#include <vector>

#include "train/reporting/time_shares.h"
#include "train/setup/memory_plan.h"
#include "train/setup/train_setup.h"

namespace onmt {

// The model, the recipe and the memory plan.
std::vector<std::string> describe_setup(const TrainSetup& setup, const MemoryPlan& plan);

// Each dimension and what it is padded to.
std::string describe_padding(const ModelConfig& model);

// Whether the GEMMs run so far used Tensor Cores; if not, why, and what to change.
std::string describe_tensor_cores(const DeviceInfo& device, const GemmWork& work);

// The GEMM work of all the run's updates so far.
std::string describe_work(const RunState& state);

// Where the time went, what would help most, and how much of the machine was used.
std::vector<std::string> describe_time(const TrainSetup& setup, const TimeShares& time,
                                       const Backend& backend, double cpu_seconds);

// Of all this process's threads.
double process_cpu_seconds();

}  // namespace onmt
