// The CPU back end's allocator and scratch memory.
#include "backend/cpu/memory.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

#include "onmt/base/error.h"

namespace onmt::cpu {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kPage = std::size_t{64} << 10;  // the largest base page of any system
constexpr std::size_t kHugePage = std::size_t{2} << 20;

void* map_on_huge_pages(std::size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(mapping) % kHugePage;
  std::byte* start = static_cast<std::byte*>(mapping) + head;
  if (head > 0) munmap(mapping, head);
  munmap(start + bytes, kHugePage - head);
  madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

// A line reads: first-last access offset device inode path.
bool in_read_only_file(const void* begin, const void* end) {
  const auto address = reinterpret_cast<std::uintptr_t>(begin);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    char* rest = nullptr;
    const std::uintptr_t first = std::strtoull(line.c_str(), &rest, 16);
    const std::uintptr_t last = std::strtoull(rest + 1, &rest, 16);
    if (address >= last) continue;
    std::string access;
    std::string skipped;
    std::string inode;
    std::istringstream(rest) >> access >> skipped >> skipped >> inode;
    return first <= address && reinterpret_cast<std::uintptr_t>(end) <= last &&
           access.starts_with("r--") && inode != "0";
  }
  return false;
}

void drop_mapped_pages(const void* begin, const void* end) {
  const auto address = reinterpret_cast<std::uintptr_t>(begin);
  const auto limit = reinterpret_cast<std::uintptr_t>(end);
  const std::size_t head = address % sysconf(_SC_PAGESIZE);
  madvise(static_cast<std::byte*>(const_cast<void*>(begin)) - head, limit - address + head,
          MADV_DONTNEED);
}

void free_pages(void* memory, std::size_t bytes) {
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
  if (bytes < head + kHugePage) return;
  madvise(static_cast<std::byte*>(memory) + head, (bytes - head) / kHugePage * kHugePage,
          MADV_DONTNEED);
}

void* Allocator::allocate(std::size_t bytes) {
  void* memory = nullptr;
  if (bytes < kHugePage) {
    memory = std::aligned_alloc(kAlignment, round_up(std::max(bytes, kAlignment), kAlignment));
  } else if (bytes < SIZE_MAX / 2) {
    memory = map_on_huge_pages(round_up(bytes, kPage));
  }
  if (memory == nullptr) {
    throw OutOfMemory(fmt::format("The system has no memory left for {} MiB more.", bytes >> 20));
  }
  const std::lock_guard lock(mutex_);
  sizes_.emplace(memory, bytes);
  use_.allocated += bytes;
  use_.peak = std::max(use_.peak, use_.allocated);
  return memory;
}

std::size_t Allocator::release(void* memory) noexcept {
  const std::lock_guard lock(mutex_);
  const auto block = sizes_.extract(memory);
  if (!block) return 0;
  const std::size_t bytes = block.mapped();
  use_.allocated -= bytes;
  if (bytes < kHugePage) {
    std::free(memory);
  } else {
    munmap(memory, round_up(bytes, kPage));
  }
  return bytes;
}

bool Allocator::owns(const void* address) const {
  const std::lock_guard lock(mutex_);
  auto block = sizes_.upper_bound(address);
  if (block == sizes_.begin()) return false;
  --block;
  return address < static_cast<const std::byte*>(block->first) + block->second;
}

MemoryUse Allocator::use() const {
  const std::lock_guard lock(mutex_);
  return use_;
}

void Scratch::release() noexcept {
  for (const Block& block : blocks_) allocator_->release(block.memory);
  blocks_.clear();
  reset();
}

// Blocks grow along the list, and one that is too small is replaced with room to spare, so that
// allocation soon stops.
void Scratch::open_block(std::size_t bytes) {
  constexpr std::size_t kFirstBlock = std::size_t{512} << 10;
  constexpr std::size_t kDoublings = 7;
  if (opened_ == blocks_.size()) blocks_.emplace_back();
  Block& block = blocks_[opened_];
  if (block.bytes < bytes) {
    allocator_->release(block.memory);
    block = {};
    const std::size_t size =
        std::max(bytes + bytes / 4, kFirstBlock << std::min(2 * opened_, kDoublings));
    block = {allocator_->allocate(size), size};
  }
  ++opened_;
  next_ = static_cast<std::byte*>(block.memory);
  left_ = block.bytes;
}

}  // namespace onmt::cpu
