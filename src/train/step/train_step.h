// One update: forward, backward, the sum over ranks and the optimiser.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "onmt/backend/uploader.h"
#include "onmt/comm/communicator.h"
#include "onmt/data/update.h"
#include "train/step/objectives/objective.h"
#include "train/step/parameters.h"
#include "train/step/thread_replicas.h"

namespace onmt {

// Runs one replica's share of updates and of scoring. The host does not wait for the device here,
// beyond staying at most one update ahead of it.
class TrainStep {
 public:
  TrainStep(Backend& backend, Communicator& communicator, const StepSpec& spec);

  Backend& backend() { return backend_; }
  Arena& arena() { return arena_; }
  Parameters& parameters() { return parameters_; }

  // Makes room for micro-batches up to `limit`, whose activations take `arena_bytes`.
  void reserve(const BatchSize& limit, std::size_t arena_bytes);

  // Update number `step`, from 1: forward and backward over each micro-batch, the sum over ranks,
  // and the optimiser. The losses add up in the device's counters.
  void train(const Update& update, std::int64_t step, std::uint64_t seed, double learning_rate);

  // The first half of `train`: forward and backward, on this rank alone. It leaves the losses in
  // the counters and the gradients in `parameters()`. Call it once after a `load` or an update.
  void compute_gradients(const Update& update, std::int64_t step, std::uint64_t seed);

  // The summed losses of `batches`, without dropout. It waits for the result.
  LossTotals score(const Weights& weights, const std::vector<MicroBatch>& batches);

  // Of the rows trained on so far, those that held no token.
  double padding_share() const {
    return 1 - tokens_computed_ / static_cast<double>(rows_computed_);
  }
  // Time that the host has spent exchanging gradients. A GPU does that without the host.
  double exchange_seconds() const { return exchange_seconds_; }

 private:
  struct DeviceBatch {
    const StepInputs* step = nullptr;
    std::vector<SeqBatch> sources, targets;  // one for each view
  };
  // What one micro-batch does besides adding to the gradients.
  struct Turn {
    bool overwrites = false;  // see Tape::overwrite_projections
    bool exchanges = false;   // it starts each bucket's sum as soon as that is complete
  };

  // Packs the batch into `words`; `place` says where the device then finds them.
  DeviceBatch pack(const Objective& objective, const StepInputs& inputs, const MicroBatch& batch,
                   std::vector<std::int32_t>& words,
                   const std::function<const std::int32_t*()>& place) const;
  DeviceBatch upload(const Objective& objective, const StepInputs& inputs, const MicroBatch& batch);
  StepInputs inputs_of(const Update& update, std::int64_t step, std::uint64_t seed) const;
  // Returns where `inputs` are on the device.
  const StepInputs* accumulate(const Update& update, std::int64_t step, const StepInputs& inputs,
                               bool exchange);
  void accumulate(const ThreadReplica& replica, const DeviceBatch& batch, std::int64_t step,
                  Turn turn);
  // Starts the sums of the buckets that lie within [complete_from, unsent_end), the last first, and
  // returns the new `unsent_end`.
  std::size_t send_buckets(std::size_t complete_from, std::size_t unsent_end);

  Backend& backend_;
  Communicator& communicator_;
  const StepSpec spec_;
  Objectives objectives_;
  Parameters parameters_;
  Arena arena_;
  Uploader uploader_;
  ThreadReplica whole_;
  ThreadReplicas thread_replicas_;
  bool may_use_threads_ = false;
  Buffer score_totals_;
  std::vector<std::int32_t> words_;
  std::atomic<std::int64_t> rows_computed_ = 0;
  double tokens_computed_ = 0;
  double exchange_seconds_ = 0;
};

}  // namespace onmt
