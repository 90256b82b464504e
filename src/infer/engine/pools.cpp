// Hands out rows of the decoder's key and value memory, and enlarges it as needed.
#include "infer/engine/pools.h"

#include <algorithm>

#include "onmt/backend/matrix.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

// Keeps row numbers over all layers within an int.
constexpr std::size_t kLargestPool = std::size_t{1} << 22;

}  // namespace

PoolSize::PoolSize(std::size_t budget, Resize resize)
    : budget_(static_cast<int>(std::min(budget, kLargestPool)) / kPadMultiple * kPadMultiple),
      resize_(std::move(resize)) {}

// Sizes are the budget over a power of two, so the old and the new pool together take at most one
// and a half budgets.
bool PoolSize::grow(int wanted, int kept, bool needed) {
  if (wanted <= size_) return false;
  int size = budget_;
  while (size / 2 >= wanted) size /= 2;
  if (needed && size < wanted) size = wanted + wanted / 4;
  size = round_up(size, kPadMultiple);
  if (size <= size_) return false;
  try {
    resize_(size, kept);
  } catch (const OutOfMemory&) {
    if (needed) throw;
    budget_ = std::max(size_, size / 2 / kPadMultiple * kPadMultiple);
    return grow(wanted, kept, false);
  }
  size_ = size;
  return true;
}

bool SlotPool::grow(int wanted, bool needed) {
  if (in_use() == 0) {
    never_used_ = 0;
    freed_.clear();
  }
  return size_.grow(wanted, never_used_, needed);
}

std::int32_t SlotPool::take() {
  if (freed_.empty()) {
    require(never_used_ < size(), "the decoder's cache is overcommitted");
    return never_used_++;
  }
  const std::int32_t slot = freed_.back();
  freed_.pop_back();
  return slot;
}

bool RowPool::grow(int wanted, bool needed) {
  if (wanted <= size() || (!needed && size() >= size_.budget())) return false;
  const auto kept = static_cast<int>(used_.rend() - std::find(used_.rbegin(), used_.rend(), 1));
  const bool grew = size_.grow(wanted, kept, needed);
  used_.resize(size());
  return grew;
}

RowPool::Run RowPool::find(int count) const {
  Run longest;
  for (auto end = used_.begin(); end != used_.end() && longest.count < count;) {
    const auto begin = std::find(end, used_.end(), 0);
    end = std::find(begin, used_.end(), 1);
    if (end - begin > longest.count) {
      longest = {static_cast<int>(begin - used_.begin()), static_cast<int>(end - begin)};
    }
  }
  return longest;
}

void RowPool::mark(Run run, bool used) {
  std::fill_n(used_.begin() + run.first, run.count, used ? 1 : 0);
  in_use_ += used ? run.count : -run.count;
}

}  // namespace onmt
