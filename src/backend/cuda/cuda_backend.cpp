// The back end for one NVIDIA card.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <optional>

#include "backend/cuda/attention/attention_choice.h"
#include "backend/cuda/collectives.h"
#include "backend/cuda/gemm/gemm_timer.h"
#include "backend/cuda/gemm/peak_rates.h"
#include "backend/cuda/recorder.h"
#include "backend/kernel_operations.h"
#include "kernels/launchers.h"
#include "onmt/backend/cuda.h"
#include "onmt/backend/gpu_reserves.h"
#include "onmt/backend/logit_chunks.h"

namespace onmt {
namespace cuda {
namespace {

constexpr std::size_t kStagingBytes = std::size_t{4} << 20;

int arch_of(const cudaDeviceProp& card) {
  return card.major * 10 + card.minor;
}

DeviceInfo describe_card(const CudaOptions& options, const cudaDeviceProp& card) {
  const std::string name = fmt::format("{} ({})", options.label, card.name);
  if (options.precision == Precision::kBf16 && arch_of(card) < 80) {
    throw DeviceError(fmt::format("{} is sm_{} and has no bf16, which needs sm_80. Use fp16", name,
                                  arch_of(card)));
  }
  DeviceInfo info = describe_gpu(name, options.precision, options.memory_bytes);
  info.peak_flops = peak_flops(card.name, info.dtype);
  info.logit_bytes = options.logit_chunk_bytes;
  return info;
}

// Graphs take memory on the card too, so their cache gets a share of the limit.
std::size_t reserve_graph_nodes(DeviceMemory& memory) {
  constexpr std::size_t kMostNodes = 262144;
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "asking for the driver's version");
  const std::size_t node_bytes = graph_node_bytes(driver);
  const std::size_t bytes = std::min(memory.use().limit / kGraphShare, kMostNodes * node_bytes);
  memory.set_aside(bytes);
  return std::max<std::size_t>(bytes / node_bytes, 1);
}

void check_launch() {
  check(cudaGetLastError(), "launching a kernel");
}

// Every method first makes the card current, because a CUDA call on a thread that chose no card
// would open a context on the first one.
class CudaBackend final : public GpuBackend, public BeamOperations, public GemmTuning {
 public:
  // The card must be current.
  CudaBackend(const CudaOptions& options, const cudaDeviceProp& card)
      : device_(options.device),
        info_(describe_card(options, card)),
        memory_(options.label, options.memory_limit, arch_of(card), options.card_bytes),
        card_{.backend = *this,
              .memory = memory_,
              .recorder = recorder_,
              .arch = arch_of(card),
              .stream = queue_.stream(),
              .scratch = [this](std::size_t bytes) { return reserve(scratch_, bytes); }},
        gemms_(options, card_),
        recorder_(queue_.stream(), options.graphs ? reserve_graph_nodes(memory_) : 0, work_),
        attention_(options, card_),
        staging_(memory_.allocate_pinned(kStagingBytes)) {}
  ~CudaBackend() override { cudaSetDevice(device_); }
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  const DeviceInfo& info() const override { return info_; }
  MemoryUse memory_use() const override { return memory_.use(); }
  GemmWork gemm_work() const override { return work_; }
  GraphUse graph_use() const override { return recorder_.use(); }

  void* allocate(std::size_t bytes) override {
    stream();
    free_retired_if_safe();
    return memory_.allocate(bytes);
  }

  void* allocate_pinned(std::size_t bytes) override {
    stream();
    return memory_.allocate_pinned(bytes);
  }

  void release(void* memory) noexcept override {
    memory_.retire(memory);
    free_retired_if_safe();
  }
  void release_pinned(void* memory) noexcept override { release(memory); }

  // Both directions pass through pinned memory: a copy of pageable memory would block inside the
  // driver, beyond the reach of the deadline.
  void upload(void* device, const void* host, std::size_t bytes) override {
    for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
      const std::size_t piece = std::min(kStagingBytes, bytes - done);
      std::memcpy(staging_, static_cast<const std::byte*>(host) + done, piece);
      upload_async(static_cast<std::byte*>(device) + done, staging_, piece);
      synchronize();
    }
  }

  void download(void* host, const void* device, std::size_t bytes) override {
    for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
      const std::size_t piece = std::min(kStagingBytes, bytes - done);
      check(cudaMemcpyAsync(staging_, static_cast<const std::byte*>(device) + done, piece,
                            cudaMemcpyDeviceToHost, live_stream()),
            "copying from the card");
      synchronize();
      std::memcpy(static_cast<std::byte*>(host) + done, staging_, piece);
    }
  }

  void upload_async(void* device, const void* pinned, std::size_t bytes) override {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(device, pinned, bytes, cudaMemcpyHostToDevice, live_stream()),
          "copying to the card");
  }

  void zero(void* device, std::size_t bytes) override {
    if (bytes > 0) check(cudaMemsetAsync(device, 0, bytes, stream()), "clearing memory");
  }

  void convert(const Span& source, const Span& target) override {
    if (source.size == 0) return;
    kernels::convert(source, target, stream());
    check_launch();
  }

  Fence fence() override {
    live_stream();
    return queue_.fence();
  }

  void wait(Fence fence) override {
    live_stream();
    queue_.wait(fence);
    // After an abort the queue drains, but what it computed is worthless.
    if (collectives_) collectives_->watch(0);
  }

  void replay(const std::string& key, const std::function<void()>& body) override {
    stream();
    if (gemm_timer_) return body();
    recorder_.replay(key, body);
    free_retired_if_safe();
  }

  std::string layout_key(const SeqLayout& layout) const override {
    return attention_.bucket(layout).key();
  }
  void interlude(const std::function<void()>& action) override { recorder_.interlude(action); }

  void forget_recordings() override {
    stream();
    recorder_.forget();
  }

  std::string new_group_id() override {
    stream();
    return new_nccl_id();
  }

  void join(const GpuGroup& group) override {
    live_stream();
    try {
      collectives_.emplace(group, info_.dtype != DType::kF32 && !group.fp32_exchange, memory_);
    } catch (const OutOfMemory& error) {
      throw DeviceError(error.what());
    }
    queue_.set_monitor([this](double waited) { collectives().watch(waited); });
  }

  void leave() noexcept override {
    cudaSetDevice(device_);
    queue_.set_monitor({});
    collectives_.reset();
  }

  void start_sum(const Span& gradients) override {
    collectives().start_sum(gradients, live_stream());
  }

  void start_scatter_sum(const Span& all, const Span& mine) override {
    collectives().start_scatter_sum(all, mine, live_stream());
  }

  void start_gather(const Span& mine, const Span& all) override {
    collectives().start_gather(mine, all, live_stream());
  }

  void finish_sums() override { collectives().finish_sums(live_stream()); }

  std::uint32_t sums_reached() override {
    stream();
    return collectives_ ? collectives_->sums_reached() : 0;
  }

#define ONMT_LAUNCH_KERNEL(name, Args)   \
  void name(const Args& args) override { \
    launch(kernels::name, args);         \
  }
  ONMT_KERNEL_OPERATIONS(ONMT_LAUNCH_KERNEL)
  ONMT_LAUNCH_KERNEL(rotary, RotaryArgs)
  ONMT_LAUNCH_KERNEL(advance_beams, AdvanceBeamsArgs)

  void attention(const AttentionArgs& args) override {
    stream();
    attention_.run({args});
  }

  void attention_backward(const AttentionBackwardArgs& args) override {
    stream();
    attention_.run(args);
  }

  void gemm(const GemmArgs& args) override {
    stream();
    if (gemm_timer_) gemm_timer_->visit(args);
    const GemmRunner::Way& way = gemms_.choose(args);
    gemms_.run(args, way);
    count_work(args, way.algorithm->on_tensor_cores, work_);
  }

  void gemm_each(std::span<const GemmArgs> all) override {
    stream();
    const GemmRunner::Way* way = gemms_.choose_for_batch(all);
    if (way == nullptr) return GpuBackend::gemm_each(all);
    gemms_.run(all.front(), *way);
    for (const GemmArgs& args : all) count_work(args, way->algorithm->on_tensor_cores, work_);
  }

  void sum_squares_each(std::span<const SumSquaresArgs> all) override {
    stream();
    void* scratch = reserve(scratch_, kernels::scratch_bytes(SumSquaresArgs()));
    kernels::sum_squares_each(all, scratch, stream());
    check_launch();
  }

  void combine_each(std::span<const CombineArgs> all) override {
    kernels::combine_each(all, stream());
    check_launch();
  }

  void update_each(std::span<const UpdateArgs> all) override {
    require(std::ranges::all_of(all, &UpdateArgs::plan), "one of several updates has no plan");
    kernels::update_each(all, stream());
    check_launch();
  }

  GemmTimings time_gemms(const std::function<void()>& work, double seconds) override {
    const std::unique_ptr<CudaBackend, void (*)(CudaBackend*)> ending(
        this, [](CudaBackend* backend) { backend->gemm_timer_.reset(); });
    live_stream();
    gemm_timer_.emplace(card_, gemms_, seconds);
    work();
    return gemm_timer_->timings();
  }

  void output_loss(const OutputLossArgs& args) override {
    const int rows = args.hidden.rows;
    const int width = args.weight.rows;
    const std::size_t row_bytes = width * size_of(info_.dtype);
    const int most_rows = info_.logit_chunk_rows(width);

    const std::size_t logit_bytes =
        round_up(std::min(rows, most_rows) * row_bytes, std::size_t{256});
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

 private:
  struct Scratch {
    void* data = nullptr;
    std::size_t bytes = 0;
  };

  // Makes the card current and returns the compute stream.
  cudaStream_t stream() const {
    check(cudaSetDevice(device_), "choosing the card");
    return queue_.stream();
  }

  // The same, for calls that cannot be recorded.
  cudaStream_t live_stream() const {
    require(!recorder_.capturing(), "a replayed body copies, waits or communicates");
    return stream();
  }

  Collectives& collectives() {
    if (!collectives_) throw InternalError("a card that is in no group was asked to communicate");
    return *collectives_;
  }

  void free_retired_if_safe() noexcept {
    if (!memory_.has_retired() || recorder_.active()) return;
    // While an exception unwinds, the other ranks have yet to hear that this one has failed.
    if (collectives_ && std::uncaught_exceptions() > 0) return;
    cudaSetDevice(device_);
    if (collectives_) {
      try {
        finish_sums();
        synchronize();
      } catch (const Error&) {
        collectives_->abort();  // the next wait or sum reports the failure
      }
    }
    memory_.free_retired();
  }

  // Growing moves the memory, which drops all recordings.
  void* reserve(Scratch& scratch, std::size_t bytes) {
    if (bytes <= scratch.bytes) return scratch.data;
    // Headroom keeps slowly growing batches from dropping the recordings again and again.
    const std::size_t grown = std::max(bytes, scratch.bytes + scratch.bytes / 4);
    if (scratch.data != nullptr) {
      recorder_.forget();
      release(std::exchange(scratch, {}).data);
    }
    scratch = {allocate(grown), grown};
    return scratch.data;
  }

  template <typename Args>
  void launch(void (*kernel)(const Args&, cudaStream_t), const Args& args) {
    kernel(args, stream());
    check_launch();
  }

  template <typename Args>
  void launch(void (*kernel)(const Args&, void*, cudaStream_t), const Args& args) {
    stream();  // the size depends on the current card
    void* scratch = reserve(scratch_, kernels::scratch_bytes(args));
    kernel(args, scratch, stream());
    check_launch();
  }

  int device_;
  DeviceInfo info_;
  GemmWork work_;
  DeviceMemory memory_;
  Queue queue_;
  Card card_;
  GemmRunner gemms_;
  std::optional<GemmTimer> gemm_timer_;  // during `time_gemms`
  Recorder recorder_;
  AttentionChoice attention_;
  std::optional<Collectives> collectives_;
  void* staging_;  // pinned, for the copies that wait
  Scratch scratch_;
  Scratch logits_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<GpuBackend> make_cuda_backend(const CudaOptions& options) {
  if (options.precision == Precision::kInt8) {
    throw UserError("-precision int8 runs on the CPU only. On a GPU, use -precision fp16");
  }
  try {
    cuda::check(cudaSetDevice(options.device), "opening the card");
    cudaDeviceProp card{};
    cuda::check(cudaGetDeviceProperties(&card, options.device), "opening the card");
    return std::make_unique<cuda::CudaBackend>(options, card);
  } catch (const cuda::CudaFailure& failure) {
    throw DeviceError(
        fmt::format("{} cannot be used: {}. Another process may fill it; 'onmt "
                    "devices' shows the load",
                    options.label, failure.what()));
  } catch (const OutOfMemory& error) {
    throw DeviceError(error.what());
  }
}

}  // namespace onmt
