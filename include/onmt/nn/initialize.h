// Initial values for parameters.
#pragma once

#include <cstdint>

#include "onmt/base/host_tensor.h"
#include "onmt/nn/param_store.h"

namespace onmt {

struct InitScheme {
  // If positive, every parameter is drawn from U(-uniform, uniform), gains included. Otherwise
  // matrices follow Glorot and Bengio (2010), biases are 0 and gains 1.
  double uniform = 0;
  // Draws embeddings with deviation width^-0.5, so that scaled by sqrt(width) they are as large
  // as the position signal, however large the vocabulary.
  bool unit_embeddings = false;
  // Multiplies Glorot's range for the other matrices.
  double gain = 1;
};

// Each tensor depends only on the seed, its name and its logical shape.
// Under any scheme, an adapter's A is uniform within 1 / sqrt(inputs) and its B is zero, as in
// PEFT.
HostTensor initial_tensor(const TensorSpec& spec, const InitScheme& scheme, std::uint64_t seed);
TensorMap initial_tensors(const ParamStore& store, const InitScheme& scheme, std::uint64_t seed);

}  // namespace onmt
