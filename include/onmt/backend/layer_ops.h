// Arguments of the operations that layers are made of.
#pragma once

#include <cstdint>

#include "onmt/backend/dropout.h"
#include "onmt/backend/matrix.h"

// Activations, their gradients and weights have the back end's dtype; parameter gradients and
// statistics are fp32; sums are taken in fp32 or better, in a fixed order. Outputs are overwritten
// in full, except that parameter gradients are added to and may be absent (a frozen parameter).
// Padding columns are zero in every input and must come out zero. A vector is a 1-row Matrix.
namespace onmt {

// c = op(a) op(b) + bias, or c += the same. `c` has the dtype of `a` and `b`, or is fp32.
struct GemmArgs {
  Matrix a, b, c;
  bool transpose_a = false;  // never together with transpose_b
  bool transpose_b = false;
  bool accumulate = false;
  Matrix bias;  // optional, [1, c.cols]; only with transpose_b, and c of its dtype
  // Optional fp32 [1, a.cols], added to; only with transpose_a. It is a bias's gradient when the
  // GEMM is that of its weight.
  Matrix a_column_sums;
  // `b` stays the same until Backend::weights_changed, so a packed copy of it may be kept.
  bool b_is_weight = false;
  // c = max(c, 0), after the bias. Only with transpose_b, c of its dtype, and without accumulate.
  bool relu = false;
  // Optional, of c's shape and dtype. Where it is zero the caller has no use for c, so a back end
  // may write zero there instead. Only without transposes and accumulate.
  Matrix needed;
};

// out[r] = dropout(table[ids[r]] * scale + position_table[positions[r]]), or zero if ids[r] < 0.
struct EmbedArgs {
  Matrix table;
  Matrix position_table;  // optional
  const std::int32_t* ids = nullptr;
  const std::int32_t* positions = nullptr;
  float scale = 1;
  Dropout dropout;
  Matrix out;
};

struct EmbedBackwardArgs {
  Matrix d_out;
  const std::int32_t* ids = nullptr;
  // [rows] row numbers stably sorted by id, negative ids first: each id's rows are summed in this
  // order, without atomics.
  const std::int32_t* rows_by_id = nullptr;
  float scale = 1;
  Dropout dropout;
  Matrix d_table;
};

enum class NormKind : std::uint8_t { kLayer, kRms };

// The residual norm after a sublayer: sum = residual + dropout(branch + branch_bias); out =
// norm(sum). Without a branch it is the plain norm of `residual`, and `sum` is absent.
struct AddNormArgs {
  Matrix residual;
  Matrix branch;       // optional
  Matrix branch_bias;  // optional
  Dropout dropout;
  NormKind kind = NormKind::kLayer;
  int logical_cols = 0;  // statistics cover these alone
  float epsilon = 0;
  Matrix gain;
  Matrix bias;  // optional
  Matrix sum;   // optional; may be the same memory as `branch`
  Matrix out;
  float* statistics = nullptr;  // optional [rows, 2]: mean (0 for RMS) and 1 / deviation
};

// d_residual = the norm's gradient + d_sum; d_branch = dropout(d_residual).
struct AddNormBackwardArgs {
  Matrix d_out;
  Matrix d_sum;  // optional: the gradient that reached `sum` along the residual stream
  Matrix sum;    // what was normalised
  const float* statistics = nullptr;
  Dropout dropout;
  NormKind kind = NormKind::kLayer;
  int logical_cols = 0;
  Matrix gain;
  Matrix d_residual;  // may be the same memory as `d_out`
  Matrix d_branch;    // optional
  Matrix d_gain, d_bias, d_branch_bias;
};

// kGelu is the erf form, and kGeluTanh is z/2 (1 + tanh(sqrt(2/pi) (z + 0.044715 z^3))). SiLU is
// also called swish. kLinear is slope * z: dropout and scaling alone. It is never gated, and its
// backward pass is the forward one, applied to the gradient.
enum class Activation : std::uint8_t { kRelu, kGelu, kSilu, kGeluTanh, kLinear };

// With z = in + bias: out = dropout(f(z)), or, when gated, dropout(f(left half of z) * right half).
struct ActivationArgs {
  Activation function = Activation::kRelu;
  bool gated = false;
  Matrix in;
  Matrix bias;  // optional, [1, in.cols]
  Dropout dropout;
  Matrix out;       // may be the same memory as `in` when not gated
  float slope = 1;  // of kLinear
};

// Ungated ReLU reads `forward.out` alone, since zeros mark what it and dropout removed. The others
// read `forward.in` and never `forward.out`.
struct ActivationBackwardArgs {
  ActivationArgs forward;
  Matrix d_out;
  Matrix d_in;  // may be the same memory as `d_out` when not gated
  Matrix d_bias;
};

// Rotary positions (Su et al. 2021), in place. In each head, pair i of the first `rotated_dims`
// columns turns by position * theta^(-2i / rotated_dims).
struct RotaryArgs {
  Matrix values;  // [rows, heads * head_stride]
  int head_stride = 0;
  int rotated_dims = 0;      // even
  bool interleaved = false;  // pairs are (2i, 2i + 1) rather than (i, i + rotated_dims / 2)
  float theta = 0;
  const std::int32_t* positions = nullptr;
  bool inverse = false;  // turns the other way, which is the backward pass
};

// Row s of `out` (fp32, [layout.sentences, in.cols]) is the mean of sentence s, or its first row.
// It is never recorded in a graph, so its launch may depend on the number of sentences.
struct PoolArgs {
  Matrix in;
  SeqLayout layout;
  bool first_row_only = false;
  Matrix out;
};

}  // namespace onmt
