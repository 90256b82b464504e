#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "infer/search.h"
#include "onmt/backend/buffer.h"
#include "onmt/backend/uploader.h"

namespace onmt {

// The host's description of one step. The arrays have one entry per row unless they say otherwise.
struct StepRows {
  std::vector<const Path*> paths;  // each with a slot for the token that this step feeds
  std::vector<std::int32_t> ids, source_first, source_counts, forced_ids;
  std::vector<float> uniforms;         // when sampling
  std::vector<std::int32_t> ban_ends;  // the end of each row's bans in `banned_ids`
  std::vector<std::int32_t> banned_ids;

  void clear();
};

// The device's side of decoding: the sources' keys and values, the cache, and the step that reads
// them. A step is one upload, one replayed graph and one download.
class Decoder {
 public:
  Decoder(Backend& backend, Arena& arena, Uploader& uploader, std::span<const Member> members);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // Of one slot or one source row, over all layers and members.
  std::size_t bytes_per_token() const;
  // Makes room for at least this much; what the pools held may be lost.
  void reserve(int slots, int source_rows);

  // Encodes `sources` into the rows from `first_row` on, and overwrites up to 7 rows after them.
  void remember(SeqPacker& sources, int first_row);
  // The result is valid until the next step.
  Choices step(const StepRows& rows, const SearchRules& rules);

 private:
  struct Pools {
    Buffer cache, memory;
  };
  struct StepPlan;

  StepPlan plan_step(const StepRows& rows, const SearchRules& rules) const;
  void write_inputs(const StepRows& rows, const StepPlan& plan);
  void run_step(const StepPlan& plan, const std::int32_t* inputs, const SearchRules& rules);
  DecodeStep member_step(std::size_t member, const StepPlan& plan, const std::int32_t* inputs,
                         const AttentionWanted& wanted) const;
  Choices read_results(const StepPlan& plan);
  Matrix pool_matrix(const Buffer& buffer, int rows, int cols) const;

  Backend& backend_;
  Arena& arena_;
  Uploader& uploader_;
  std::span<const Member> members_;
  std::vector<Pools> pools_;
  int slots_ = 0;
  int source_rows_ = 0;
  Buffer results_;
  std::vector<std::int32_t> words_;
  std::vector<float> host_results_;
  std::vector<std::int32_t> host_ids_;
};

}  // namespace onmt
