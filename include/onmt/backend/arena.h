// First-fit device memory for activations.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "onmt/backend/buffer.h"

namespace onmt {

// A Matrix and a share in the arena block behind it, which is free again once all shares are gone.
struct Tensor {
  Matrix matrix;
  std::shared_ptr<void> block;

  explicit operator bool() const { return static_cast<bool>(matrix); }
};

// First-fit memory for activations. Reuse needs no waiting, because a back end has one queue. The
// same requests to an empty arena give the same addresses, as replaying a recorded graph needs.
// It must outlive its tensors.
class Arena {
 public:
  explicit Arena(Backend& backend) : backend_(backend) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Uninitialised and dense.
  Tensor tensor(int rows, int cols, DType dtype);

  // Replaces the slabs of an empty arena by one of `bytes`. Should that prove too small, slabs are
  // added and nothing moves.
  void reserve(std::size_t bytes);

  // The furthest that any block has reached, counting the slabs end to end.
  std::size_t high_water() const { return high_water_; }
  bool empty() const { return live_blocks_ == 0; }

 private:
  struct Slab {
    Buffer memory;
    std::map<std::size_t, std::size_t> free_runs;  // offset to size
  };

  void add_slab(std::size_t bytes);
  std::shared_ptr<void> take(std::size_t bytes);
  void give_back(std::size_t slab, std::size_t offset, std::size_t bytes);

  Backend& backend_;
  std::vector<Slab> slabs_;
  std::size_t live_blocks_ = 0;
  std::size_t high_water_ = 0;
};

}  // namespace onmt
