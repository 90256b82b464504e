// Differentiable operations.
#pragma once

#include <cstdint>
#include <span>

#include "onmt/backend/logit_chunks.h"
#include "onmt/nn/pass.h"
#include "onmt/nn/seq_batch.h"

// Each runs its kernel at once and, if it depends on a parameter that the pass's tape trains,
// records its backward step. An argument taken by value is consumed: its memory may become the
// result.
namespace onmt {

// One place where dropout applies; `site` tells it from all others.
Dropout dropout_at(const Pass& pass, float rate, std::uint32_t site, const SeqBatch& batch);

struct Embedding {
  Param table;
  float scale = 1;
  Param positions;  // optional: a learned table, read in place of Weights::position_table
};
Var embed(const Pass& pass, const Embedding& embedding, const SeqBatch& batch,
          const Dropout& dropout);

struct Linear {
  Param weight;  // [out, in]
  Param bias;    // optional
};
// All three include the weight's adapter, if it has one.
Var linear(const Pass& pass, const Linear& layer, const Var& in);
// The ReLU of the same, taken within the GEMM.
Var linear_relu(const Pass& pass, const Linear& layer, const Var& in);
// For inference: writes, or adds, the result to memory of the caller's.
void linear_into(const Pass& pass, const Linear& layer, const Matrix& in, const Matrix& out,
                 bool accumulate = false);

// A sublayer's output before its last bias, which the residual norm adds while it passes over the
// rows.
struct Branch {
  Var values;
  Param bias;
};

struct Norm {
  NormKind kind = NormKind::kLayer;
  int logical_cols = 0;
  float epsilon = 0;
  Param gain, bias;
};

struct Normed {
  Var sum;  // residual + dropout(branch): the residual stream of a pre-norm model
  Var out;  // its norm
};
// An empty branch gives the plain norm. From here on, `residual` may be used only through `sum`.
Normed add_norm(const Pass& pass, const Norm& norm, const Var& residual, Branch branch,
                const Dropout& dropout);

Var activate(const Pass& pass, Activation function, bool gated, Branch in, const Dropout& dropout);

// dropout(scale * in), in place. No backward step may still need `in`.
Var scale_and_drop(const Pass& pass, Var in, float scale, const Dropout& dropout);

// Turns, in place, the first `rotation.values.cols` columns of `in`.
void rotate(const Pass& pass, const Var& in, RotaryArgs rotation);

// Queries are the first columns of `queries`. Keys start at `key_column` of `keys_values`, which
// may be the same variable, and values follow them. Backward overwrites those columns' gradients,
// so every column of both variables must be read by exactly one attention.
struct AttentionInputs {
  Var queries;
  Var keys_values;
  int key_column = 0;
  Param relative_table;
  Param bucket_table;
};
// `args` comes without its matrices.
Var attend(const Pass& pass, const AttentionInputs& inputs, AttentionArgs args);

// The loss of `hidden` against args.targets. With a tape it also starts the backward pass, so it
// comes last. `args` comes without its matrices.
void output_loss(const Pass& pass, const Linear& generator, const Var& hidden, OutputLossArgs args);

// The same for any loss of the logits, over the results of one or more views of a batch. It needs a
// tape. `loss` gets a few rows at a time, and overwrites the logits by their gradient.
void logit_loss(const Pass& pass, const Linear& generator, std::span<const Var> hidden,
                const ChunkLoss& loss);
// That, with Backend::twin_loss.
void twin_loss(const Pass& pass, const Linear& generator, const Var& first, const Var& second,
               TwinLossArgs args);

}  // namespace onmt
