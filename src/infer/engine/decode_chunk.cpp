// The decoding steps that a device takes between two looks by the host.
#include "infer/engine/decode_chunk.h"

#include <algorithm>
#include <bit>

namespace onmt {
namespace {

constexpr int kShortestBucket = 64;

// Rounds up to one of `sizes_per_octave` sizes per doubling.
int bucket(int size, int sizes_per_octave, int smallest_step) {
  const int step = static_cast<int>(std::bit_floor(static_cast<unsigned>(size))) / sizes_per_octave;
  return round_up(size, std::max(step, smallest_step));
}

std::int32_t word_of(float value) {
  return std::bit_cast<std::int32_t>(value);
}

}  // namespace

void DecodeChunk::clear() {
  paths.clear();
  source_first.clear();
  source_counts.clear();
  for (Step& step : steps) {
    step.uniforms.clear();
    for (auto* array : {&step.fresh_slots, &step.forced_ids, &step.ban_ends, &step.banned_ids}) {
      array->clear();
    }
  }
}

ChunkLayout::ChunkLayout(const DecodeChunk& chunk, const SearchRules& rules, int models,
                         bool few_shapes)
    : steps(static_cast<int>(chunk.steps.size())),
      rows(round_up(static_cast<int>(chunk.paths.size()), kPadMultiple)),
      choices(rules.options.samples() ? 1 : rules.options.beam_size),
      members(models),
      probes{rules.needs(kLastLayerProbe), rules.needs(kAlignmentProbe)} {
  for (const BeamState* path : chunk.paths) {
    if (path == nullptr) continue;
    slots_per_row = std::max(slots_per_row, static_cast<int>(path->slots.size()) + steps - 1);
  }
  if (few_shapes) {
    rows = bucket(rows, 4, kPadMultiple);
    slots_per_row = bucket(slots_per_row, 1, kShortestBucket);
  }
  if (probes[kLastLayerProbe] || probes[kAlignmentProbe]) {
    attention_cols = bucket(std::ranges::max(chunk.source_counts), 1, kShortestBucket);
  }
}

void ChunkLayout::write_inputs(const DecodeChunk& chunk, TokenId start_id,
                               std::vector<std::int32_t>& out) const {
  out.assign(banned_ids(), 0);
  std::fill_n(&out[input(kIds)], rows, kNoToken);
  std::ranges::copy(chunk.source_first, &out[input(kSourceFirst)]);
  std::ranges::copy(chunk.source_counts, &out[input(kSourceCounts)]);
  for (std::size_t row = 0; row < chunk.paths.size(); ++row) {
    const BeamState* path = chunk.paths[row];
    if (path == nullptr) continue;
    out[input(kIds) + row] = path->ids.empty() ? start_id : path->ids.back();
    out[input(kKeyCounts) + row] = static_cast<std::int32_t>(path->slots.size());
    out[input(kPositions) + row] = static_cast<std::int32_t>(path->slots.size()) - 1;
    out[input(kTotals) + row] = word_of(static_cast<float>(path->log_prob));
    std::ranges::copy(path->slots, &out[slot_table() + row * slots_per_row]);
  }
  for (int index = 0; index < steps; ++index) {
    const DecodeChunk::Step& step = chunk.steps[index];
    std::int32_t* fresh_slots = &out[input(index, kFreshSlots)];
    std::fill(std::ranges::copy(step.fresh_slots, fresh_slots).out, fresh_slots + rows, -1);
    // The rows that pad the chunk are forced to id 0, which spares them the search.
    std::ranges::copy(step.forced_ids, &out[input(index, kForcedIds)]);
    std::ranges::transform(step.uniforms, &out[input(index, kUniforms)], word_of);
    const auto earlier_bans = static_cast<std::int32_t>(out.size() - banned_ids());
    std::int32_t* offsets = &out[input(index, kBanOffsets)];
    offsets[0] = earlier_bans;
    for (std::size_t row = 0; row < static_cast<std::size_t>(rows); ++row) {
      offsets[row + 1] = earlier_bans + step.ban_ends[std::min(row, step.ban_ends.size() - 1)];
    }
    out.insert(out.end(), step.banned_ids.begin(), step.banned_ids.end());
  }
}

}  // namespace onmt
