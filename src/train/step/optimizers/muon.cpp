// Muon (Jordan et al. 2024): a projection moves along its momentum, made nearly orthogonal by five
// Newton-Schulz steps. Embeddings, biases and gains keep Adam. The direction is scaled to the size
// of Adam's (Liu et al. 2025), so that one learning rate serves both.
#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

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

// A GPU takes projections of one shape together, up to this many weights, since each alone would
// leave it waiting for the next launch.
constexpr std::size_t kMostWeightsTogether = std::size_t{4} << 20;

// An fp32 gradient, which is replaced by its direction.
struct Projection {
  Matrix gradient, momentum;
  float scale;
};

// Replaces each gradient by `scale` times its orthogonalisation. They have one shape. A tall matrix
// is multiplied from the right, which keeps A small without a transposed copy.
void orthogonalise(const UpdateContext& context, std::span<const Projection> group) {
  Backend& backend = context.backend;
  const int count = static_cast<int>(group.size());
  const int rows = group[0].gradient.rows;
  const int cols = group[0].gradient.cols;
  const bool tall = rows > cols;
  const int side = std::min(rows, cols);
  // Each holds a matrix for every projection, one below another.
  const DType dtype = backend.info().dtype;
  const Tensor x = context.arena.tensor(count * rows, cols, dtype);
  const Tensor y = context.arena.tensor(count * rows, cols, dtype);
  const Tensor a = context.arena.tensor(count * side, side, dtype);
  const Tensor b = context.arena.tensor(count * side, side, dtype);
  const Tensor norms = context.arena.tensor(count, kPadMultiple, DType::kF32);

  std::vector<SumSquaresArgs> squares;
  std::vector<CombineArgs> normalise;
  std::vector<CombineArgs> finish;
  std::vector<GemmArgs> products[3];  // A, its square, and the polynomial times X
  for (int i = 0; i < count; ++i) {
    const auto own = [&](const Tensor& all) {
      return all.matrix.row_range(i * (all.matrix.rows / count), all.matrix.rows / count);
    };
    const auto& [values, momentum, scale] = group[i];
    auto* norm = static_cast<double*>(own(norms).data);
    squares.push_back({.values = {values.data, DType::kF32, values.elements()}, .sum = norm});
    normalise.push_back({.a = values, .out = own(x), .squares = norm});
    products[0].push_back({own(x), own(x), own(a), tall, !tall});
    products[1].push_back({own(a), own(a), own(b)});
    products[2].push_back({own(tall ? x : b), own(tall ? b : x), own(y)});
    finish.push_back({own(x), scale * kLinear, own(y), scale, values});
  }

  backend.sum_squares_each(squares);
  backend.combine_each(normalise);
  for (int step = 1; step <= kNewtonSchulzSteps; ++step) {
    backend.gemm_each(products[0]);
    backend.gemm_each(products[1]);
    backend.combine({a.matrix, kCubic, b.matrix, kQuintic, b.matrix});
    backend.gemm_each(products[2]);
    if (step < kNewtonSchulzSteps) backend.combine({x.matrix, kLinear, y.matrix, 1, x.matrix});
  }
  backend.combine_each(finish);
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
    find_directions(context);
    UpdateArgs with_adam = context.flat;
    with_adam.first_moment = context.states[0].values;
    with_adam.second_moment = context.states[1].values;
    UpdateArgs along_direction = context.flat;
    along_direction.is_direction = true;

    // Neighbouring tensors of one kind are updated together.
    const std::span<const TensorSpec> tensors = context.tensors;
    std::vector<UpdateArgs> updates;
    std::size_t first = 0;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const bool projection = tensors[i].is_projection();
      const bool last = i + 1 == tensors.size();
      if (!last && tensors[i + 1].is_projection() == projection) continue;
      const std::size_t end = last ? context.flat.master.size : tensors[i + 1].offset;
      updates.push_back(part_of(projection ? along_direction : with_adam, first, end));
      first = end;
    }
    context.backend.update_each(updates);
  }

 private:
  // Overwrites the projections' gradients.
  void find_directions(const UpdateContext& context) const {
    const std::size_t most = context.backend.info().works_in_cache() ? 0 : kMostWeightsTogether;
    std::map<std::pair<int, int>, std::vector<Projection>> groups;  // by shape
    for (const TensorSpec& tensor : context.tensors) {
      if (!tensor.is_projection()) continue;
      const Matrix gradient = matrix_in(context.flat.gradient, tensor);
      const int longer = std::max(tensor.rows.logical_size(), tensor.cols.logical_size());
      std::vector<Projection>& group = groups[{gradient.rows, gradient.cols}];
      group.push_back({gradient, matrix_in(context.states[0].values, tensor),
                       static_cast<float>(scale_ * std::sqrt(longer))});
      if ((group.size() + 1) * gradient.elements() > most) {
        find_directions(context, std::exchange(group, {}));
      }
    }
    for (const auto& [shape, group] : groups) {
      if (!group.empty()) find_directions(context, group);
    }
  }

  // The second sum is Nesterov's look ahead.
  void find_directions(const UpdateContext& context, const std::vector<Projection>& group) const {
    for (const auto out : {&Projection::momentum, &Projection::gradient}) {
      std::vector<CombineArgs> sums;
      for (const Projection& each : group) {
        sums.push_back(
            {each.gradient, 1 - decay_, each.momentum, decay_, each.*out, {}, context.flat.plan});
      }
      context.backend.combine_each(sums);
    }
    orthogonalise(context, group);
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
