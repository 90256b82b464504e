// The threads, scratch memory and packed weights that CPU kernels share.
#include "backend/cpu/context.h"

namespace onmt::cpu {

Context::Context(const Settings& settings, std::shared_ptr<SharedMemory> memory)
    : settings_(settings), memory_(std::move(memory)), pool_(settings.threads) {
  own_.reserve(settings.threads);
  for (int thread = 0; thread < settings.threads; ++thread) own_.emplace_back(allocator());
}

int Context::task_count(int items, std::size_t cost) const {
  constexpr std::size_t kSmallestTask = 8192;
  constexpr int kTasksPerThread = 16;
  if (items == 0 || threads() == 1) return std::min(items, 1);
  const std::size_t most = std::min(items, kTasksPerThread * threads());
  const auto tasks =
      static_cast<int>(std::clamp<std::size_t>(items * cost / kSmallestTask, 1, most));
  return tasks > threads() ? tasks - tasks % threads() : tasks;
}

}  // namespace onmt::cpu
