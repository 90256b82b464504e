// One replica's weights, gradients and optimiser state.
#pragma once

#include "onmt/backend/buffer.h"
#include "onmt/checkpoint/checkpoint.h"
#include "train/step/step_spec.h"

namespace onmt {

// What the device keeps count of, together so that one copy reads it.
struct DeviceCounters {
  LossTotals loss;
  OptimizerState optimizer;
};

// One replica's weights, gradients, moments and average: flat buffers with the store's layout.
class Parameters {
 public:
  // Allocates; the values are undefined until `load`.
  Parameters(Backend& backend, const StepSpec& spec);

  // `weights` is the average where `state` has raw weights. Missing moments start at zero.
  void load(const TensorMap& weights, const TrainingState& state);
  // Fills in the checkpoint's weights and its training state's tensors.
  void store(Checkpoint& checkpoint);

  DeviceCounters read_counters();
  void write_counters(const DeviceCounters& counters);
  void clear_loss_totals() { backend_.zero(&counters_on_device()->loss, sizeof(LossTotals)); }
  DeviceCounters* counters_on_device() const { return counters_.as<DeviceCounters>(); }

  const Weights& training_weights() const { return training_weights_; }
  const ParamViews& gradient_views() const { return gradient_views_; }
  Span gradients() const { return gradients_.span(DType::kF32); }

  // Runs `work` with the weights that a checkpoint would hold: the average, if there is one.
  void with_final_weights(const std::function<void(const Weights&)>& work);

  // Applies the gradients and zeroes them. `step` is on the device.
  void update(const StepInputs* step);

  bool scales_loss() const { return backend_.info().dtype == DType::kF16; }
  bool adapts_loss_scale() const { return scales_loss() && spec_.loss_scale == 0; }

 private:
  Span trainable(const Buffer& buffer, DType dtype = DType::kF32) const;
  void upload(const Buffer& buffer, const TensorMap& tensors);
  TensorMap download(const Buffer& buffer);
  void refresh_compute_copy(const Buffer& source);

  Backend& backend_;
  const ParamStore& store_;
  const StepSpec& spec_;
  Buffer master_, gradients_, first_moments_, second_moments_, average_, counters_;
  Buffer compute_;  // the 16-bit copy; absent in fp32
  Weights training_weights_;
  ParamViews gradient_views_;
};

}  // namespace onmt
