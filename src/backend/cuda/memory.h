// Allocates on one card within a hard limit.
#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "onmt/backend/backend.h"

namespace onmt::cuda {

// The allocations on the current card, within a hard limit. What is left is freed at the end.
class DeviceMemory {
 public:
  // `user_limit` is -gpu_memory in bytes, or 0; for `card_bytes` see CudaOptions. Throws
  // DeviceError if the card is full.
  DeviceMemory(std::string label, std::size_t user_limit, int arch,
               std::shared_ptr<std::atomic<std::size_t>> card_bytes = nullptr);
  ~DeviceMemory();
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  const MemoryUse& use() const { return use_; }
  // Lowers the limit by what a library or the driver allocates for us, unseen.
  void set_aside(std::size_t bytes);
  // Undoes that for bytes that were only held back.
  void reclaim(std::size_t bytes);

  void* allocate(std::size_t bytes);
  void* allocate_pinned(std::size_t bytes);
  // Freeing waits for the whole card, which cannot be done while recording or while a collective
  // may hang. So memory of either kind is first retired, and freed when the caller knows it safe.
  void retire(void* memory) { retired_.push_back(memory); }
  bool has_retired() const { return !retired_.empty(); }
  void free_retired();

 private:
  struct Block {
    std::size_t bytes;
    bool pinned;
  };

  void settle_limit();
  void share_limit(std::size_t about_to_allocate);
  [[noreturn]] void refuse(std::size_t bytes) const;

  std::string label_;
  std::size_t user_limit_;
  std::size_t available_ = 0;  // the limit that the card itself sets
  std::size_t context_bytes_;  // counted once for the card
  std::size_t unseen_;         // those, and what has been set aside
  std::shared_ptr<std::atomic<std::size_t>> card_bytes_;
  std::size_t my_card_bytes_ = 0;
  std::size_t others_bytes_ = 0;  // of the card's other back ends, when last looked at
  MemoryUse use_;
  std::map<void*, Block> blocks_;
  std::vector<void*> retired_;
};

}  // namespace onmt::cuda
