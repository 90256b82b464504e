// Hands out rows of the decoder's key and value memory, and enlarges it as needed.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// Both pools hand out low rows first, so on the CPU spare pages are never touched.
namespace onmt {

// The size of a pool on the device. It doubles up to a budget.
class PoolSize {
 public:
  // Moves the pool to `size` rows, keeping the first `kept`, or throws OutOfMemory.
  using Resize = std::function<void(int size, int kept)>;

  PoolSize(std::size_t budget, Resize resize);

  int size() const { return size_; }
  int budget() const { return budget_; }
  // Grows towards `wanted` rows, and returns whether it grew. With `needed` it gets there whatever
  // the budget, or throws OutOfMemory.
  bool grow(int wanted, int kept, bool needed);

 private:
  int size_ = 0;
  int budget_;
  Resize resize_;
};

// Single rows of the target's cache. Beams share the slots of their common past.
class SlotPool {
 public:
  explicit SlotPool(PoolSize size) : size_(std::move(size)) {}

  int size() const { return size_.size(); }
  int budget() const { return size_.budget(); }
  int in_use() const { return never_used_ - static_cast<int>(freed_.size()); }
  bool grow(int wanted, bool needed);

  // There must be a free one.
  std::int32_t take();
  // Append slots to this to free them.
  std::vector<std::int32_t>& freed() { return freed_; }

 private:
  PoolSize size_;
  std::int32_t never_used_ = 0;
  std::vector<std::int32_t> freed_;
};

// Runs of rows for source sentences.
class RowPool {
 public:
  struct Run {
    int first = 0;
    int count = 0;
  };

  explicit RowPool(PoolSize size) : size_(std::move(size)) {}

  int size() const { return size_.size(); }
  int in_use() const { return in_use_; }
  bool grow(int wanted, bool needed);

  // The first free run of at least `count` rows, or else the longest.
  Run find(int count) const;
  void mark(Run run, bool used);

 private:
  PoolSize size_;
  std::vector<char> used_;
  int in_use_ = 0;
};

}  // namespace onmt
