// The device's side of decoding: the keys and values of sources and targets, and the steps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "infer/engine/decode_chunk.h"
#include "onmt/backend/beam_ops.h"
#include "onmt/backend/buffer.h"
#include "onmt/backend/uploader.h"

namespace onmt {

class Decoder {
 public:
  Decoder(Backend& backend, Arena& arena, Uploader& uploader, std::span<const Member> members);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  // Of one slot or one source row, over all layers and members.
  std::size_t bytes_per_token() const;
  // The batches that `search` can join. They have several steps a chunk where the device can carry
  // the search on by itself.
  ChunkKind kind_of(const Search& search) const;

  // These two move a pool to one of `size` tokens, keeping the first `kept`. If they throw
  // OutOfMemory, the pool is as it was.
  void resize_cache(int size, int kept) { resize(caches_, size, kept, true); }
  void resize_memory(int size, int kept) { resize(memories_, size, kept, false); }

  // Encodes `sources` into the rows from `first_row` on, and overwrites up to 7 rows after them.
  void remember(SeqPacker& sources, int first_row);

  // A chunk takes these three calls. The next may be prepared while it runs, and launched once it
  // is finished. The outputs, one for each step, last until the next `finish`.
  void prepare(const DecodeChunk& chunk);
  void launch();
  std::span<const StepOutput> finish();

 private:
  struct Pool {
    Buffer buffer;
    Matrix matrix;
  };
  // The beams that a step feeds, on the device.
  struct Beams {
    const std::int32_t *ids, *positions, *key_counts, *key_slots;
    const float* totals;
    Tensor memory;  // absent for those that were uploaded
  };
  // What varies between the graphs of chunks. The decoder drops its graphs when a buffer moves.
  struct Launch {
    ChunkLayout layout;
    const std::int32_t* inputs = nullptr;  // on the device
  };

  void resize(std::vector<Pool>& pools, int size, int kept, bool by_layer);
  void grow(Buffer& buffer, std::size_t bytes);
  Matrix logits(const ChunkLayout& layout) const;

  void run_chunk(const Launch& launch);
  DecodeStep member_step(const Launch& launch, int member, const Beams& beams) const;
  TokenScores score_tokens(const Launch& launch, int step, const Beams& beams);
  void choose(const Launch& launch, int step, const TokenScores& scores);
  Beams advance(const Launch& launch, int step, const Beams& beams);
  const float* mean_attention(int probe);

  Backend& backend_;
  BeamOperations* beam_operations_;  // null if the back end has none
  Arena& arena_;
  Uploader& uploader_;
  std::span<const Member> members_;
  std::vector<Pool> caches_, memories_;  // one of each per member

  ChunkLayout prepared_, running_;
  std::vector<std::int32_t> words_;
  // The logits are kept out of the arena, which would hold on to every size that they outgrow.
  Buffer logits_, results_;
  std::vector<float> host_floats_;  // the same downloaded words, as both types
  std::vector<std::int32_t> host_ids_;
  std::vector<StepOutput> outputs_;
};

}  // namespace onmt
