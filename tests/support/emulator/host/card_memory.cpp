// A virtual card's memory.
#include "support/emulator/host/card_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "onmt/base/dtype.h"

namespace onmt::emulator {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::byte kCanary{0xFE};  // a huge negative number or NaN, should a kernel read it

std::size_t page_size() {
  return static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

// Keeps the addresses reserved and gives the pages back.
void retire_pages(std::byte* pages, std::size_t bytes) {
  mprotect(pages, bytes, PROT_NONE);
  madvise(pages, bytes, MADV_DONTNEED);
}

bool all_canaries(const std::byte* first, const std::byte* last) {
  return std::all_of(first, last, [](std::byte value) { return value == kCanary; });
}

}  // namespace

CardMemory::~CardMemory() {
  for (const auto& [start, block] : blocks_) retire_pages(block.pages, block.page_bytes);
}

void* CardMemory::allocate(std::size_t bytes, unsigned char poison) {
  const std::size_t aligned = round_up(bytes, kAlignment);
  const std::size_t page_bytes = round_up(aligned + kAlignment, page_size());
  void* mapping = mmap(nullptr, page_bytes + 2 * page_size(), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  std::byte* pages = static_cast<std::byte*>(mapping) + page_size();
  // Every wait changes the protection of every page, which for small pages is most of a test's
  // time.
  madvise(pages, page_bytes, MADV_HUGEPAGE);
  std::byte* start = pages + page_bytes - aligned;
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::fill(pages, start, kCanary);
  std::memset(start, poison, bytes);
  std::fill(start + bytes, start + aligned, kCanary);
  mprotect(pages, page_bytes, PROT_NONE);
  blocks_[start] = {bytes, pages, page_bytes};
  allocated_ += bytes;
  return start;
}

bool CardMemory::release(void* memory) {
  const auto block = blocks_.extract(static_cast<std::byte*>(memory));
  if (!block) return false;
  retire_pages(block.mapped().pages, block.mapped().page_bytes);
  allocated_ -= block.mapped().bytes;
  return true;
}

bool CardMemory::holds(const void* memory, std::size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(memory);
  const auto after = blocks_.upper_bound(first);
  if (after == blocks_.begin()) return false;
  const auto& [start, block] = *std::prev(after);
  return first + bytes <= start + block.bytes;
}

void CardMemory::open() {
  if (!open_) protect(PROT_READ | PROT_WRITE);
  open_ = true;
}

bool CardMemory::close() {
  if (!open_) return true;
  const bool intact = std::ranges::all_of(blocks_, [](const auto& entry) {
    const auto& [start, block] = entry;
    return all_canaries(start - kAlignment, start) &&
           all_canaries(start + block.bytes, block.pages + block.page_bytes);
  });
  protect(PROT_NONE);
  open_ = false;
  return intact;
}

void CardMemory::protect(int access) const {
  for (const auto& [start, block] : blocks_) mprotect(block.pages, block.page_bytes, access);
}

}  // namespace onmt::emulator
