// A search's rows in a chunk, and the cache slots that they need.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "infer/engine/decode_chunk.h"
#include "infer/engine/pools.h"

namespace onmt {

class ChunkedSearch {
 public:
  ChunkedSearch(Search search, const ChunkKind& kind) : search_(std::move(search)), kind_(kind) {}

  Search& search() { return search_; }
  const Search& search() const { return search_; }
  int source_tokens() const { return static_cast<int>(search_.request().source.size()); }

  // The most slots that a translation of ordinary length holds at a time. The worst case, every
  // beam on its own up to the length limit, is tens of times more.
  int expected_slots() const;
  int slots_held() const { return search_.tree().slots_held(); }
  int slots_for_next_chunk() const;

  void add_rows(int source_first, SlotPool& slots, DecodeChunk& chunk);
  // Takes the search through the chunk that its rows were last added to.
  void advance(std::span<const StepOutput> outputs, SlotPool& slots);
  // Frees all of its slots, even while a chunk runs.
  void stop(SlotPool& slots);

 private:
  int rows() const;
  void free_later_slots(SlotPool& slots);

  Search search_;
  ChunkKind kind_;
  int first_row_ = 0;
  // [steps after the chunk's first, rows]; -1 where there is none, or a beam has taken it.
  std::vector<std::int32_t> later_slots_;
};

}  // namespace onmt
