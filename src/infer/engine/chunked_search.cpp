// A search's rows in a chunk, and the cache slots that they need.
#include "infer/engine/chunked_search.h"

#include <algorithm>
#include <utility>

namespace onmt {

int ChunkedSearch::expected_slots() const {
  // Beams of a search seldom differ in more than their last few tokens. Samples share nothing.
  constexpr int kOwnTokens = 12;
  const SearchOptions& options = search_.options();
  const int free_tokens = std::max(source_tokens() * 5 / 4 + 5, options.min_length);
  const int length = std::min(search_.step_limit(),
                              free_tokens + static_cast<int>(search_.request().target.size()));
  const int own = options.samples() ? length : std::min(length, kOwnTokens + kind_.steps);
  return length + (options.beam_size - 1) * own;
}

int ChunkedSearch::rows() const {
  return kind_.beams > 0 ? kind_.beams : static_cast<int>(search_.live().size());
}

int ChunkedSearch::slots_for_next_chunk() const {
  const int later_steps = std::min(kind_.steps, search_.steps_left()) - 1;
  return static_cast<int>(search_.live().size()) + later_steps * rows();
}

void ChunkedSearch::add_rows(int source_first, SlotPool& slots, DecodeChunk& chunk) {
  const auto beams = static_cast<int>(search_.live().size());
  first_row_ = static_cast<int>(chunk.rows.size());
  for (int ahead = 0; ahead < kind_.steps; ++ahead) {
    DecodeChunk::Step& step = chunk.steps[ahead];
    for (int row = 0; row < rows(); ++row) {
      const bool feeds = ahead == 0 ? row < beams : ahead < search_.steps_left();
      const std::int32_t slot = step.fresh_slots.emplace_back(feeds ? slots.take() : -1);
      const TokenRules& rules = search_.rules(ahead, row);
      step.forced_ids.push_back(rules.forced);
      for (const TokenId id : rules.banned) step.bans.push_back(id);
      step.ban_ends.push_back(static_cast<std::int32_t>(step.bans.size()));
      if (kind_.temperature > 0) step.uniforms.push_back(search_.uniform(ahead, row));
      if (ahead > 0) {
        later_slots_.push_back(slot);
        continue;
      }
      if (feeds) search_.feed(row, slot);
      chunk.rows.push_back({&search_, row, source_first});
    }
  }
}

// Repeats the chunk's steps on the host, whose result counts. Where the device chose other beams,
// on a near tie or after a token without text, the rest of the sentence's chunk is dropped and done
// again.
void ChunkedSearch::advance(std::span<const StepOutput> outputs, SlotPool& slots) {
  search_.advance(outputs.front(), first_row_, slots.freed());
  for (std::size_t step = 1;
       step < outputs.size() && search_.was_followed(outputs[step - 1], first_row_); ++step) {
    for (int beam = 0; beam < std::ssize(search_.live()); ++beam) {
      search_.feed(beam, std::exchange(later_slots_[(step - 1) * kind_.beams + beam], -1));
    }
    search_.advance(outputs[step], first_row_, slots.freed());
  }
  free_later_slots(slots);
}

void ChunkedSearch::stop(SlotPool& slots) {
  search_.stop(slots.freed());
  free_later_slots(slots);
}

void ChunkedSearch::free_later_slots(SlotPool& slots) {
  for (const std::int32_t slot : later_slots_) {
    if (slot >= 0) slots.freed().push_back(slot);
  }
  later_slots_.clear();
}

}  // namespace onmt
