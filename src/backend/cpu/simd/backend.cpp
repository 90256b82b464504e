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
    run(begin_operation(), args);
  }
  void output_loss(const OutputLossArgs& args) override {
    const int products = 1 + (args.d_hidden ? 1 : 0) + (args.d_weight ? 1 : 0);
    count_gemm(args.weight, products * args.hidden.rows);
    run(begin_operation(), args);
  }
  void rotary(const RotaryArgs& args) override {
    if (args.values.rows == 0 || args.rotated_dims == 0) return;
    run(begin_operation(), args, rotary_table(args));
  }

#define ONMT_RUN_KERNEL(name, Args)      \
  void name(const Args& args) override { \
    run(begin_operation(), args);        \
  }
  ONMT_RUN_KERNEL(attention, AttentionArgs)
  ONMT_RUN_KERNEL(attention_backward, AttentionBackwardArgs)
  ONMT_KERNEL_OPERATIONS(ONMT_RUN_KERNEL)
};

}  // namespace

std::unique_ptr<Backend> make_simd_backend(const Settings& settings,
                                           const std::shared_ptr<SharedMemory>& memory) {
  return std::make_unique<SimdBackend>(settings, memory);
}

ONMT_SIMD_END
