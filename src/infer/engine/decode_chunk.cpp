// A chunk: the decoding steps that a device takes with one upload, one graph and one download.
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
  rows.clear();
  for (Step& step : steps) {
    step.fresh_slots.clear();
    step.forced_ids.clear();
    step.uniforms.clear();
    step.bans.clear();
    step.ban_ends.clear();
  }
}

ChunkLayout::ChunkLayout(const DecodeChunk& chunk, int models, bool few_shapes)
    : kind(chunk.kind),
      rows(round_up(static_cast<int>(chunk.rows.size()), kPadMultiple)),
      searched_rows(static_cast<int>(chunk.rows.size())),
      members(models) {
  const auto raise = [](int& size, std::size_t least) {
    size = std::max(size, static_cast<int>(least));
  };
  for (const DecodeChunk::Row& row : chunk.rows) {
    if (row.beam > 0) continue;
    const Search& search = *row.search;
    raise(slots_per_row, search.steps() + kind.steps);
    raise(choices, search.choices());
    raise(shortlist_cols, round_up<std::size_t>(search.shortlist().size(), kPadMultiple));
    raise(attention_cols, search.request().source.size());
    for (const Probe probe : {kLastLayerProbe, kAlignmentProbe}) {
      probes[probe] = probes[probe] || search.needs(probe);
    }
  }
  const bool probed = probes[kLastLayerProbe] || probes[kAlignmentProbe];
  attention_cols = probed ? bucket(attention_cols, 1, kShortestBucket) : 0;
  if (!few_shapes) return;
  searched_rows = rows = bucket(rows, 4, kPadMultiple);
  slots_per_row = bucket(slots_per_row, 1, kShortestBucket);
  shortlist_cols = bucket(shortlist_cols, 1, 16 * kShortestBucket);
}

void ChunkLayout::write_rows(const DecodeChunk& chunk, std::vector<std::int32_t>& out) const {
  std::int32_t first_word = 0;
  for (std::size_t row = 0; row < chunk.rows.size(); ++row) {
    const auto& [search, index, source_first] = chunk.rows[row];
    if (index == 0) {
      first_word = static_cast<std::int32_t>(out.size() - lists());
      out.insert(out.end(), search->shortlist().begin(), search->shortlist().end());
    }
    out[input(kFirstWords) + row] = first_word;
    out[input(kWordCounts) + row] = static_cast<std::int32_t>(search->shortlist().size());
    out[input(kSourceFirst) + row] = source_first;
    out[input(kSourceCounts) + row] = static_cast<std::int32_t>(search->request().source.size());
    if (index >= std::ssize(search->live())) continue;
    const BeamState& beam = search->live()[index];
    const int keys = search->steps() + 1;
    out[input(kIds) + row] = search->tree().id(beam.node);
    out[input(kKeyCounts) + row] = keys;
    out[input(kPositions) + row] = keys - 1;
    out[input(kTotals) + row] = word_of(static_cast<float>(beam.log_prob));
    const std::span slots(&out[slot_table() + row * slots_per_row], keys);
    const int above = index > 0 ? search->live()[index - 1].node : BeamTree::kNoNode;
    search->tree().write_slots(beam.node, slots, above,
                               index > 0 ? slots.data() - slots_per_row : slots.data());
  }
}

void ChunkLayout::write_inputs(const DecodeChunk& chunk, std::vector<std::int32_t>& out) const {
  out.assign(lists(), 0);
  std::fill_n(&out[input(kIds)], rows, kNoToken);
  write_rows(chunk, out);
  for (int index = 0; index < kind.steps; ++index) {
    const DecodeChunk::Step& step = chunk.steps[index];
    std::int32_t* fresh_slots = &out[input(index, kFreshSlots)];
    std::fill(std::ranges::copy(step.fresh_slots, fresh_slots).out, fresh_slots + rows, -1);
    // The rows that pad the chunk are forced to id 0, which spares them the search.
    std::ranges::copy(step.forced_ids, &out[input(index, kForcedIds)]);
    std::ranges::transform(step.uniforms, &out[input(index, kUniforms)], word_of);
    const auto first_ban = static_cast<std::int32_t>(out.size() - lists());
    std::int32_t* offsets = &out[input(index, kBanOffsets)];
    offsets[0] = first_ban;
    for (std::size_t row = 0; row < static_cast<std::size_t>(rows); ++row) {
      offsets[row + 1] = first_ban + step.ban_ends[std::min(row, step.ban_ends.size() - 1)];
    }
    out.insert(out.end(), step.bans.begin(), step.bans.end());
  }
}

}  // namespace onmt
