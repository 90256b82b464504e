// Muon (Jordan et al. 2024): a projection moves along its momentum, made nearly orthogonal by five
// Newton-Schulz steps. Embeddings, biases and gains keep Adam. The direction is scaled to the size
// of Adam's (Liu et al. 2025), so that one learning rate serves both.
#include <algorithm>
#include <cmath>

#include "train/step/method_option.h"
#include "train/step/optimizers/optimizer.h"

namespace onmt::optim {
namespace {

constexpr MethodOption kMuonMomentum{"muon_momentum", 0.95, 0, 0.9999, "Decay of Muon's momentum."};
constexpr MethodOption kMuonScale{
    "muon_scale", 0.2, 0, 100,
    "Root mean square of Muon's step, in learning rates; 0.2 is about the size of Adam's."};

// X becomes kLinear X + (kCubic A + kQuintic A^2) X, with A = X X^T.
constexpr int kNewtonSchulzSteps = 5;
constexpr float kLinear = 3.4445F;
constexpr float kCubic = -4.7750F;
constexpr float kQuintic = 2.0315F;

// Replaces fp32 `values` by `scale` times their orthogonalisation. A tall matrix is multiplied from
// the right, which keeps A small without a transposed copy.
void orthogonalise(const UpdateContext& context, const Matrix& values, float scale) {
  Backend& backend = context.backend;
  const bool tall = values.rows > values.cols;
  const int side = std::min(values.rows, values.cols);
  const auto temporary = [&](int rows, int cols) {
    return context.arena.tensor(rows, cols, backend.info().dtype);
  };
  const Tensor x = temporary(values.rows, values.cols);
  const Tensor y = temporary(values.rows, values.cols);
  const Tensor a = temporary(side, side);
  const Tensor b = temporary(side, side);
  const Tensor norm = context.arena.tensor(1, kPadMultiple, DType::kF32);
  auto* squares = norm.matrix.row<double>(0);

  backend.sum_squares({.values = {values.data, DType::kF32, values.elements()}, .sum = squares});
  backend.combine({.a = values, .out = x.matrix, .squares = squares});
  for (int step = 1; step <= kNewtonSchulzSteps; ++step) {
    backend.gemm({x.matrix, x.matrix, a.matrix, tall, !tall});
    backend.gemm({a.matrix, a.matrix, b.matrix});
    backend.combine({a.matrix, kCubic, b.matrix, kQuintic, b.matrix});
    backend.gemm({tall ? x.matrix : b.matrix, tall ? b.matrix : x.matrix, y.matrix});
    const bool last = step == kNewtonSchulzSteps;
    const float factor = last ? scale : 1;
    backend.combine({x.matrix, factor * kLinear, y.matrix, factor, last ? values : x.matrix});
  }
}

class Muon final : public Optimizer {
 public:
  explicit Muon(const MethodValues& values)
      : decay_(static_cast<float>(kMuonMomentum.value_in(values))),
        scale_(kMuonScale.value_in(values)) {}

  // Outside the projections, the momentum is Adam's first moment.
  std::vector<StateSpec> states() const override { return {{"momentum"}, {"exp_avg_sq"}}; }
  bool is_elementwise() const override { return false; }

  void apply(const UpdateContext& context) const override {
    UpdateArgs with_adam = context.flat;
    with_adam.first_moment = context.states[0].values;
    with_adam.second_moment = context.states[1].values;
    UpdateArgs along_direction = context.flat;
    along_direction.is_direction = true;

    // Neighbouring tensors of one kind are updated together.
    const std::span<const TensorSpec> tensors = context.tensors;
    std::size_t first = 0;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const bool projection = tensors[i].is_projection();
      if (projection) find_direction(context, tensors[i]);
      const bool last = i + 1 == tensors.size();
      if (!last && tensors[i + 1].is_projection() == projection) continue;
      const std::size_t end = last ? context.flat.master.size : tensors[i + 1].offset;
      context.backend.update(part_of(projection ? along_direction : with_adam, first, end));
      first = end;
    }
  }

 private:
  // Overwrites the tensor's gradient. The second sum is Nesterov's look ahead.
  void find_direction(const UpdateContext& context, const TensorSpec& tensor) const {
    const Matrix gradient = matrix_in(context.flat.gradient, tensor);
    const Matrix momentum = matrix_in(context.states[0].values, tensor);
    for (const Matrix& out : {momentum, gradient}) {
      context.backend.combine({gradient, 1 - decay_, momentum, decay_, out, {}, context.flat.plan});
    }
    const int longer = std::max(tensor.rows.logical_size(), tensor.cols.logical_size());
    orthogonalise(context, gradient, static_cast<float>(scale_ * std::sqrt(longer)));
  }

  float decay_;
  double scale_;
};

}  // namespace

std::unique_ptr<Optimizer> make_muon(const OptimizerOptions& options) {
  return std::make_unique<Muon>(options.method);
}

void declare_muon(OptionTable& table, OptimizerOptions& options) {
  const auto unused = [optim = table.find("optim")] { return optim->value() != Words{"muon"}; };
  for (const MethodOption& option : {kMuonMomentum, kMuonScale}) {
    option.declare(table, options.method).idle_if(unused, "without -optim muon");
  }
}

}  // namespace onmt::optim
