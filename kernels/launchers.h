// The host functions that launch the kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "onmt/backend/attention_ops.h"
#include "onmt/backend/beam_ops.h"
#include "onmt/backend/layer_ops.h"
#include "onmt/backend/matrix.h"
#include "onmt/backend/search_ops.h"
#include "onmt/backend/training_ops.h"

// The hand-written kernels, as plain C++ functions. Each queues its launches on the stream and
// does nothing else, so all of them can be captured in a graph. A failed launch shows in
// cudaGetLastError.
//
// `scratch` is 16-byte-aligned device memory of at least `scratch_bytes(args)`. It may hold
// anything beforehand, and the next work on the same stream may reuse it.
namespace onmt::kernels {

// Spans of equal size and any two dtypes.
void convert(const Span& source, const Span& target, cudaStream_t stream);

// Adds the vector `bias`, of the same dtype, to every row: the path behind cuBLASLt's epilogue.
void add_bias(const Matrix& values, const Matrix& bias, cudaStream_t stream);

struct ColumnSumArgs {
  Matrix values;
  Matrix sums;  // fp32 [1, values.cols], added to
};
std::size_t scratch_bytes(const ColumnSumArgs& args);
void column_sums(const ColumnSumArgs& args, void* scratch, cudaStream_t stream);

void embed(const EmbedArgs& args, cudaStream_t stream);
std::size_t scratch_bytes(const EmbedBackwardArgs& args);
void embed_backward(const EmbedBackwardArgs& args, void* scratch, cudaStream_t stream);

// Wider rows are refused with a UserError.
inline constexpr int kMaxNormCols = 4096;
void add_norm(const AddNormArgs& args, cudaStream_t stream);
std::size_t scratch_bytes(const AddNormBackwardArgs& args);
void add_norm_backward(const AddNormBackwardArgs& args, void* scratch, cudaStream_t stream);

void activation(const ActivationArgs& args, cudaStream_t stream);
std::size_t scratch_bytes(const ActivationBackwardArgs& args);
void activation_backward(const ActivationBackwardArgs& args, void* scratch, cudaStream_t stream);

void rotary(const RotaryArgs& args, cudaStream_t stream);
void pool(const PoolArgs& args, cudaStream_t stream);

// Whether both passes of this attention run on the current card's Tensor Cores.
bool attention_uses_tensor_cores(const AttentionArgs& args);
void attention(const AttentionArgs& args, cudaStream_t stream);
std::size_t scratch_bytes(const AttentionBackwardArgs& args);
void attention_backward(const AttentionBackwardArgs& args, void* scratch, cudaStream_t stream);
void cached_attention(const CachedAttentionArgs& args, cudaStream_t stream);

// One row's share of LossTotals; all zero for a row that does not count.
struct alignas(16) RowLoss {
  float smoothed_loss = 0;
  float loss = 0;
  float correct = 0;
  float tokens = 0;
};

// The loss of OutputLossArgs for one chunk of rows. The arrays start at the chunk's first row.
struct CrossEntropyArgs {
  // Bias included, any dtype. With `step` and `state` it is overwritten by its gradient, which is
  // zero in padding columns and in rows that do not count.
  Matrix logits;
  int classes = 0;
  const std::int32_t* targets = nullptr;
  float smoothing = 0;
  float* log_probs = nullptr;     // optional [rows]
  RowLoss* row_losses = nullptr;  // optional [rows]
  const StepInputs* step = nullptr;
  const OptimizerState* state = nullptr;
};
void cross_entropy(const CrossEntropyArgs& args, cudaStream_t stream);

// Adds the rows of all chunks to `totals`, unless their loss is not finite.
void add_loss_totals(const RowLoss* row_losses, int rows, LossTotals* totals, cudaStream_t stream);

std::size_t scratch_bytes(const TwinLossArgs& args);
void twin_loss(const TwinLossArgs& args, void* scratch, cudaStream_t stream);

std::size_t scratch_bytes(const UpdateArgs& args);
void update(const UpdateArgs& args, void* scratch, cudaStream_t stream);
std::size_t scratch_bytes(const SumSquaresArgs& args);
void sum_squares(const SumSquaresArgs& args, void* scratch, cudaStream_t stream);
void plan_update(const PlanUpdateArgs& args, cudaStream_t stream);
void combine(const CombineArgs& args, cudaStream_t stream);
// See Backend::gemm_each. The scratch is that of one sum.
void update_each(std::span<const UpdateArgs> all, cudaStream_t stream);
void sum_squares_each(std::span<const SumSquaresArgs> all, void* scratch, cudaStream_t stream);
void combine_each(std::span<const CombineArgs> all, cudaStream_t stream);
std::size_t scratch_bytes(const AdafactorArgs& args);
void adafactor(const AdafactorArgs& args, void* scratch, cudaStream_t stream);

void shortlist_logits(const ShortlistLogitsArgs& args, cudaStream_t stream);
void top_k(const TopKArgs& args, cudaStream_t stream);
void sample(const SampleArgs& args, cudaStream_t stream);
void advance_beams(const AdvanceBeamsArgs& args, cudaStream_t stream);

}  // namespace onmt::kernels
