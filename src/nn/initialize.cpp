// Initial values for parameters.
#include "onmt/nn/initialize.h"

#include <cmath>

#include "onmt/base/random.h"

namespace onmt {
namespace {

// Half the width of the uniform distribution, or 0 for a constant.
double initial_range(const TensorSpec& spec, const InitScheme& scheme) {
  if (spec.role == ParamRole::kAdapterDown) return 1 / std::sqrt(spec.cols.logical_size());
  if (spec.role == ParamRole::kAdapterUp) return 0;
  if (scheme.uniform > 0) return scheme.uniform;
  if (spec.is_vector()) return 0;
  const double rows = spec.rows.logical_size();
  const double cols = spec.cols.logical_size();
  const double glorot = std::sqrt(6 / (rows + cols));
  if (spec.role != ParamRole::kEmbedding) return scheme.gain * glorot;
  return scheme.unit_embeddings ? std::sqrt(3 / cols) : glorot;
}

}  // namespace

HostTensor initial_tensor(const TensorSpec& spec, const InitScheme& scheme, std::uint64_t seed) {
  std::vector<float> values(spec.logical_elements(), spec.role == ParamRole::kGain ? 1.0F : 0.0F);
  const double range = initial_range(spec, scheme);
  if (range > 0) {
    Random random(seed, spec.name);
    for (float& value : values) value = static_cast<float>((2 * random.uniform() - 1) * range);
  }
  return HostTensor::from_floats(spec.shape(), std::move(values));
}

TensorMap initial_tensors(const ParamStore& store, const InitScheme& scheme, std::uint64_t seed) {
  TensorMap tensors;
  for (const TensorSpec& spec : store.tensors()) {
    tensors[spec.name] = initial_tensor(spec, scheme, seed);
  }
  return tensors;
}

}  // namespace onmt
