// The decoding steps that a device takes between two looks by the host.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "infer/search/search.h"

// A chunk is the decoding steps that a device takes between two looks by the host: one upload, one
// replayed graph and one download.
namespace onmt {

// The host's description of a chunk. Arrays have one entry per row unless they say otherwise. In a
// chunk of several steps every sentence has `beam_size` rows.
struct DecodeChunk {
  struct Step {
    std::vector<std::int32_t> fresh_slots;  // for the key that it feeds; -1 if the row is padding
    std::vector<std::int32_t> forced_ids;
    std::vector<float> uniforms;         // when sampling
    std::vector<std::int32_t> ban_ends;  // the end of each row's bans in `banned_ids`
    std::vector<std::int32_t> banned_ids;
  };

  std::vector<const BeamState*> paths;  // null for padding; each already has its first step's slot
  std::vector<std::int32_t> source_first, source_counts;
  std::vector<Step> steps;

  void clear();
};

// The places of a chunk's words in its upload and its results. With the pools, it is all that the
// launches and their addresses depend on.
struct ChunkLayout {
  // Arrays of `rows` words. The ban offsets take two such places.
  enum StartArray : std::uint8_t {
    kIds,
    kPositions,
    kKeyCounts,
    kTotals,
    kSourceFirst,
    kSourceCounts,
    kStartArrays
  };
  enum StepArray : std::uint8_t {
    kFreshSlots,
    kForcedIds,
    kUniforms,
    kBanOffsets,
    kStepArrays = kBanOffsets + 2
  };

  ChunkLayout() = default;
  // With `few_shapes`, sizes are rounded up so that few graphs serve all chunks.
  ChunkLayout(const DecodeChunk& chunk, const SearchRules& rules, int models, bool few_shapes);

  std::size_t input(StartArray array) const { return words(array); }
  std::size_t input(int step, int array) const {
    return words(kStartArrays + step * kStepArrays + array);
  }
  std::size_t slot_table() const { return input(steps, 0); }
  std::size_t banned_ids() const { return slot_table() + words(slots_per_row); }
  void write_inputs(const DecodeChunk& chunk, TokenId start_id,
                    std::vector<std::int32_t>& out) const;

  std::size_t chosen_ids(int step) const { return words(step * (2 * choices + 2)); }
  std::size_t log_probs(int step) const { return chosen_ids(step) + words(choices); }
  std::size_t parents(int step) const { return log_probs(step) + words(choices); }
  std::size_t next_ids(int step) const { return parents(step) + words(1); }
  // Only chunks of one step report attention.
  std::size_t attention(int member, int probe) const {
    return chosen_ids(steps) + (member * kProbes + probe) * words(attention_cols);
  }
  std::size_t result_words() const { return attention(members, 0); }

  std::size_t words(int per_row) const { return static_cast<std::size_t>(per_row) * rows; }

  int steps = 0;
  int rows = 0;
  int slots_per_row = 0;
  int choices = 0;
  int members = 0;
  int attention_cols = 0;  // 0 without probes
  std::array<bool, kProbes> probes{};
};

}  // namespace onmt
