// The CPU back end for one instruction set.
#include "backend/cpu/runtime.h"
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

class SimdBackend final : public Runtime {
 public:
  using Runtime::Runtime;

  void gemm(const GemmArgs& args) override {
    count_gemm(args.c, args.transpose_a ? args.a.rows : args.a.cols);
    start(args);
  }
  void embed(const EmbedArgs& args) override { start(args); }
  void embed_backward(const EmbedBackwardArgs& args) override { start(args); }
  void add_norm(const AddNormArgs& args) override { start(args); }
  void add_norm_backward(const AddNormBackwardArgs& args) override { start(args); }
  void activation(const ActivationArgs& args) override { start(args); }
  void activation_backward(const ActivationBackwardArgs& args) override { start(args); }
  void pool(const PoolArgs& args) override { start(args); }
  void attention(const AttentionArgs& args) override { start(args); }
  void attention_backward(const AttentionBackwardArgs& args) override { start(args); }
  void cached_attention(const CachedAttentionArgs& args) override { start(args); }
  void output_loss(const OutputLossArgs& args) override {
    const int products = 1 + (args.d_hidden ? 1 : 0) + (args.d_weight ? 1 : 0);
    count_gemm(args.weight, products * args.hidden.rows);
    start(args);
  }
  void twin_loss(const TwinLossArgs& args) override { start(args); }
  void update(const UpdateArgs& args) override {
    start(args);
    context().weights().clear_trained();
  }
  void sum_squares(const SumSquaresArgs& args) override { start(args); }
  void plan_update(const PlanUpdateArgs& args) override { start(args); }
  void combine(const CombineArgs& args) override { start(args); }
  void adafactor(const AdafactorArgs& args) override { start(args); }
  void shortlist_logits(const ShortlistLogitsArgs& args) override { start(args); }
  void top_k(const TopKArgs& args) override { start(args); }
  void sample(const SampleArgs& args) override { start(args); }

 private:
  template <typename Args>
  void start(const Args& args) {
    run(begin_operation(), args);
  }
};

}  // namespace

std::unique_ptr<Backend> make_simd_backend(const Settings& settings,
                                           const std::shared_ptr<SharedMemory>& memory) {
  return std::make_unique<SimdBackend>(settings, memory);
}

ONMT_SIMD_END
