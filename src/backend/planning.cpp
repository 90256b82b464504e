// A back end that only counts memory and work.
#include "onmt/backend/planning.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <new>

#include "backend/kernel_operations.h"

namespace onmt {
namespace {

class PlanningBackend final : public Backend {
 public:
  explicit PlanningBackend(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  MemoryUse memory_use() const override { return memory_; }
  GemmWork gemm_work() const override { return work_; }

  void* allocate(std::size_t bytes) override {
    void* address = reinterpret_cast<void*>(next_address_);  // NOLINT(performance-no-int-to-ptr)
    next_address_ += round_up(bytes + 1, kAlignment);
    sizes_[address] = bytes;
    memory_.allocated += bytes;
    memory_.peak = std::max(memory_.peak, memory_.allocated);
    return address;
  }
  void release(void* memory) noexcept override {
    memory_.allocated -= sizes_.extract(memory).mapped();
  }
  void* allocate_pinned(std::size_t bytes) override { return ::operator new(bytes); }
  void release_pinned(void* memory) noexcept override { ::operator delete(memory); }

  void download(void* host, const void*, std::size_t bytes) override {
    std::memset(host, 0, bytes);
  }
  Fence fence() override { return 0; }

  void gemm(const GemmArgs& args) override {
    work_.flops += 2.0 * args.c.rows * args.c.cols * (args.transpose_a ? args.a.rows : args.a.cols);
  }
  void output_loss(const OutputLossArgs& args) override {
    const int products = 1 + (args.d_hidden ? 1 : 0) + (args.d_weight ? 1 : 0);
    work_.flops += 2.0 * products * args.hidden.rows * args.hidden.cols * args.weight.rows;
  }

  void upload(void*, const void*, std::size_t) override {}
  void upload_async(void*, const void*, std::size_t) override {}
  void zero(void*, std::size_t) override {}
  void convert(const Span&, const Span&) override {}
  void wait(Fence) override {}
  void rotary(const RotaryArgs&) override {}
  void attention(const AttentionArgs&) override {}
  void attention_backward(const AttentionBackwardArgs&) override {}
#define ONMT_SKIP_KERNEL(name, Args) \
  void name(const Args&) override {}
  ONMT_KERNEL_OPERATIONS(ONMT_SKIP_KERNEL)

 private:
  static constexpr std::size_t kAlignment = 256;

  DeviceInfo info_;
  MemoryUse memory_;
  GemmWork work_;
  std::uintptr_t next_address_ = kAlignment;
  std::map<void*, std::size_t> sizes_;
};

}  // namespace

std::unique_ptr<Backend> make_planning_backend(const DeviceInfo& imitated) {
  return std::make_unique<PlanningBackend>(imitated);
}

}  // namespace onmt
