#pragma once

#include <map>

#include "onmt/backend/backend.h"

namespace onmt::reference {

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(DType dtype) : info_{.name = "reference", .dtype = dtype} {}

  const DeviceInfo& info() const override { return info_; }
  MemoryUse memory_use() const override { return memory_; }
  GemmWork gemm_work() const override { return work_; }

  void* allocate(std::size_t bytes) override;
  void release(void* memory) noexcept override;
  void* allocate_pinned(std::size_t bytes) override;
  void release_pinned(void* memory) noexcept override;
  void upload(void* device, const void* host, std::size_t bytes) override;
  void download(void* host, const void* device, std::size_t bytes) override;
  void upload_async(void* device, const void* pinned, std::size_t bytes) override;
  void zero(void* device, std::size_t bytes) override;
  void convert(const Span& source, const Span& target) override;
  Fence fence() override { return 0; }
  void wait(Fence /*fence*/) override {}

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

 private:
  DeviceInfo info_;
  MemoryUse memory_;
  GemmWork work_;
  std::map<void*, std::size_t> sizes_;
};

}  // namespace onmt::reference
