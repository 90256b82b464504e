// A chunk: the decoding steps that a device takes with one upload, one graph and one download.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "infer/search/search.h"

namespace onmt {

// What the sentences of a batch must have in common, because it is an argument of a launch.
struct ChunkKind {
  int steps = 1;
  // The rows of each sentence, and the choices of each row. 0 lets sentences differ, and gives each
  // a row per live beam.
  int beams = 0;
  int choices = 0;
  TokenId end_id = kNoToken;
  float temperature = 0;  // 0 takes the best tokens instead of drawing one
  int top_k = 0;
  float top_p = 0;
  int alignment_layer = 0;
  int alignment_heads = 0;
  bool shortlisted = false;

  bool operator==(const ChunkKind&) const = default;
};

// The host's description of a chunk. Arrays have one entry per row unless they say otherwise.
struct DecodeChunk {
  struct Row {
    const Search* search;
    int beam;  // the row is padding if the search has no such beam yet
    std::int32_t source_first;
  };
  struct Step {
    std::vector<std::int32_t> fresh_slots;  // for the key that it feeds; -1 if the row is padding
    std::vector<std::int32_t> forced_ids;
    std::vector<float> uniforms;         // when sampling
    std::vector<std::int32_t> bans;      // all rows' banned ids
    std::vector<std::int32_t> ban_ends;  // where each row's end in `bans`
  };

  explicit DecodeChunk(const ChunkKind& chunk_kind) : kind(chunk_kind), steps(kind.steps) {}
  void clear();

  ChunkKind kind;
  std::vector<Row> rows;  // each live beam has been fed for the first step
  std::vector<Step> steps;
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
    kFirstWords,
    kWordCounts,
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
  ChunkLayout(const DecodeChunk& chunk, int models, bool few_shapes);

  std::size_t input(StartArray array) const { return words(array); }
  std::size_t input(int step, int array) const {
    return words(kStartArrays + step * kStepArrays + array);
  }
  std::size_t slot_table() const { return input(kind.steps, 0); }
  // The shortlists and the bans, which vary in length. Their offsets count from here.
  std::size_t lists() const { return slot_table() + words(slots_per_row); }
  void write_inputs(const DecodeChunk& chunk, std::vector<std::int32_t>& out) const;

  std::size_t chosen_ids(int step) const { return words(step * (2 * choices + 2)); }
  std::size_t log_probs(int step) const { return chosen_ids(step) + words(choices); }
  std::size_t parents(int step) const { return log_probs(step) + words(choices); }
  std::size_t next_ids(int step) const { return parents(step) + words(1); }
  // Only chunks of one step report attention.
  std::size_t attention(int member, int probe) const {
    return chosen_ids(kind.steps) + words((member * kProbes + probe) * attention_cols);
  }
  std::size_t result_words() const { return attention(members, 0); }

  std::size_t words(int per_row) const { return static_cast<std::size_t>(per_row) * rows; }

  ChunkKind kind;
  int rows = 0;
  int searched_rows = 0;  // the others are padding, and get no tokens
  int slots_per_row = 0;
  int choices = 0;
  int members = 0;
  int shortlist_cols = 0;  // 0 for the whole vocabulary
  int attention_cols = 0;  // 0 without probes
  std::array<bool, kProbes> probes{};

 private:
  void write_rows(const DecodeChunk& chunk, std::vector<std::int32_t>& out) const;
};

}  // namespace onmt
