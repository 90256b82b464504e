// Hands out rows of the decoder's key and value memory.
#include "infer/engine/pools.h"

#include <algorithm>

#include "onmt/base/error.h"

namespace onmt {

std::int32_t SlotPool::take() {
  if (freed_.empty()) {
    require(never_used_ < std::ssize(last_seen_), "the decoder's cache is overcommitted");
    return never_used_++;
  }
  const std::int32_t slot = freed_.back();
  freed_.pop_back();
  return slot;
}

void SlotPool::collect(std::vector<std::int32_t>& owned, std::span<const BeamState> paths) {
  ++collections_;
  for (const BeamState& path : paths) {
    for (const std::int32_t slot : path.slots) last_seen_[slot] = collections_;
  }
  const auto unused = std::partition(owned.begin(), owned.end(), [&](std::int32_t slot) {
    return last_seen_[slot] == collections_;
  });
  freed_.insert(freed_.end(), unused, owned.end());
  owned.erase(unused, owned.end());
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
}

}  // namespace onmt
