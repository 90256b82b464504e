// Adafactor (Shazeer and Stern 2018), as the Trainer of Hugging Face's transformers runs it: with
// the schedule's learning rate, no momentum, and no scaling by the size of the weights.
#include "train/step/optimizers/optimizer.h"

namespace onmt::optim {
namespace {

class Adafactor final : public Optimizer {
 public:
  std::vector<StateSpec> states() const override {
    return {{"exp_avg_sq_row", StateShape::kPerRow}, {"exp_avg_sq_col", StateShape::kPerColumn}};
  }
  bool is_elementwise() const override { return false; }

  void apply(const UpdateContext& context) const override {
    for (std::size_t i = 0; i < context.tensors.size(); ++i) {
      const TensorSpec& tensor = context.tensors[i];
      const auto statistics = [i](const State& state) {
        return matrix_in(state.values, state.layout[i]).row<float>(0);
      };
      context.backend.adafactor({.gradient = matrix_in(context.flat.gradient, tensor),
                                 .logical_rows = tensor.rows.logical_size(),
                                 .logical_cols = tensor.cols.logical_size(),
                                 .row_squares = statistics(context.states[0]),
                                 .column_squares = statistics(context.states[1]),
                                 .plan = context.flat.plan});
    }
    UpdateArgs args = context.flat;
    args.is_direction = true;
    context.backend.update(args);
  }
};

}  // namespace

std::unique_ptr<Optimizer> make_adafactor(const OptimizerOptions& /*options*/) {
  return std::make_unique<Adafactor>();
}

// It has no options of its own.
void declare_adafactor(OptionTable& /*table*/, OptimizerOptions& /*options*/) {}

}  // namespace onmt::optim
