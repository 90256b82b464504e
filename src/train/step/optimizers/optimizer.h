// The interface of an optimiser, and the list of those that -optim can name.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onmt/backend/arena.h"
#include "onmt/train/options.h"

// At the top level, `Optimizer` is the value of -optim.
namespace onmt::optim {

// What a state has for each trainable tensor: a value for each of its weights, rows or columns.
enum class StateShape { kPerWeight, kPerRow, kPerColumn };

// One fp32 state, such as Adam's first moment. It starts at zero, and checkpoints keep it by name.
struct StateSpec {
  std::string name;
  StateShape shape = StateShape::kPerWeight;
};

// A state on the device.
struct State {
  Span values;
  std::span<const TensorSpec> layout;  // an entry for each of UpdateContext::tensors
};

// What an optimiser works on. The gradient's norm has been taken and `flat.plan` says whether the
// update is skipped; the host never learns it, so the same work must be queued either way.
struct UpdateContext {
  Backend& backend;
  Arena& arena;  // for temporaries
  // The weights, gradients, average and 16-bit copy, with the rate and the decay. Every part of it
  // must go through Backend::update exactly once.
  UpdateArgs flat;
  std::span<const State> states;        // as Optimizer::states lists them
  std::span<const TensorSpec> tensors;  // those being trained, by offset
};

// The padded matrix of a tensor, within a flat buffer that has its layout.
Matrix matrix_in(const Span& flat, const TensorSpec& tensor);
// The update of elements [first, end).
UpdateArgs part_of(UpdateArgs flat, std::size_t first, std::size_t end);

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  virtual std::vector<StateSpec> states() const = 0;
  // Whether it treats each weight on its own. Only then can ranks divide its work, and `apply` must
  // then leave `tensors` alone: the flat buffers are one rank's share.
  virtual bool is_elementwise() const = 0;
  virtual void apply(const UpdateContext& context) const = 0;
};

std::unique_ptr<Optimizer> make_optimizer(const OptimizerOptions& options);
// The value of `-optim name`.
onmt::Optimizer optimizer_named(std::string_view name);
std::string_view name_of(onmt::Optimizer optimizer);

// Declares -optim, and the options that belong to single optimisers.
void declare_optimizers(OptionTable& table, OptimizerOptions& options);

}  // namespace onmt::optim
