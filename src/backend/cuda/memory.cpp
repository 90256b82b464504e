// Allocates on one card within a hard limit.
#include "backend/cuda/memory.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/cuda/card.h"
#include "backend/cuda/status.h"
#include "onmt/backend/cuda.h"

namespace onmt::cuda {
namespace {

constexpr std::size_t kMiB = std::size_t{1} << 20;
// Kernels are loaded when first launched, so a context keeps growing after it is made.
constexpr std::size_t kLateContextBytes = 128 * kMiB;

std::size_t mebibytes(std::size_t bytes) {
  return ceil_div(bytes, kMiB);
}
std::size_t minus(std::size_t from, std::size_t bytes) {
  return from - std::min(from, bytes);
}

// The driver hands out whole 2 MiB pages, and packs only smaller requests together.
std::size_t footprint(std::size_t bytes) {
  return round_up(bytes, bytes > kMiB ? 2 * kMiB : std::size_t{512});
}

}  // namespace

DeviceMemory::DeviceMemory(std::string label, std::size_t user_limit, int arch,
                           std::shared_ptr<std::atomic<std::size_t>> card_bytes)
    : label_(std::move(label)),
      user_limit_(user_limit),
      context_bytes_(context_allowance(arch)),
      unseen_(context_bytes_),
      card_bytes_(std::move(card_bytes)) {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  if (free < 2 * kLateContextBytes) {
    throw DeviceError(
        fmt::format("{} is busy: other processes leave {} of its {} MiB free. Choose another card",
                    label_, mebibytes(free), mebibytes(total)));
  }
  available_ = free - kLateContextBytes;
  settle_limit();
}

DeviceMemory::~DeviceMemory() {
  const std::unique_lock no_captures(capture_lock());
  for (const auto& [memory, block] : blocks_)
    block.pinned ? cudaFreeHost(memory) : cudaFree(memory);
  if (card_bytes_) *card_bytes_ -= my_card_bytes_;
}

void DeviceMemory::set_aside(std::size_t bytes) {
  unseen_ += bytes;
  available_ = minus(available_, bytes);
  settle_limit();
}

void DeviceMemory::reclaim(std::size_t bytes) {
  unseen_ -= bytes;
  available_ += bytes;
  settle_limit();
}

void DeviceMemory::settle_limit() {
  share_limit(0);
  if (use_.allocated > use_.limit) refuse(0);
}

// Publishes this back end's bytes and reads those of the card's others in one atomic addition, so
// that two cannot both take the last room.
void DeviceMemory::share_limit(std::size_t about_to_allocate) {
  if (card_bytes_) {
    const std::size_t mine = use_.allocated + about_to_allocate + unseen_ - context_bytes_;
    others_bytes_ = card_bytes_->fetch_add(mine - my_card_bytes_) - my_card_bytes_;
    my_card_bytes_ = mine;
  }
  use_.limit = user_limit_ == 0 ? available_
                                : std::min(available_, minus(user_limit_, unseen_ + others_bytes_));
}

void* DeviceMemory::allocate(std::size_t bytes) {
  const std::size_t charged = footprint(bytes);
  share_limit(std::min(charged, user_limit_));
  if (bytes > use_.limit || charged > use_.available()) {
    share_limit(0);
    refuse(bytes);
  }
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<std::size_t>(bytes, 1));
  if (status != cudaSuccess) share_limit(0);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    throw OutOfMemory(fmt::format(
        "{} has no room for {} MiB beside our {} MiB: another process has taken it. Use a smaller "
        "batch or a free card",
        label_, mebibytes(bytes), mebibytes(use_.allocated)));
  }
  check(status, "allocating memory");
  blocks_[memory] = {charged, false};
  use_.allocated += charged;
  use_.peak = std::max(use_.peak, use_.allocated);
  return memory;
}

void* DeviceMemory::allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, std::max<std::size_t>(bytes, 1), cudaHostAllocDefault),
        "allocating pinned host memory");
  blocks_[memory] = {0, true};
  return memory;
}

void DeviceMemory::free_retired() {
  const std::unique_lock no_captures(capture_lock());
  for (void* memory : retired_) {
    const auto block = blocks_.extract(memory);
    if (!block) continue;
    block.mapped().pinned ? cudaFreeHost(memory) : cudaFree(memory);
    use_.allocated -= block.mapped().bytes;
  }
  retired_.clear();
  share_limit(0);
}

void DeviceMemory::refuse(std::size_t bytes) const {
  const std::size_t needed = use_.allocated + std::max(bytes, footprint(bytes));
  if (use_.limit == available_) {
    throw OutOfMemory(fmt::format(
        "{} is out of memory: at least {} MiB are needed and {} MiB were free. Use a smaller batch "
        "or a larger card",
        label_, mebibytes(needed), available_ / kMiB));
  }
  throw OutOfMemory(fmt::format(
      "-gpu_memory allows {} MiB on {}, but at least {} MiB are needed, {} MiB of them for the "
      "CUDA context and libraries. Raise -gpu_memory or use a smaller batch",
      user_limit_ / kMiB, label_, mebibytes(needed + unseen_ + others_bytes_), mebibytes(unseen_)));
}

}  // namespace onmt::cuda
