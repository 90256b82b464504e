// The CPU back end's allocator and scratch memory.
#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

#include "onmt/backend/backend.h"

namespace onmt::cpu {

// Counts the memory that it hands out. Large blocks are mapped, on huge pages where the system has
// them. Any thread may use it.
class Allocator {
 public:
  void* allocate(std::size_t bytes);
  // Returns the size of the block.
  std::size_t release(void* memory) noexcept;
  bool owns(const void* address) const;
  MemoryUse use() const;

 private:
  mutable std::mutex mutex_;
  std::map<const void*, std::size_t> sizes_;
  MemoryUse use_;
};

bool in_read_only_file(const void* begin, const void* end);
// Takes the pages of such a range out of this process's memory. They stay in the system's cache,
// and come back when they are read. Any other memory would lose its contents.
void drop_mapped_pages(const void* begin, const void* end);
// Frees the whole huge pages within an Allocator's memory. They read as zeros afterwards.
void free_pages(void* memory, std::size_t bytes);

// Uninitialised, 64-byte aligned memory that lasts until `reset` and is then used again.
class alignas(64) Scratch {
 public:
  explicit Scratch(Allocator& allocator) : allocator_(&allocator) {}
  ~Scratch() { release(); }
  Scratch(Scratch&&) = default;
  Scratch& operator=(Scratch&&) = delete;

  template <typename T = float>
  T* take(std::size_t count) {
    const std::size_t bytes = round_up<std::size_t>(count * sizeof(T), 64);
    if (bytes > left_) open_block(bytes);
    void* memory = next_;
    next_ += bytes;
    left_ -= bytes;
    return static_cast<T*>(memory);
  }
  Matrix matrix(int rows, int cols) {
    return {take(static_cast<std::size_t>(rows) * cols), DType::kF32, rows, cols, cols};
  }
  void reset() {
    opened_ = 0;
    left_ = 0;
  }
  // Resets, and frees the memory.
  void release() noexcept;

 private:
  struct Block {
    void* memory = nullptr;
    std::size_t bytes = 0;
  };

  void open_block(std::size_t bytes);

  Allocator* allocator_;
  std::vector<Block> blocks_;
  std::size_t opened_ = 0;
  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
};

}  // namespace onmt::cpu
