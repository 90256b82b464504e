// Declares the parameters and dropout sites of a model's layers.
#include "model/declarer.h"

#include "onmt/base/random.h"

namespace onmt {

Param Declarer::tensor(std::string name, ParamRole role, Axis rows, Axis cols) {
  return store_.declare({{std::move(name), role, rows, cols}}, trainable_);
}

Linear Declarer::linear(const std::vector<Projection>& parts, Axis in, bool with_bias) {
  std::vector<TensorSpec> weights;
  std::vector<TensorSpec> biases;
  for (const Projection& part : parts) {
    weights.push_back({part.module + ".weight", ParamRole::kMatrix, part.out, in});
    biases.push_back({part.module + ".bias", ParamRole::kBias, {}, part.out});
  }
  Linear layer{store_.declare(std::move(weights), trainable_)};
  if (with_bias) layer.bias = store_.declare(std::move(biases), trainable_);
  return layer;
}

Norm Declarer::norm(const std::string& module) {
  Norm norm{.kind = spec_.norms.kind,
            .logical_cols = spec_.width,
            .epsilon = spec_.norms.epsilon,
            .gain = tensor(module + ".weight", ParamRole::kGain, {}, width())};
  if (norm.kind == NormKind::kLayer) {
    norm.bias = tensor(module + ".bias", ParamRole::kBias, {}, width());
  }
  return norm;
}

std::uint32_t Declarer::site(const std::string& name) {
  auto site = static_cast<std::uint32_t>(stable_hash(name));
  while (!sites_.insert(site).second) ++site;
  return site;
}

}  // namespace onmt
