// Packs sentences into one side of a batch.
#include "onmt/nn/seq_batch.h"

#include <algorithm>
#include <numeric>

#include "onmt/backend/dropout.h"
#include "onmt/backend/layer_ops.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

// The order of the arrays. Each has `rows` words, except the last, which has 8 more.
enum PackedArray {
  kSentence,
  kPositions,
  kIds,
  kNextIds,
  kRowKeys,
  kRowsById,
  kRowsByPosition,
  kOffsets,
  kArrays
};

}  // namespace

void SeqPacker::add(std::span<const std::int32_t> ids, std::uint32_t number) {
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  next_ids_.resize(ids_.size(), -1);
  end_sentence(number);
}

void SeqPacker::add_target(std::int32_t start, std::span<const std::int32_t> ids, std::int32_t end,
                           std::uint32_t number) {
  ids_.push_back(start);
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  next_ids_.insert(next_ids_.end(), ids.begin(), ids.end());
  next_ids_.push_back(end);
  end_sentence(number);
}

void SeqPacker::end_sentence(std::uint32_t number) {
  const int length = tokens() - offsets_.back();
  require(length > 0 && length <= kMaxPositions, "a packed sentence is empty or too long");
  sentence_.resize(ids_.size(), static_cast<std::int32_t>(offsets_.size()) - 1);
  for (int position = 0; position < length; ++position) {
    positions_.push_back(position);
    row_keys_.push_back(static_cast<std::int32_t>(dropout_row_key(number, position)));
  }
  offsets_.push_back(tokens());
  longest_ = std::max(longest_, length);
}

std::size_t SeqPacker::words_for(int rows) {
  return static_cast<std::size_t>(rows) * kArrays + kPadMultiple;
}

void SeqPacker::write(std::vector<std::int32_t>& words, int min_rows) {
  rows_ = round_up(std::max(tokens(), min_rows), kPadMultiple);
  first_word_ = round_up<std::size_t>(words.size(), kPadMultiple);
  words.resize(first_word_ + words_for(rows_), tokens());
  const auto array = [&](PackedArray which) {
    return std::span(words).subspan(first_word_ + static_cast<std::size_t>(which) * rows_, rows_);
  };
  const auto fill = [&](PackedArray which, const std::vector<std::int32_t>& values, int padding) {
    std::fill(std::ranges::copy(values, array(which).begin()).out, array(which).end(), padding);
  };
  fill(kSentence, sentence_, -1);
  fill(kPositions, positions_, 0);
  fill(kIds, ids_, -1);
  fill(kNextIds, next_ids_, -1);
  fill(kRowKeys, row_keys_, 0);
  std::copy(offsets_.begin(), offsets_.end() - 1, array(kOffsets).begin());

  const std::span<std::int32_t> ids = array(kIds);
  const std::span<std::int32_t> order = array(kRowsById);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int32_t row) { return ids[row]; });

  // Only learned positions need this order, but every batch gets it, so the sort takes linear time.
  std::vector<int> next(longest_ + 2);
  for (const std::int32_t position : array(kPositions)) ++next[position + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (int row = 0; row < rows_; ++row)
    array(kRowsByPosition)[next[array(kPositions)[row]]++] = row;
}

SeqBatch SeqPacker::view(const std::int32_t* device_words) const {
  const auto array = [&](PackedArray which) {
    return device_words + first_word_ + static_cast<std::size_t>(which) * rows_;
  };
  return {.layout = {.rows = rows_,
                     .sentences = static_cast<int>(offsets_.size()) - 1,
                     .longest = longest_,
                     .offsets = array(kOffsets),
                     .sentence = array(kSentence),
                     .positions = array(kPositions)},
          .ids = array(kIds),
          .next_ids = array(kNextIds),
          .rows_by_id = array(kRowsById),
          .row_keys = reinterpret_cast<const std::uint32_t*>(array(kRowKeys)),
          .rows_by_position = array(kRowsByPosition)};
}

}  // namespace onmt
