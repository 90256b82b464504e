// A virtual card's memory.
#pragma once

#include <cstddef>
#include <map>

namespace onmt::emulator {

// One card's allocations. Each is poisoned, has guard pages around it and canaries in its slack,
// and faults when touched unless the card is working. Freed addresses are never used again.
class CardMemory {
 public:
  CardMemory() = default;
  ~CardMemory();
  CardMemory(const CardMemory&) = delete;
  CardMemory& operator=(const CardMemory&) = delete;

  // Null if the host has no room.
  void* allocate(std::size_t bytes, unsigned char poison);
  // False if `memory` is not the start of an allocation.
  bool release(void* memory);
  bool holds(const void* memory, std::size_t bytes) const;
  std::size_t allocated() const { return allocated_; }

  void open();
  // False if something wrote just outside an allocation.
  bool close();

 private:
  struct Block {
    std::size_t bytes;
    std::byte* pages;
    std::size_t page_bytes;
  };

  void protect(int access) const;

  std::map<std::byte*, Block, std::less<>> blocks_;
  std::size_t allocated_ = 0;
  bool open_ = false;
};

}  // namespace onmt::emulator
