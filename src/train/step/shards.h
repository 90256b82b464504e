// How the flat buffers of trainable parameters are cut for the exchange between ranks.
#pragma once

#include <algorithm>
#include <cstddef>

#include "onmt/backend/matrix.h"

namespace onmt {

// A flat buffer is a row of buckets, each of which is sent on its own. With several owners, every
// bucket is cut into equal pieces, one for each, and an owner's shard is its pieces end to end. So
// all ranks have as much to receive from each bucket while the backward pass runs.
class Shards {
 public:
  struct Bucket {
    std::size_t first = 0;
    std::size_t size = 0;
  };

  // One owner has everything, and its shard is the whole buffer.
  Shards(std::size_t elements, std::size_t bucket_elements, int owner, int owners)
      : owner_(owner),
        owners_(owners),
        size_(round_up(elements, owners_ * kPieceAlignment)),
        bucket_size_(round_up(bucket_elements, owners_ * kPieceAlignment)) {}

  bool divided() const { return owners_ > 1; }
  // Of a whole buffer, with the padding that makes it divisible.
  std::size_t size() const { return size_; }
  std::size_t shard_size() const { return size_ / owners_; }

  Bucket bucket_at(std::size_t offset) const {
    const std::size_t first = offset / bucket_size_ * bucket_size_;
    return {first, std::min(bucket_size_, size_ - first)};
  }
  // This owner's piece of a bucket, within its shard.
  Span piece(const Span& shard, Bucket bucket) const {
    return shard.part(bucket.first / owners_, bucket.size / owners_);
  }

  // Calls visit(offset, offset in the shard, count) on what this owner has of [first, end).
  template <typename Visit>
  void for_owned(std::size_t first, std::size_t end, Visit visit) const {
    while (first < end) {
      const Bucket bucket = bucket_at(first);
      const std::size_t piece_first = bucket.first + owner_ * (bucket.size / owners_);
      const std::size_t from = std::max(first, piece_first);
      const std::size_t to = std::min(end, piece_first + bucket.size / owners_);
      if (from < to) visit(from, bucket.first / owners_ + (from - piece_first), to - from);
      first = bucket.first + bucket.size;
    }
  }

 private:
  static constexpr std::size_t kPieceAlignment = 128;

  std::size_t owner_;
  std::size_t owners_;
  std::size_t size_;
  std::size_t bucket_size_;
};

}  // namespace onmt
