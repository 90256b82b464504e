// The part of the CPU back end that no instruction set changes.
#pragma once

#include <vector>

#include "backend/cpu/context.h"
#include "onmt/backend/backend.h"

namespace onmt::cpu {

// The part of the CPU back end that is the same for every instruction set. All work is done by the
// time that a call returns.
class Runtime : public Backend {
 public:
  Runtime(const Settings& settings, const std::shared_ptr<SharedMemory>& memory);

  const DeviceInfo& info() const override { return info_; }
  MemoryUse memory_use() const override { return context_.allocator().use(); }
  GemmWork gemm_work() const override;

  void* allocate(std::size_t bytes) override { return context_.allocator().allocate(bytes); }
  void release(void* memory) noexcept override;
  void* allocate_pinned(std::size_t bytes) override { return allocate(bytes); }
  void release_pinned(void* memory) noexcept override { release(memory); }

  void upload(void* device, const void* host, std::size_t bytes) override;
  void download(void* host, const void* device, std::size_t bytes) override;
  void upload_async(void* device, const void* pinned, std::size_t bytes) override;
  void zero(void* device, std::size_t bytes) override;
  void convert(const Span& source, const Span& target) override;

  Fence fence() override { return 0; }
  void wait(Fence /*fence*/) override {}
  void weights_changed() override { context_.weights().clear(); }

  Context& context() { return context_; }
  // A back end of one thread that shares this one's memory; see CpuLanes.
  Backend& lane(int index);

 protected:
  // The context, with the shared scratch of the operation before this one given back.
  Context& begin_operation();
  void count_gemm(const Matrix& result, int depth);
  // RotaryTable::values, grown to the last of these positions.
  const float* rotary_table(const RotaryArgs& args);

 private:
  // The cosine and sine of each pair's angle, for the positions seen so far.
  struct RotaryTable {
    float theta = 0;
    int dims = 0;
    std::vector<float> values;  // [positions, 2, dims / 2]
  };

  void copy(void* target, const void* source, std::size_t bytes);

  Context context_;
  DeviceInfo info_;
  double flops_ = 0;
  RotaryTable rotary_;
  std::vector<std::unique_ptr<Backend>> lanes_;
};

}  // namespace onmt::cpu
