// One replica's weights, gradients and optimiser state.
#include "train/step/parameters.h"

namespace onmt {
namespace {

// Clean updates after which the loss scale doubles.
constexpr std::uint32_t kLossScaleWindow = 2000;

}  // namespace

Parameters::Parameters(Backend& backend, const StepSpec& spec)
    : backend_(backend), store_(spec.model.store()), spec_(spec) {
  const DType dtype = backend.info().dtype;
  const std::size_t trainable_bytes = store_.trainable_size() * sizeof(float);
  master_ = Buffer::on_device(backend, store_.size() * sizeof(float));
  gradients_ = Buffer::on_device(backend, trainable_bytes);
  if (spec.optimizer.uses_adam()) {
    first_moments_ = Buffer::on_device(backend, trainable_bytes);
    second_moments_ = Buffer::on_device(backend, trainable_bytes);
  }
  if (spec.learning.average_decay > 0) average_ = Buffer::on_device(backend, master_.bytes());
  if (dtype != DType::kF32) compute_ = Buffer::on_device(backend, store_.size() * size_of(dtype));
  counters_ = Buffer::zeroed(backend, sizeof(DeviceCounters));

  const Span read_by_layers = (compute_ ? compute_ : master_).span(dtype);
  training_weights_ =
      spec.model.weights(backend, ParamViews(store_, read_by_layers), spec.max_length);
  gradient_views_ = ParamViews(store_, gradients());
}

Span Parameters::trainable(const Buffer& buffer, DType dtype) const {
  return buffer ? buffer.span(dtype).part(0, store_.trainable_size()) : Span{};
}

void Parameters::upload(const Buffer& buffer, const TensorMap& tensors) {
  if (!buffer) return;
  const std::vector<float> flat = pack_tensors(store_, tensors, buffer.bytes() / sizeof(float));
  backend_.upload(buffer.data(), flat.data(), buffer.bytes());
}

TensorMap Parameters::download(const Buffer& buffer) {
  if (!buffer) return {};
  std::vector<float> flat(buffer.bytes() / sizeof(float));
  backend_.download(flat.data(), buffer.data(), buffer.bytes());
  return unpack_tensors(store_, flat);
}

void Parameters::refresh_compute_copy(const Buffer& source) {
  if (compute_) backend_.convert(source.span(DType::kF32), compute_.span(backend_.info().dtype));
  backend_.weights_changed();
}

void Parameters::load(const TensorMap& weights, const TrainingState& state) {
  TensorMap raw = weights;
  TensorMap first = state.first_moments;
  TensorMap second = state.second_moments;
  for (const TensorSpec& spec : store_.tensors()) {
    // A frozen tensor keeps the value that the checkpoint translated with.
    if (!spec.trainable) continue;
    if (state.raw_weights.contains(spec.name)) raw[spec.name] = state.raw_weights.at(spec.name);
    if (!first_moments_ || (first.contains(spec.name) && second.contains(spec.name))) continue;
    first[spec.name] = second[spec.name] =
        HostTensor::from_floats(spec.shape(), std::vector<float>(raw.at(spec.name).elements()));
  }
  upload(master_, raw);
  upload(average_, weights);
  upload(first_moments_, first);
  upload(second_moments_, second);
  backend_.zero(gradients_.data(), gradients_.bytes());
  refresh_compute_copy(master_);
}

void Parameters::store(Checkpoint& checkpoint) {
  TrainingState& state = checkpoint.training.value();
  checkpoint.weights = download(average_ ? average_ : master_);
  if (average_) state.raw_weights = download(master_);
  state.first_moments = download(first_moments_);
  state.second_moments = download(second_moments_);
}

DeviceCounters Parameters::read_counters() {
  DeviceCounters counters;
  backend_.download(&counters, counters_.data(), sizeof counters);
  return counters;
}

void Parameters::write_counters(const DeviceCounters& counters) {
  backend_.upload(counters_.data(), &counters, sizeof counters);
}

void Parameters::with_final_weights(const std::function<void(const Weights&)>& work) {
  if (!average_) {
    work(training_weights_);
    return;
  }
  Weights averaged = training_weights_;
  if (!compute_) averaged.params = ParamViews(store_, average_.span(DType::kF32));
  refresh_compute_copy(average_);
  work(averaged);
  refresh_compute_copy(master_);
}

void Parameters::update(const StepInputs* step) {
  const OptimizerOptions& optimizer = spec_.optimizer;
  backend_.update({.master = trainable(master_),
                   .gradient = gradients(),
                   .first_moment = trainable(first_moments_),
                   .second_moment = trainable(second_moments_),
                   .average = trainable(average_),
                   .compute = trainable(compute_, backend_.info().dtype),
                   .beta1 = static_cast<float>(optimizer.adam_beta1),
                   .beta2 = static_cast<float>(optimizer.adam_beta2),
                   .epsilon = static_cast<float>(optimizer.adam_eps),
                   .weight_decay = static_cast<float>(optimizer.weight_decay),
                   .max_norm = static_cast<float>(optimizer.max_grad_norm),
                   .scale_window = adapts_loss_scale() ? kLossScaleWindow : 0,
                   .step = step,
                   .state = &counters_on_device()->optimizer});
}

}  // namespace onmt
