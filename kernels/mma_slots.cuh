// Assigns sentences to the tiles of the Tensor Core attention kernels.
#pragma once

#include "kernels/mma_tiles.cuh"

// How Tensor Core attention shares out packed sentences.
//
// A sentence is cut into spans of 64 rows, and those into tiles of 16. A block has four slots for
// query tiles and four for key tiles, one of each per warp. It holds a group: one span of a long
// sentence, or as many whole short ones as fit. Each warp fetches its own tiles, all at once, and
// passes them to the others through shared memory.
//
// A launch cannot know where sentences start. So block x takes a head, and block y takes 64 packed
// query rows and computes every span whose first row is among them.
namespace onmt::kernels {

inline constexpr int kTileSlots = kAttentionWarps;
inline constexpr int kSpanRows = kTileSlots * kTileRows;

// The instance of a kernel template for a 16-bit dtype and a head's stride.
#define ONMT_FOR_HEAD(kernel, dtype, stride)                             \
  ((dtype) == DType::kF16 ? ONMT_FOR_STRIDE(kernel, DType::kF16, stride) \
                          : ONMT_FOR_STRIDE(kernel, DType::kBF16, stride))
#define ONMT_FOR_STRIDE(kernel, type, stride)   \
  (chunks_for(stride) == 1   ? &kernel<type, 1> \
   : chunks_for(stride) == 2 ? &kernel<type, 2> \
                             : &kernel<type, 4>)

inline int chunks_for(int stride) {
  static_assert(kMaxTensorCoreHeadStride == 4 * kChunkCols);
  return stride <= 2 * kChunkCols ? ceil_div(stride, kChunkCols) : 4;
}

// A tile of queries and a tile of keys of one sentence and query head.
struct TilePair {
  RowRange queries, keys;  // of the whole sentence
  int head;
  int query_position;
  int key_position;

  // From the last query to the first key.
  ONMT_DEVICE int least_distance() const { return key_position - query_position - (kTileRows - 1); }
  ONMT_DEVICE bool has_weights(bool causal) const {
    return query_position < queries.count && key_position < keys.count &&
           !(causal && key_position > query_position);
  }
};

// A warp's tile of one side. An empty slot has no rows.
struct TileSlot {
  RowRange own = {}, other = {};  // the whole sentence, on this side and on the other
  int offset = 0;                 // of the tile in its span
  int first_partner = 0;          // the slot of the other side's first tile

  ONMT_DEVICE int position(int span) const { return span * kSpanRows + offset; }
  ONMT_DEVICE RowRange tile(int span) const { return own.from(position(span)); }
};

struct Group {
  TileSlot query, key;
  // These are the same in all warps.
  int span = 0;  // the queries' span that is this block's
  int query_spans = 0;
  int key_spans = 0;

  ONMT_DEVICE int visible_key_spans(bool causal) const {
    return causal ? min(key_spans, span + 1) : key_spans;
  }
};

ONMT_DEVICE int first_padding_row(const SeqLayout& layout) {
  return layout.offsets[layout.rows];
}

// The padding among the warp's 16 rows of the block's 64.
ONMT_DEVICE RowRange own_padding(const SeqLayout& layout) {
  const int first = block_y() * kSpanRows + warp_index() * kTileRows;
  const int start = max(first, first_padding_row(layout));
  return {start, min(first + kTileRows, layout.rows) - start};
}

// The whole block calls work(group) for each group that starts in its 64 rows.
template <typename Work>
ONMT_DEVICE void for_each_group(const AttentionArgs& args, Work work) {
  const int warp = uniform_warp_index();
  const int first = block_y() * kSpanRows;
  const int end = min(first + kSpanRows, first_padding_row(args.queries));
  int sentence = first < args.queries.rows ? args.queries.sentence[first] : -1;
  if (sentence < 0) return;
  const RowRange begun = sentence_rows(args.queries, sentence);
  int row = begun.first;
  int span = ceil_div(first - row, kSpanRows);
  if (span * kSpanRows >= begun.count) {
    ++sentence;
    row += begun.count;
    span = 0;
  }
#pragma unroll 1
  for (; row < end; span = 0) {
    Group group = {.span = span};
    int query_slot = 0;
    int key_slot = 0;
#pragma unroll 1
    for (; row < end; ++sentence) {
      const RowRange queries = sentence_rows(args.queries, sentence);
      const RowRange keys = sentence_rows(args.keys, sentence);
      const int queries_end = query_slot + ceil_div(queries.count, kTileRows);
      const int keys_end = key_slot + ceil_div(keys.count, kTileRows);
      if (query_slot > 0 && max(queries_end, keys_end) > kTileSlots) break;
      if (warp >= query_slot && warp < queries_end) {
        group.query = {queries, keys, (warp - query_slot) * kTileRows, key_slot};
      }
      if (warp >= key_slot && warp < keys_end) {
        group.key = {keys, queries, (warp - key_slot) * kTileRows, query_slot};
      }
      query_slot = queries_end;
      key_slot = keys_end;
      row += queries.count;
    }
    group.query_spans = ceil_div(query_slot, kTileSlots);
    group.key_spans = ceil_div(key_slot, kTileSlots);
    work(group);
  }
}

// Calls visit(pair, slot of the keys) for the key tiles of a span that the warp's queries can see.
template <typename Visit>
ONMT_DEVICE void for_each_key_tile(const AttentionArgs& args, const TileSlot& queries, int head,
                                   int query_span, int key_span, Visit visit) {
#pragma unroll 1
  for (int tile = 0; tile < kTileSlots; ++tile) {
    const TilePair pair = {queries.own, queries.other, head, queries.position(query_span),
                           key_span * kSpanRows + tile * kTileRows};
    if (!pair.has_weights(args.causal)) return;
    visit(pair, queries.first_partner + tile);
  }
}

// Minus infinity where the query may not see the key.
ONMT_DEVICE Square masked_scores(const AttentionArgs& args, const TilePair& pair, Square products) {
  const Scorer scorer(args.heads, args.position_bias, pair.head);
  const int first_key = pair.key_position + Square::first_col();
  ONMT_UNROLLED(half, 2) {
    const int query = pair.query_position + tile_row(half);
    const int visible =
        (args.causal ? min(pair.keys.count, query + 1) : pair.keys.count) - first_key;
    const auto distance = static_cast<float>(first_key - query);
    ONMT_EACH_OF_8(e) {
      if (Square::half(e) != half) continue;
      const int ahead = Square::cols_ahead(e);
      const float score = scorer.without_bucket(products[e], distance + static_cast<float>(ahead));
      products[e] = ahead < visible ? score : -kInfinity;
    }
  }
  if (!args.position_bias.bucket_table) return products;
  // Each lane looks up one of the 31 diagonals. Rows past the sentence get no term, since their
  // weights are not normalised in the backward pass and could overflow.
  const float own = scorer.bucket_term(pair.least_distance() + lane_index());
  ONMT_EACH_OF_8(e) {
    const int row = tile_row(Square::half(e));
    const float term =
        shuffle_from(own, Square::first_col() + Square::cols_ahead(e) - row + kTileRows - 1);
    if (pair.query_position + row < pair.queries.count) products[e] += term;
  }
  return products;
}

// The dropout mask of a pair of tiles is 32 Philox blocks, one for each lane.
class SquareDropout {
 public:
  ONMT_DEVICE SquareDropout(const Dropout& dropout, const TilePair& pair)
      : scale_(survivor_scale(dropout)) {
    if (dropout.rate == 0) return;
    const int quarter = lane_index() % 4;
    const RowRange rows = pair.queries.from(pair.query_position);
    const int row = rows.first + min(tile_row(quarter % 2), rows.count - 1);
    const std::uint32_t group =
        attention_dropout_group(pair.head, pair.key_position + quarter / 2 * 8);
    // The four bytes do not overlap, so their sum is their union.
    mask_ = across_row(survivors(dropout, row, group) << quarter * 8, Sum()) >> quarter * 2;
  }

  ONMT_DEVICE bool keeps(int element) const {
    return (mask_ >> (element / 2 * 8 + element % 2) & 1) != 0;
  }
  ONMT_DEVICE float operator[](int element) const { return keeps(element) ? scale_ : 0.0F; }

 private:
  std::uint32_t mask_ = ~0U;
  float scale_;
};

// AttentionArgs::log_sum_exp of the lane's two rows; zero past the last row.
struct LogSumExp {
  float value[2] = {};

  ONMT_DEVICE void load_from(const AttentionArgs& args, const RowRange& rows, int head) {
    ONMT_UNROLLED(half, 2) {
      if (tile_row(half) < rows.count) value[half] = at(args, rows.first + tile_row(half), head);
    }
  }
  ONMT_DEVICE void store_to(const AttentionArgs& args, const RowRange& rows, int head) const {
    if (args.log_sum_exp == nullptr || lane_index() % 4 != 0) return;
    ONMT_UNROLLED(half, 2) {
      if (tile_row(half) < rows.count) at(args, rows.first + tile_row(half), head) = value[half];
    }
  }

 private:
  static ONMT_DEVICE float& at(const AttentionArgs& args, int row, int head) {
    return args.log_sum_exp[row * args.heads.query_heads + head];
  }
};

}  // namespace onmt::kernels
