// The CUDA back end's operations: kernel launches, and the two that are built on GEMMs.
#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "kernels/launchers.h"
#include "onmt/backend/logit_chunks.h"

namespace onmt::cuda {
namespace {

void check_launch() {
  check(cudaGetLastError(), "launching a kernel");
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
void CudaBackend::sum_squares(const SumSquaresArgs& args) {
  launch(kernels::sum_squares, args);
}
void CudaBackend::plan_update(const PlanUpdateArgs& args) {
  launch(kernels::plan_update, args);
}
void CudaBackend::combine(const CombineArgs& args) {
  launch(kernels::combine, args);
}
void CudaBackend::adafactor(const AdafactorArgs& args) {
  launch(kernels::adafactor, args);
}
void CudaBackend::shortlist_logits(const ShortlistLogitsArgs& args) {
  launch(kernels::shortlist_logits, args);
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

  const std::size_t logit_bytes = round_up(std::min(rows, most_rows) * row_bytes, std::size_t{256});
  void* memory = reserve(logits_, logit_bytes + rows * sizeof(kernels::RowLoss));
  auto* row_losses =
      reinterpret_cast<kernels::RowLoss*>(static_cast<std::byte*>(memory) + logit_bytes);

  const LogitView view{args.hidden, args.d_hidden};
  const LogitChunkArgs chunks{
      .views = {&view, 1},
      .weight = args.weight,
      .bias = args.bias,
      .d_weight = args.d_weight,
      .d_bias = args.d_bias,
      .room = {memory, info_.dtype, std::min(rows, most_rows), width, width}};
  for_logit_chunks(*this, chunks, [&](int first, std::span<const Matrix> logits) {
    launch(kernels::cross_entropy,
           {.logits = logits[0],
            .classes = args.classes,
            .targets = args.targets + first,
            .smoothing = args.smoothing,
            .log_probs = args.log_probs == nullptr ? nullptr : args.log_probs + first,
            .row_losses = row_losses + first,
            .step = args.step,
            .state = args.state});
    if (args.d_bias && !args.d_weight) launch(kernels::column_sums, {logits[0], args.d_bias});
  });
  if (args.totals == nullptr) return;
  kernels::add_loss_totals(row_losses, rows, args.totals, stream());
  check_launch();
}

}  // namespace onmt::cuda
