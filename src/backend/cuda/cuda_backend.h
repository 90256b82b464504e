// The back end for one NVIDIA card.
#pragma once

#include <optional>

#include "backend/cuda/attention/attention_choice.h"
#include "backend/cuda/collectives.h"
#include "backend/cuda/gemm/gemm_timer.h"
#include "backend/cuda/recorder.h"
#include "onmt/backend/beam_ops.h"
#include "onmt/backend/cuda.h"

namespace onmt::cuda {

// cuda_backend.cpp has the memory, the queue and the group; operations.cpp has the operations.
//
// Every method first makes the card current, because a CUDA call on a thread that chose no card
// would open a context on the first one.
class CudaBackend final : public GpuBackend, public BeamOperations, public GemmTuning {
 public:
  // The card must be current.
  CudaBackend(const CudaOptions& options, const cudaDeviceProp& card);
  ~CudaBackend() override;
  CudaBackend(const CudaBackend&) = delete;
  CudaBackend& operator=(const CudaBackend&) = delete;

  const DeviceInfo& info() const override { return info_; }
  MemoryUse memory_use() const override { return memory_.use(); }
  GemmWork gemm_work() const override { return work_; }
  GraphUse graph_use() const override { return recorder_.use(); }

  void* allocate(std::size_t bytes) override;
  void release(void* memory) noexcept override;
  void* allocate_pinned(std::size_t bytes) override;
  void release_pinned(void* memory) noexcept override { release(memory); }
  void upload(void* device, const void* host, std::size_t bytes) override;
  void download(void* host, const void* device, std::size_t bytes) override;
  void upload_async(void* device, const void* pinned, std::size_t bytes) override;
  void zero(void* device, std::size_t bytes) override;
  Fence fence() override;
  void wait(Fence fence) override;
  void replay(const std::string& key, const std::function<void()>& body) override;
  std::string layout_key(const SeqLayout& layout) const override {
    return attention_.bucket(layout).key();
  }
  void interlude(const std::function<void()>& action) override;
  void forget_recordings() override;

  GemmTimings time_gemms(const std::function<void()>& work, double seconds) override;

  std::string new_group_id() override;
  void join(const GpuGroup& group) override;
  void leave() noexcept override;
  void start_sum(const Span& gradients) override;
  void start_scatter_sum(const Span& all, const Span& mine) override;
  void start_gather(const Span& mine, const Span& all) override;
  void finish_sums() override;
  std::uint32_t sums_reached() override;

  void convert(const Span& source, const Span& target) override;
  void gemm(const GemmArgs& args) override;
  void embed(const EmbedArgs& args) override;
  void embed_backward(const EmbedBackwardArgs& args) override;
  void add_norm(const AddNormArgs& args) override;
  void add_norm_backward(const AddNormBackwardArgs& args) override;
  void activation(const ActivationArgs& args) override;
  void activation_backward(const ActivationBackwardArgs& args) override;
  void rotary(const RotaryArgs& args) override;
  void pool(const PoolArgs& args) override;
  void attention(const AttentionArgs& args) override;
  void attention_backward(const AttentionBackwardArgs& args) override;
  void cached_attention(const CachedAttentionArgs& args) override;
  void output_loss(const OutputLossArgs& args) override;
  void twin_loss(const TwinLossArgs& args) override;
  void update(const UpdateArgs& args) override;
  void sum_squares(const SumSquaresArgs& args) override;
  void plan_update(const PlanUpdateArgs& args) override;
  void combine(const CombineArgs& args) override;
  void adafactor(const AdafactorArgs& args) override;
  void shortlist_logits(const ShortlistLogitsArgs& args) override;
  void top_k(const TopKArgs& args) override;
  void sample(const SampleArgs& args) override;
  void advance_beams(const AdvanceBeamsArgs& args) override;

 private:
  struct Scratch {
    void* data = nullptr;
    std::size_t bytes = 0;
  };

  // Makes the card current and returns the compute stream.
  cudaStream_t stream() const;
  // The same, for calls that cannot be recorded.
  cudaStream_t live_stream() const;
  Collectives& collectives();
  void free_retired_if_safe() noexcept;
  // Growing moves the memory, which drops all recordings.
  void* reserve(Scratch& scratch, std::size_t bytes);

  template <typename Args>
  void launch(void (*kernel)(const Args&, cudaStream_t), const Args& args);
  template <typename Args>
  void launch(void (*kernel)(const Args&, void*, cudaStream_t), const Args& args);

  CudaOptions options_;
  DeviceInfo info_;
  GemmWork work_;
  DeviceMemory memory_;
  Queue queue_;
  GemmRunner gemms_;
  std::optional<GemmTimer> gemm_timer_;  // during `time_gemms`
  Recorder recorder_;
  AttentionChoice attention_;
  std::optional<Collectives> collectives_;
  void* staging_;  // pinned, for the copies that wait
  Scratch scratch_;
  Scratch logits_;
};

}  // namespace onmt::cuda
