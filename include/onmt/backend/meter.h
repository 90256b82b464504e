// Counts the least work that each operation needs, for benchmarks.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <variant>

#include "onmt/backend/backend.h"

// The least work that each operation needs, counted from its shapes.
namespace onmt {

// Each input is read once and each output written once; what is added to is both. Arrays of one
// integer per row, and vectors, are too small to matter and may be left out.
struct Work {
  double gemm_flops = 0;       // at padded sizes
  double attention_flops = 0;  // of the pairs that the mask leaves, with nothing computed twice
  double gemm_bytes = 0;
  double kernel_bytes = 0;  // of everything between the GEMMs

  double flops() const { return gemm_flops + attention_flops; }
  double bytes() const { return gemm_bytes + kernel_bytes; }
  Work& operator+=(const Work& other);
};

// One call of a back end.
struct Operation {
  const char* name;   // of Backend's function
  std::string shape;  // such as "4096 x 512"; for a GEMM "m x n x k" and "NN", "NT" or "TN"
  Work least;
  std::variant<GemmArgs, EmbedArgs, EmbedBackwardArgs, AddNormArgs, AddNormBackwardArgs,
               ActivationArgs, ActivationBackwardArgs, RotaryArgs, PoolArgs, AttentionArgs,
               AttentionBackwardArgs, CachedAttentionArgs, OutputLossArgs, TwinLossArgs, UpdateArgs,
               TopKArgs, SampleArgs, SumSquaresArgs, PlanUpdateArgs, CombineArgs, AdafactorArgs>
      args;
  std::function<void()> run;  // queues it on the wrapped back end; valid during the visit
};

// Hands every operation to a visitor, which may run it once, many times to time it, or not at all.
// Nothing is recorded for replay, and reading sentence lengths waits for the device, so a whole
// step should be timed on the wrapped back end itself.
class MeteredBackend : public Backend {
 public:
  using Visitor = std::function<void(const Operation&)>;

  MeteredBackend(Backend& inner, Visitor visitor) : inner_(inner), visitor_(std::move(visitor)) {}

  const DeviceInfo& info() const override { return inner_.info(); }
  MemoryUse memory_use() const override { return inner_.memory_use(); }
  GemmWork gemm_work() const override { return inner_.gemm_work(); }

  void* allocate(std::size_t bytes) override { return inner_.allocate(bytes); }
  void release(void* memory) noexcept override { inner_.release(memory); }
  void* allocate_pinned(std::size_t bytes) override { return inner_.allocate_pinned(bytes); }
  void release_pinned(void* memory) noexcept override { inner_.release_pinned(memory); }
  void upload(void* device, const void* host, std::size_t bytes) override {
    inner_.upload(device, host, bytes);
  }
  void download(void* host, const void* device, std::size_t bytes) override {
    inner_.download(host, device, bytes);
  }
  void upload_async(void* device, const void* pinned, std::size_t bytes) override {
    inner_.upload_async(device, pinned, bytes);
  }
  void zero(void* device, std::size_t bytes) override { inner_.zero(device, bytes); }
  void convert(const Span& source, const Span& target) override { inner_.convert(source, target); }
  Fence fence() override { return inner_.fence(); }
  void wait(Fence fence) override { inner_.wait(fence); }
  void forget_recordings() override { inner_.forget_recordings(); }
  void weights_changed() override { inner_.weights_changed(); }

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
  void top_k(const TopKArgs& args) override;
  void sample(const SampleArgs& args) override;

  // The visitor meets each of them, and running the first runs them all.
  void gemm_each(std::span<const GemmArgs> all) override;
  void sum_squares_each(std::span<const SumSquaresArgs> all) override;
  void combine_each(std::span<const CombineArgs> all) override;
  void update_each(std::span<const UpdateArgs> all) override;

 private:
  template <typename Args>
  void visit(const char* name, void (Backend::*function)(const Args&), const Args& args,
             std::string shape, const Work& least);
  template <typename Args>
  void visit_each(void (Backend::*one)(const Args&), void (Backend::*each)(std::span<const Args>),
                  std::span<const Args> all);

  Backend& inner_;
  Visitor visitor_;
  std::function<void()> run_instead_;  // during `visit_each`
};

// Of all these together; an absent matrix has none.
template <typename... Matrices>
double bytes_of(const Matrices&... matrices) {
  return ((matrices ? static_cast<double>(matrices.elements() * size_of(matrices.dtype)) : 0.0) +
          ...);
}

}  // namespace onmt
