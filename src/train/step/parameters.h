// One replica's weights, gradients and optimiser state.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "onmt/backend/buffer.h"
#include "onmt/checkpoint/checkpoint.h"
#include "onmt/comm/communicator.h"
#include "train/step/optimizers/optimizer.h"
#include "train/step/shards.h"
#include "train/step/step_spec.h"

namespace onmt {

// What the device keeps count of, together so that one copy reads it.
struct DeviceCounters {
  LossTotals loss;
  OptimizerState optimizer;
};

// Two groups of parameters, each with flat buffers of its own.
//  - Frozen ones exist once, in the back end's dtype. Checkpoints get them from the tensors that
//    were loaded, so they are never rounded.
//  - Trainable ones have a gradient and, in 16 bits or when sharded, a copy that the layers read.
//    Their fp32 values, average and optimiser state are whole, or this rank's shard.
// When sharded, all ranks must call the methods marked "collective" together.
// parameters.cpp has the update, and parameter_files.cpp the loading and saving.
class Parameters {
 public:
  // Allocates; the values are undefined until `load`.
  Parameters(Backend& backend, Communicator& communicator, const StepSpec& spec);

  // `weights`, adapters included, is the average where `state` has raw weights. A tensor that
  // lacks any of the optimiser's states starts all of them at zero. Returns whether any had them.
  bool load(const TensorMap& weights, const TrainingState& state);
  // Fills in the checkpoint's tensors. Those that must come from the device get only their shapes.
  void describe(Checkpoint& checkpoint) const;
  // Collective: gives `sink` the values of those tensors. A rank that saves nothing passes none.
  void stream(const std::function<void(TensorPiece)>& sink);

  // Of this rank's share, and of its average.
  bool weights_are_finite();

  DeviceCounters read_counters();
  void write_counters(const DeviceCounters& counters);
  void clear_loss_totals() { backend_.zero(&counters_on_device()->loss, sizeof(LossTotals)); }
  DeviceCounters* counters_on_device() const { return counters_.as<DeviceCounters>(); }

  const Weights& training_weights() const { return training_weights_; }
  const ParamViews& gradient_views() const { return gradient_views_; }
  Span gradients() const { return gradients_.span(DType::kF32).part(0, store_.trainable_size()); }
  const Shards& shards() const { return shards_; }

  // Collective: runs `work` with the weights that a checkpoint would hold: the average, if any.
  void with_final_weights(const std::function<void(const Weights&)>& work);

  // Readies the gradients for a new update. Returns true if it left stale values in those of the
  // projections, which it does only if the caller `can_overwrite` them.
  bool clear_gradients(bool can_overwrite);
  // Collective: starts the sum over ranks of one bucket of gradients.
  void start_sum(Shards::Bucket bucket);
  // Collective: applies the summed gradients. `step` is on the device, and `arena` is empty.
  void update(const StepInputs* step, Arena& arena);

  // Whether a CPU packs the trained weights for each GEMM, and keeps no copies of them.
  static bool packs_anew(const ParamStore& store);

  bool scales_loss() const { return backend_.info().dtype == DType::kF16; }
  bool adapts_loss_scale() const { return scales_loss() && spec_.loss_scale == 0; }
  // The scale that a job begins with. A saved scale of 0 has not been chosen yet.
  float loss_scale_from(const OptimizerState& saved) const;

 private:
  // An fp32 buffer that checkpoints keep.
  struct Saved {
    std::string state;  // its name, for the optimiser's
    std::vector<TensorSpec> layout;
    Buffer buffer;

    Span span() const { return buffer.span(DType::kF32); }
  };

  Span read_by_layers() const;
  Saved allocate(const optim::StateSpec& state) const;
  // Each of them, with its section of a checkpoint: the average takes the place of the weights.
  std::vector<std::pair<const Saved*, std::string>> sections() const;
  void upload_owned(const Saved& target, const TensorSpec& tensor, const HostTensor& values);
  // `group` is in the back end's dtype, and begins at element `first` of the store's layout.
  void upload_whole(const Buffer& group, std::size_t first, const TensorSpec& tensor,
                    const HostTensor& values);

  UpdateArgs update_args(const StepInputs* step) const;
  void apply_optimizer(const StepInputs* step, Arena& arena) const;
  void gather(const Span& shard, const Span& whole);
  // Makes `source` what the layers read.
  void publish(const Saved& source);

  Backend& backend_;
  Communicator& communicator_;
  const ParamStore& store_;
  const StepSpec& spec_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  Shards shards_;

  Buffer frozen_;
  TensorMap frozen_tensors_;  // as they were loaded

  std::vector<TensorSpec> trainable_;
  Saved master_, average_;
  std::vector<Saved> states_;
  Buffer gradients_;
  Buffer compute_;                          // absent where the layers read `master_`
  Buffer shard_gradients_, shard_compute_;  // only when sharded; the second only in 16 bits
  std::vector<Shards::Bucket> added_to_;    // when overwriting: all but the projections
  bool overwrites_ = false;

  Buffer counters_;
  Buffer plan_;  // an UpdatePlan, this rank's sum of squares, and every rank's
  Weights training_weights_;
  ParamViews gradient_views_;
};

}  // namespace onmt
