// Hands out rows of the decoder's key and value memory.
#pragma once

#include <cstdint>
#include <vector>

#include "infer/search/search.h"

// Who uses which rows of the decoder's device memory. Both pools hand out low rows first, so on the
// CPU the pages that only a worst case would need are never touched.
namespace onmt {

// Single rows of the key and value cache. Beams share the slots of their common past.
class SlotPool {
 public:
  explicit SlotPool(int slots) : unreserved_(slots), last_seen_(slots) {}

  // A sentence reserves its worst case when it joins, so `take` cannot fail.
  int unreserved() const { return unreserved_; }
  void reserve(int slots) { unreserved_ -= slots; }
  void unreserve(int slots) { unreserved_ += slots; }

  std::int32_t take();
  // Frees, and removes from `owned`, the slots that none of `paths` uses.
  void collect(std::vector<std::int32_t>& owned, std::span<const BeamState> paths);

 private:
  int unreserved_;
  std::int32_t never_used_ = 0;
  std::vector<std::int32_t> freed_;
  std::vector<std::uint64_t> last_seen_;
  std::uint64_t collections_ = 0;
};

// Runs of rows for source sentences.
class RowPool {
 public:
  struct Run {
    int first = 0;
    int count = 0;
  };

  explicit RowPool(int rows) : used_(rows) {}

  // The first free run of at least `count` rows, or else the longest.
  Run find(int count) const;
  void mark(Run run, bool used);

 private:
  std::vector<char> used_;
};

}  // namespace onmt
