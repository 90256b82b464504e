// The device's side of decoding.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "infer/engine/decode_chunk.h"
#include "onmt/backend/beam_ops.h"
#include "onmt/backend/buffer.h"
#include "onmt/backend/uploader.h"

namespace onmt {

// The device's side of decoding: the sources' keys and values, the cache, and the steps that read
// them.
class Decoder {
 public:
  Decoder(Backend& backend, Arena& arena, Uploader& uploader, std::span<const Member> members);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // Of one slot or one source row, over all layers and members.
  std::size_t bytes_per_token() const;
  // More than one where the device can carry the search on by itself.
  int steps_per_chunk(const SearchRules& rules) const;
  // Makes room for at least this much; what the pools held may be lost.
  void reserve(int slots, int source_rows);

  // Encodes `sources` into the rows from `first_row` on, and overwrites up to 7 rows after them.
  void remember(SeqPacker& sources, int first_row);

  // A chunk takes these three calls. The next may be prepared while it runs, and launched once it
  // is finished. The choices, one for each step, last until the next `finish`.
  void prepare(const DecodeChunk& chunk, const SearchRules& rules);
  void launch(const SearchRules& rules);
  std::span<const StepOutput> finish();

 private:
  struct Pools {
    Buffer cache, memory;
  };
  // The hypotheses that a step feeds, on the device.
  struct Beams {
    const std::int32_t *ids, *positions, *key_counts, *key_slots;
    const float* totals;
    Tensor memory;  // absent for those that were uploaded
  };

  void run_chunk(const SearchRules& rules);
  DecodeStep member_step(int member, const Beams& beams, const AttentionWanted& wanted) const;
  void choose(int step, const Beams& beams, const SearchRules& rules);
  Beams advance(int step, const Beams& beams, const SearchRules& rules);
  void grow(Buffer& buffer, std::size_t bytes);
  Matrix logits() const;
  const float* mean_attention(int probe);
  Matrix pool_matrix(const Buffer& buffer, int rows, int cols) const;

  Backend& backend_;
  BeamOperations* beam_operations_;  // null if the back end has none
  Arena& arena_;
  Uploader& uploader_;
  std::span<const Member> members_;
  std::vector<Pools> pools_;
  int slots_ = 0;
  int source_rows_ = 0;

  ChunkLayout prepared_, running_;
  std::vector<std::int32_t> words_;
  const std::int32_t* inputs_ = nullptr;  // on the device
  // The logits are kept out of the arena, which would hold on to every size that they outgrow.
  Buffer logits_, results_;
  std::vector<float> host_floats_;  // the same downloaded words, as both types
  std::vector<std::int32_t> host_ids_;
  std::vector<StepOutput> choices_;
};

}  // namespace onmt
