// The CUDA back end's operations: kernel launches, and the two that are built on GEMMs.
#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "kernels/launchers.h"

namespace onmt::cuda {
namespace {

void check_launch() {
  check(cudaGetLastError(), "launching a kernel");
}

// As few chunks as fit, of equal size, so that at most two GEMM shapes occur.
int rows_per_chunk(int rows, int most_rows) {
  return round_up(ceil_div(rows, ceil_div(rows, most_rows)), kPadMultiple);
}

}  // namespace

template <typename Args>
void CudaBackend::launch(void (*kernel)(const Args&, cudaStream_t), const Args& args) {
  kernel(args, stream());
  check_launch();
}

template <typename Args>
void CudaBackend::launch(void (*kernel)(const Args&, void*, cudaStream_t), const Args& args) {
  stream();  // the size depends on the current card
  void* scratch = reserve(scratch_, kernels::scratch_bytes(args));
  kernel(args, scratch, stream());
  check_launch();
}

void CudaBackend::embed(const EmbedArgs& args) {
  launch(kernels::embed, args);
}
void CudaBackend::add_norm(const AddNormArgs& args) {
  launch(kernels::add_norm, args);
}
void CudaBackend::activation(const ActivationArgs& args) {
  launch(kernels::activation, args);
}
void CudaBackend::rotary(const RotaryArgs& args) {
  launch(kernels::rotary, args);
}
void CudaBackend::pool(const PoolArgs& args) {
  launch(kernels::pool, args);
}
void CudaBackend::attention(const AttentionArgs& args) {
  stream();
  attention_.run({args});
}
void CudaBackend::update(const UpdateArgs& args) {
  launch(kernels::update, args);
}
void CudaBackend::top_k(const TopKArgs& args) {
  launch(kernels::top_k, args);
}
void CudaBackend::sample(const SampleArgs& args) {
  launch(kernels::sample, args);
}

void CudaBackend::advance_beams(const AdvanceBeamsArgs& args) {
  launch(kernels::advance_beams, args);
}

void CudaBackend::embed_backward(const EmbedBackwardArgs& args) {
  launch(kernels::embed_backward, args);
}

void CudaBackend::add_norm_backward(const AddNormBackwardArgs& args) {
  launch(kernels::add_norm_backward, args);
}

void CudaBackend::activation_backward(const ActivationBackwardArgs& args) {
  launch(kernels::activation_backward, args);
}

void CudaBackend::attention_backward(const AttentionBackwardArgs& args) {
  stream();
  attention_.run(args);
}

void CudaBackend::cached_attention(const CachedAttentionArgs& args) {
  launch(kernels::cached_attention, args);
}

void CudaBackend::twin_loss(const TwinLossArgs& args) {
  launch(kernels::twin_loss, args);
}

void CudaBackend::convert(const Span& source, const Span& target) {
  if (source.size == 0) return;
  kernels::convert(source, target, stream());
  check_launch();
}

void CudaBackend::gemm(const GemmArgs& args) {
  stream();
  if (gemm_timer_) gemm_timer_->visit(args);
  const GemmRunner::Way& way = gemms_.choose(args);
  gemms_.run(args, way);
  count_work(args, way.algorithm->on_tensor_cores, work_);
}

GemmTimings CudaBackend::time_gemms(const std::function<void()>& work, double seconds) {
  const std::unique_ptr<CudaBackend, void (*)(CudaBackend*)> ending(
      this, [](CudaBackend* backend) { backend->gemm_timer_.reset(); });
  gemm_timer_.emplace(*this, gemms_, live_stream(), seconds);
  work();
  return gemm_timer_->timings();
}

void CudaBackend::output_loss(const OutputLossArgs& args) {
  const int rows = args.hidden.rows;
  const int width = args.weight.rows;
  const std::size_t row_bytes = width * size_of(info_.dtype);
  const int most_rows = info_.logit_chunk_rows(width);
  const int chunk_rows = rows_per_chunk(rows, most_rows);

  const std::size_t logit_bytes = round_up(std::min(rows, most_rows) * row_bytes, std::size_t{256});
  void* memory = reserve(logits_, logit_bytes + rows * sizeof(kernels::RowLoss));
  auto* row_losses =
      reinterpret_cast<kernels::RowLoss*>(static_cast<std::byte*>(memory) + logit_bytes);

  for (int first = 0; first < rows; first += chunk_rows) {
    const int count = std::min(chunk_rows, rows - first);
    const Matrix hidden = args.hidden.row_range(first, count);
    const Matrix logits{memory, info_.dtype, count, width, width};
    gemm({.a = hidden, .b = args.weight, .c = logits, .transpose_b = true, .bias = args.bias});
    launch(kernels::cross_entropy,
           {.logits = logits,
            .classes = args.classes,
            .targets = args.targets + first,
            .smoothing = args.smoothing,
            .log_probs = args.log_probs == nullptr ? nullptr : args.log_probs + first,
            .row_losses = row_losses + first,
            .step = args.step,
            .state = args.state});
    // From here on `logits` holds their gradient.
    if (args.d_hidden) {
      gemm({.a = logits, .b = args.weight, .c = args.d_hidden.row_range(first, count)});
    }
    if (args.d_weight) {
      gemm({.a = logits,
            .b = hidden,
            .c = args.d_weight,
            .transpose_a = true,
            .accumulate = true,
            .a_column_sums = args.d_bias});
    } else if (args.d_bias) {
      launch(kernels::column_sums, {logits, args.d_bias});
    }
  }
  if (args.totals == nullptr) return;
  kernels::add_loss_totals(row_losses, rows, args.totals, stream());
  check_launch();
}

}  // namespace onmt::cuda
