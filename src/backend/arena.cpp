// First-fit device memory for activations.
#include "onmt/backend/arena.h"

#include <algorithm>

#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr std::size_t kBlockAlignment = 256;
constexpr std::size_t kSmallestAddedSlab = std::size_t{4} << 20;

}  // namespace

Tensor Arena::tensor(int rows, int cols, DType dtype) {
  const std::size_t bytes = static_cast<std::size_t>(rows) * cols * size_of(dtype);
  std::shared_ptr<void> block = take(round_up(std::max<std::size_t>(bytes, 1), kBlockAlignment));
  return {{block.get(), dtype, rows, cols, cols}, std::move(block)};
}

void Arena::reserve(std::size_t bytes) {
  require(empty(), "an arena in use cannot be resized");
  backend_.forget_recordings();
  slabs_.clear();
  high_water_ = 0;
  if (bytes > 0) add_slab(round_up(bytes, kBlockAlignment));
}

void Arena::add_slab(std::size_t bytes) {
  slabs_.push_back({Buffer::on_device(backend_, bytes), {{0, bytes}}});
}

std::shared_ptr<void> Arena::take(std::size_t bytes) {
  std::size_t earlier_slabs_bytes = 0;
  for (std::size_t index = 0;; ++index) {
    if (index == slabs_.size()) add_slab(std::max(bytes, kSmallestAddedSlab));
    auto& runs = slabs_[index].free_runs;
    const auto run = std::ranges::find_if(runs, [&](const auto& r) { return r.second >= bytes; });
    if (run == runs.end()) {
      earlier_slabs_bytes += slabs_[index].memory.bytes();
      continue;
    }
    const std::size_t offset = run->first;
    if (run->second > bytes) runs.emplace(offset + bytes, run->second - bytes);
    runs.erase(run);
    ++live_blocks_;
    high_water_ = std::max(high_water_, earlier_slabs_bytes + offset + bytes);
    return {slabs_[index].memory.as<std::byte>() + offset,
            [this, index, offset, bytes](void*) { give_back(index, offset, bytes); }};
  }
}

void Arena::give_back(std::size_t slab, std::size_t offset, std::size_t bytes) {
  --live_blocks_;
  auto& runs = slabs_[slab].free_runs;
  const auto run = runs.emplace(offset, bytes).first;
  const auto next = std::next(run);
  if (next != runs.end() && next->first == offset + bytes) {
    run->second += next->second;
    runs.erase(next);
  }
  if (run == runs.begin()) return;
  const auto previous = std::prev(run);
  if (previous->first + previous->second == offset) {
    previous->second += run->second;
    runs.erase(run);
  }
}

}  // namespace onmt
