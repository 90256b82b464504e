// The memory of one replica's parameters, and their update.
#include "train/step/parameters.h"

#include <cmath>

#include "onmt/backend/cpu.h"
#include "onmt/backend/graph.h"

namespace onmt {
namespace {

// Clean updates after which the loss scale doubles.
constexpr std::uint32_t kLossScaleWindow = 2000;
constexpr float kInitialLossScale = 65536;
// Each run of gradients between two projections costs a launch to zero. That pays once the
// projections have this many weights for each run.
constexpr std::size_t kOverwrittenPerRun = std::size_t{1} << 20;
// Packed copies of more weights than this lie outside the CPU's caches, so that reading them costs
// nearly as much as packing anew.
constexpr std::size_t kMostPackedWeights = std::size_t{32} << 20;

// The buffer `plan_` is a row of slots, each the smallest Span: the UpdatePlan, this rank's sum of
// squares, and one for each rank's. A sum is a double followed by zeros.
enum PlanSlot { kPlanSlot, kOwnSquaresSlot, kRankSquaresSlots };
constexpr std::size_t kSlotBytes = kPadMultiple * sizeof(float);
static_assert(sizeof(UpdatePlan) <= kSlotBytes && sizeof(OptimizerState) <= kSlotBytes);

Span slots_of(const Buffer& plan, PlanSlot first, std::size_t count = 1) {
  return plan.span(DType::kF32).part(std::size_t{kPadMultiple} * first, count * kPadMultiple);
}

Buffer optional_buffer(Backend& backend, bool wanted, std::size_t elements, DType dtype) {
  return wanted && elements > 0 ? Buffer::on_device(backend, elements * size_of(dtype)) : Buffer{};
}

}  // namespace

Parameters::Parameters(Backend& backend, Communicator& communicator, const StepSpec& spec)
    : backend_(backend),
      communicator_(communicator),
      store_(spec.model.store()),
      spec_(spec),
      optimizer_(optim::make_optimizer(spec.optimizer)),
      shards_(store_.trainable_size(), spec.bucket_elements, spec.sharded ? communicator.rank() : 0,
              spec.sharded ? communicator.size() : 1) {
  const bool divided = shards_.divided();
  require(!divided || optimizer_->is_elementwise(), "this optimiser cannot be sharded");
  std::size_t projection_elements = 0;
  for (const TensorSpec& tensor : store_.tensors()) {
    if (!tensor.trainable) continue;
    const bool continues_run = !trainable_.empty() && !trainable_.back().is_projection();
    trainable_.push_back(tensor);
    if (tensor.is_projection()) {
      projection_elements += tensor.padded_elements();
      continue;
    }
    if (!continues_run) added_to_.push_back({tensor.offset});
    added_to_.back().size = tensor.offset + tensor.padded_elements() - added_to_.back().first;
  }
  overwrites_ = spec.overwrite_gradients.value_or(backend.info().is_asynchronous() &&
                                                  projection_elements >
                                                      added_to_.size() * kOverwrittenPerRun);

  const DType dtype = backend.info().dtype;
  const bool narrow = dtype != DType::kF32;
  frozen_ = optional_buffer(backend, true, store_.size() - store_.trainable_size(), dtype);
  master_ = allocate({});
  if (spec.learning.average_decay > 0) average_ = allocate({});
  for (const optim::StateSpec& state : optimizer_->states()) states_.push_back(allocate(state));
  gradients_ = optional_buffer(backend, true, shards_.size(), DType::kF32);
  compute_ = optional_buffer(backend, narrow || divided, shards_.size(), dtype);
  shard_gradients_ = optional_buffer(backend, divided, shards_.shard_size(), DType::kF32);
  shard_compute_ = optional_buffer(backend, divided && narrow, shards_.shard_size(), dtype);
  counters_ = Buffer::zeroed(backend, sizeof(DeviceCounters));
  plan_ = Buffer::zeroed(backend, (kRankSquaresSlots + communicator.size()) * kSlotBytes);

  training_weights_ = spec.model.weights(
      backend, ParamViews(store_, read_by_layers(), frozen_.span(dtype)), spec.max_length);
  gradient_views_ = ParamViews(store_, gradients(), {});
  if (frozen_) keep_packed_copies(backend, frozen_.span(dtype), PackedCopies::kAcrossUpdates);
  if (packs_anew(store_)) keep_packed_copies(backend, read_by_layers(), PackedCopies::kNever);
}

bool Parameters::packs_anew(const ParamStore& store) {
  return store.trainable_size() > kMostPackedWeights;
}

Span Parameters::read_by_layers() const {
  return compute_ ? compute_.span(backend_.info().dtype) : master_.span();
}

Parameters::Saved Parameters::allocate(const optim::StateSpec& state) const {
  Saved saved{state.name, trainable_};
  std::size_t size = shards_.shard_size();
  if (state.shape != optim::StateShape::kPerWeight) {
    size = 0;
    for (TensorSpec& tensor : saved.layout) {
      const Axis axis = state.shape == optim::StateShape::kPerRow ? tensor.rows : tensor.cols;
      tensor = {tensor.name, ParamRole::kBias, {}, axis, size};
      size += round_up<std::size_t>(axis.padded_size(), kPadMultiple);
    }
  }
  saved.buffer = Buffer::on_device(backend_, size * sizeof(float));
  return saved;
}

float Parameters::loss_scale_from(const OptimizerState& saved) const {
  if (!scales_loss()) return 1;
  if (!adapts_loss_scale()) return static_cast<float>(spec_.loss_scale);
  return saved.loss_scale == 0 ? kInitialLossScale : saved.loss_scale;
}

DeviceCounters Parameters::read_counters() {
  DeviceCounters counters;
  backend_.download(&counters, counters_.data(), sizeof counters);
  return counters;
}

void Parameters::write_counters(const DeviceCounters& counters) {
  backend_.upload(counters_.data(), &counters, sizeof counters);
}

bool Parameters::weights_are_finite() {
  // Under this scale, no finite weights have an infinite sum of squares.
  const OptimizerState shrinking{.loss_scale = 0x1p80F};
  auto* scale = static_cast<OptimizerState*>(slots_of(plan_, kPlanSlot).data);
  backend_.upload(scale, &shrinking, sizeof shrinking);
  auto* on_device = static_cast<double*>(slots_of(plan_, kOwnSquaresSlot).data);
  for (const Saved* weights : {&master_, &average_}) {
    if (!weights->buffer) continue;
    double squares = 0;
    backend_.sum_squares({weights->span(), scale, on_device});
    backend_.download(&squares, on_device, sizeof squares);
    if (!std::isfinite(squares)) return false;
  }
  return true;
}

void Parameters::gather(const Span& shard, const Span& whole) {
  for (std::size_t first = 0; first < shards_.size();) {
    const Shards::Bucket bucket = shards_.bucket_at(first);
    communicator_.start_gather(shards_.piece(shard, bucket), whole.part(first, bucket.size));
    first += bucket.size;
  }
  communicator_.finish_sums();
}

void Parameters::publish(const Saved& source) {
  const DType dtype = backend_.info().dtype;
  const Buffer& narrowed = shards_.divided() ? shard_compute_ : compute_;
  if (narrowed) backend_.convert(source.span(), narrowed.span(dtype));
  if (shards_.divided())
    gather(narrowed ? narrowed.span(dtype) : source.span(), compute_.span(dtype));
  backend_.weights_changed();
}

void Parameters::with_final_weights(const std::function<void(const Weights&)>& work) {
  // Search multiplies a few rows at a time, so it needs packed copies. They take the place of the
  // gradients, which are idle between updates.
  if (packs_anew(store_)) {
    lend_pages(backend_, gradients());
    keep_packed_copies(backend_, read_by_layers(), PackedCopies::kUntilUpdate);
  }
  Weights final = training_weights_;
  if (average_.buffer) {
    if (!compute_) final.params = ParamViews(store_, average_.span(), frozen_.span(DType::kF32));
    publish(average_);
  }
  work(final);
  if (average_.buffer) publish(master_);
  if (packs_anew(store_)) keep_packed_copies(backend_, read_by_layers(), PackedCopies::kNever);
}

bool Parameters::clear_gradients(bool can_overwrite) {
  if (overwrites_ && can_overwrite) {
    for (const auto& [first, size] : added_to_) {
      backend_.zero(gradients().part(first, size).data, size * sizeof(float));
    }
    return true;
  }
  // Otherwise the last update has zeroed them.
  if (overwrites_ || shards_.divided()) backend_.zero(gradients_.data(), gradients_.bytes());
  return false;
}

void Parameters::start_sum(Shards::Bucket bucket) {
  const Span all = gradients_.span(DType::kF32).part(bucket.first, bucket.size);
  if (!shards_.divided()) return communicator_.start_sum(all);
  communicator_.start_scatter_sum(all, shards_.piece(shard_gradients_.span(DType::kF32), bucket));
}

UpdateArgs Parameters::update_args(const StepInputs* step) const {
  const OptimizerOptions& options = spec_.optimizer;
  const bool divided = shards_.divided();
  return {.master = master_.span(),
          .gradient = (divided ? shard_gradients_ : gradients_).span(DType::kF32),
          .average = average_.span(),
          .compute = (divided ? shard_compute_ : compute_).span(backend_.info().dtype),
          .beta1 = static_cast<float>(options.adam_beta1),
          .beta2 = static_cast<float>(options.adam_beta2),
          .epsilon = static_cast<float>(options.adam_eps),
          .weight_decay = static_cast<float>(options.weight_decay),
          .max_norm = static_cast<float>(options.max_grad_norm),
          .scale_window = adapts_loss_scale() ? kLossScaleWindow : 0,
          .step = step,
          .state = &counters_on_device()->optimizer,
          .plan = plan_.as<UpdatePlan>(),
          .keep_gradient = overwrites_ || divided};
}

void Parameters::apply_optimizer(const StepInputs* step, Arena& arena) const {
  std::vector<optim::State> states;
  for (const Saved& state : states_) states.push_back({state.span(), state.layout});
  optimizer_->apply({backend_, arena, update_args(step), states, trainable_});
}

void Parameters::update(const StepInputs* step, Arena& arena) {
  const UpdateArgs args = update_args(step);
  const Span own_squares = slots_of(plan_, kOwnSquaresSlot);
  auto* squares = static_cast<double*>(own_squares.data);
  backend_.sum_squares({args.gradient, args.state, squares});
  PlanUpdateArgs planning = PlanUpdateArgs::of(args, squares, plan_.as<UpdatePlan>());
  if (shards_.divided()) {
    // Every rank adds up the same numbers in the same order, so all decide alike.
    const Span all_squares = slots_of(plan_, kRankSquaresSlots, communicator_.size());
    communicator_.start_gather(own_squares, all_squares);
    communicator_.finish_sums();
    planning.squares = static_cast<const double*>(all_squares.data);
    planning.count = static_cast<int>(all_squares.bytes() / sizeof(double));
  }
  backend_.plan_update(planning);

  if (optimizer_->is_elementwise()) {
    apply_optimizer(step, arena);
  } else {
    // Several launches for each tensor are worth a graph.
    const auto body = [](const Parameters* self, const StepInputs* inputs, Arena* temporaries) {
      self->apply_optimizer(inputs, *temporaries);
    };
    replay_graph(backend_, body, this, step, &arena);
  }
  if (!shards_.divided()) return;
  gather(args.compute ? args.compute : args.master, compute_.span(backend_.info().dtype));
  backend_.weights_changed();
}

}  // namespace onmt
