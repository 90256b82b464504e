// Training that is only timed, for bench and tune.
#pragma once

#include <memory>

#include "onmt/backend/gemm_tuning.h"
#include "onmt/data/update_stream.h"
#include "train/setup/memory_plan.h"
#include "train/step/train_step.h"

// Training that is only timed: `bench` and `tune` save nothing and validate nothing.
namespace onmt {

// One replica of a trial, with its weights loaded and its memory planned.
class TrialReplica {
 public:
  // The replicas of a process share `stream`, which local replica 0 opens.
  TrialReplica(const PreparedRun& run, Replica& replica, StreamSetup place,
               std::unique_ptr<UpdateStream>& stream);

  // Queues the next update, and returns it.
  Update step();

  const MemoryPlan& plan() const { return plan_; }
  Parameters& parameters() { return train_step_.parameters(); }
  double padding_share() const { return train_step_.padding_share(); }

 private:
  const TrainSetup& setup_;
  Replica& replica_;
  std::unique_ptr<UpdateStream>& stream_;
  MemoryPlan plan_;
  TrainStep train_step_;
  std::int64_t step_ = 0;
};

// What the timed updates came to. Tokens are over all ranks; the rest is of one.
struct Throughput {
  double seconds = 0;
  double updates = 0;
  double source_tokens = 0;
  double target_tokens = 0;
  double data_wait_seconds = 0;
  double gemm_flops = 0;
  double tensor_core_flops = 0;
  double padding_share = 0;
  std::int64_t micro_batch_tokens = 0;
  std::size_t peak_bytes = 0;
  double first_loss = 0;  // per token, of the very first update
  double loss = 0;
  double loss_scale = 1;  // at the end
  std::uint32_t skipped_updates = 0;
  std::uint64_t graphs_recorded = 0;  // these two include the warm-up
  std::uint64_t graphs_replayed = 0;

  double target_tokens_per_second() const { return target_tokens / seconds; }
};

// Trains on all devices for about `seconds`, of which the first part is a warm-up.
Throughput measure_throughput(const PreparedRun& run, Devices& devices, double seconds);

// Times every way to run the GEMMs of the first few updates on the first device, a GPU.
GemmTimings time_gemms(const PreparedRun& run, const Devices& devices, double seconds);

}  // namespace onmt
