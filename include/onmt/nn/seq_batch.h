// Packs sentences into one side of a batch.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "onmt/backend/matrix.h"

namespace onmt {

// One side of a batch on the device. Each array has layout.rows entries.
struct SeqBatch {
  SeqLayout layout;
  const std::int32_t* ids = nullptr;               // -1 for padding
  const std::int32_t* next_ids = nullptr;          // what a target row should predict; else -1
  const std::int32_t* rows_by_id = nullptr;        // see EmbedBackwardArgs
  const std::uint32_t* row_keys = nullptr;         // see Dropout
  const std::int32_t* rows_by_position = nullptr;  // as rows_by_id, for learned positions
};

// For replay_graph.
template <typename Key>
void add_to_key(Key& key, const SeqBatch& batch) {
  const auto& [layout, ids, next_ids, rows_by_id, row_keys, rows_by_position] = batch;
  key.add(layout, ids, next_ids, rows_by_id, row_keys, rows_by_position);
}

// Builds a SeqBatch on the host:
//   packer.add(...) for each sentence;  packer.write(words);  batch = packer.view(upload(words));
// Several packers may write to one `words`. Addresses depend only on the padded row counts.
class SeqPacker {
 public:
  // `number` is the sentence's place in its update, which keys its dropout.
  void add(std::span<const std::int32_t> ids, std::uint32_t number = 0);
  // A decoder's side: it reads `start` and `ids`, and predicts `ids` and `end`.
  void add_target(std::int32_t start, std::span<const std::int32_t> ids, std::int32_t end,
                  std::uint32_t number = 0);

  int tokens() const { return static_cast<int>(ids_.size()); }

  // Appends the arrays to `words`, with padding up to a multiple of 8 rows, at least `min_rows`.
  void write(std::vector<std::int32_t>& words, int min_rows = 0);
  static std::size_t words_for(int rows);
  SeqBatch view(const std::int32_t* device_words) const;

 private:
  void end_sentence(std::uint32_t number);

  std::vector<std::int32_t> offsets_ = {0};
  std::vector<std::int32_t> sentence_, positions_, ids_, next_ids_, row_keys_;
  int longest_ = 0;
  int rows_ = 0;
  std::size_t first_word_ = 0;
};

}  // namespace onmt
