// The backward pass of attention on Tensor Cores, in one launch. See mma_slots.cuh for the thread
// mapping.
//
// When a span of queries meets a span of keys, each warp recomputes the weights of its query tile
// and their gradients (Dao 2023), which give d_q, and leaves both in shared memory. From there each
// warp sums d_k and d_v for its key tile. So sentences of up to 64 tokens are read once. For a
// longer one a block owns one span of d_q and the same span of d_k and d_v, and meets the other
// spans in turn for each. T5's position bias gets its gradient along with d_q.
#include <algorithm>

#include "kernels/mma_slots.cuh"

namespace onmt::kernels {
namespace {

// The sums take so many registers that a block sums at most this many chunks. Wider heads are
// split between blocks.
constexpr int kMostSummedChunks = 2;

template <DType kType>
struct PairGradients {
  Factors<kType> weights;   // after dropout
  Factors<kType> d_scores;  // still to be multiplied by the heads' scale
};

// A span of queries of one head, and a span of keys.
struct SpanPair {
  int head;
  int query_span;
  int key_span;
};

template <DType kType, int kChunks>
class GroupGradient {
 public:
  static constexpr int kSummed = std::min(kChunks, kMostSummedChunks);
  static constexpr int kSplit = kChunks / kSummed;
  using HeadTile = Tile<kType, kChunks>;
  using Sums = TileSums<kType, kSummed>;

  struct Shared {
    Stash<PairGradients<kType>> pairs[kTileSlots][kTileSlots];  // by query and key slot, transposed
    // The queries take the keys' place.
    union {
      Stash<HeadTile> keys[2][kTileSlots];                    // k and v
      Stash<TransposedTile<kSummed>> queries[2][kTileSlots];  // q and d_out
    };
  };

  ONMT_DEVICE GroupGradient(const AttentionBackwardArgs& backward, const BucketPartials& partials)
      : backward_(backward),
        partials_(partials),
        args_(backward.forward),
        shared_(shared_memory<Shared>()),
        sharing_(heads_per_key_head(args_.heads)),
        key_head_(own_head() / sharing_) {}

  // The group's own span of keys comes last, so that its span pair also serves `sum_keys`.
  ONMT_DEVICE void sum_queries(const Group& group) const {
    const int spans = group.visible_key_spans(args_.causal);
    Sums d_q;
#pragma unroll 1
    for (int turn = 1; turn <= spans; ++turn) {
      const SpanPair span_pair = {own_head(), group.span, wrapped(group.span + turn, spans)};
      weigh(group, span_pair, turn == spans,
            [&](const TilePair& pair, const Square& d_scores, const HeadTile& k) {
              d_q.add_product(factors_of<kType>(d_scores), TransposedTile<kSummed>::of(k));
              if (!partials_.sums || block_x() % kSplit != 0) return;
              partials_.add(args_.position_bias, block_y() * kTileSlots + warp_index(), pair.head,
                            d_scores.diagonal_sums(), pair.least_distance(), 2 * kTileRows - 1, 1);
            });
    }
    d_q.store_to(backward_.d_q, group.query.tile(group.span), columns(own_head()),
                 args_.heads.scale);
  }

  // If there are more spans of keys than of queries, the queries' blocks take the extra ones in
  // turn.
  ONMT_DEVICE void sum_keys(const Group& group) const {
    if (!owns_keys()) return;
#pragma unroll 1
    for (int span = group.span; span < group.key_spans; span += group.query_spans) {
      Sums d_k;
      Sums d_v;
#pragma unroll 1
      for (int head = own_head(); head < own_head() + sharing_; ++head) {
#pragma unroll 1
        for (int turn = 0; turn < group.query_spans; ++turn) {
          const SpanPair span_pair = {head, wrapped(group.span + turn, group.query_spans), span};
          if (args_.causal && span_pair.query_span < span) continue;
          const bool weighed = span == group.span && head == own_head() && turn == 0;
          if (!weighed) weigh(group, span_pair, true, [](const auto&...) {});
          add_to_keys(group.key, span_pair, d_k, d_v);
        }
      }
      d_k.store_to(backward_.d_k, group.key.tile(span), columns(key_head_), args_.heads.scale);
      d_v.store_to(backward_.d_v, group.key.tile(span), columns(key_head_));
    }
  }

  ONMT_DEVICE void clear_padding() const {
    const RowRange queries = own_padding(args_.queries);
    if (queries.count > 0) Sums().store_to(backward_.d_q, queries, columns(own_head()));
    const RowRange keys = own_padding(args_.keys);
    if (keys.count <= 0 || !owns_keys()) return;
    Sums().store_to(backward_.d_k, keys, columns(key_head_));
    Sums().store_to(backward_.d_v, keys, columns(key_head_));
  }

 private:
  static ONMT_DEVICE int own_head() {
    return block_x() / kSplit;
  }
  // A GPU has no integer division, and this is seldom more than one step.
  static ONMT_DEVICE int wrapped(int span, int spans) {
#pragma unroll 1
    while (span >= spans) span -= spans;
    return span;
  }
  // The first of the query heads that share a key head sums its gradient.
  ONMT_DEVICE bool owns_keys() const {
    return own_head() == key_head_ * sharing_;
  }
  ONMT_DEVICE HeadColumns columns(int head) const {
    return {head, args_.heads.stride, block_x() % kSplit * kSummed};
  }

  // Calls visit(pair, d_scores, k) for each key tile that the warp's query tile sees. `for_keys`
  // leaves what `add_to_keys` needs. Rows past the sentence are zero, and so add nothing.
  template <typename Visit>
  ONMT_DEVICE void weigh(const Group& group, const SpanPair& span_pair, bool for_keys,
                         Visit visit) const {
    const RowRange rows = group.query.tile(span_pair.query_span);
    const RowRange key_rows = group.key.tile(span_pair.key_span);
    sync_block();
    const auto own_k = HeadTile::of(args_.k, key_rows, columns(key_head_));
    const auto own_v = HeadTile::of(args_.v, key_rows, columns(key_head_));
    const auto share_keys = [&] {
      shared_.keys[0][warp_index()].put(own_k);
      shared_.keys[1][warp_index()].put(own_v);
      sync_block();
    };
    // Five tiles of a wide head do not fit in the registers at once.
    if constexpr (kSplit > 1) share_keys();
    const auto out = HeadTile::of(args_.out, rows, columns(span_pair.head));
    const auto d_out = HeadTile::of(backward_.d_out, rows, columns(span_pair.head));
    const auto q = HeadTile::of(args_.q, rows, columns(span_pair.head));
    LogSumExp log_sum_exp;
    log_sum_exp.load_from(args_, rows, span_pair.head);
    const float2 deltas = row_products(d_out, out).diagonal();
    if constexpr (kSplit == 1) share_keys();

    const auto weigh_pair = [&](const TilePair& pair, int slot) {
      const SquareDropout kept(args_.dropout, pair);
      Square d_scores = row_products(d_out, shared_.keys[1][slot].get());
      const HeadTile k = shared_.keys[0][slot].get();
      Square weights = masked_scores(args_, pair, row_products(q, k));
      ONMT_EACH_OF_8(e) {
        const int half = Square::half(e);
        const float weight = fast_exp2(weights[e] - log_sum_exp.value[half] * kLog2E);
        d_scores[e] = weight * (d_scores[e] * kept[e] - (half == 0 ? deltas.x : deltas.y));
        weights[e] = weight * kept[e];
      }
      if (for_keys) {
        shared_.pairs[warp_index()][slot].put(
            {factors_of<kType>(weights).transposed(), factors_of<kType>(d_scores).transposed()});
      }
      visit(pair, d_scores, k);
    };
    for_each_key_tile(args_, group.query, span_pair.head, span_pair.query_span, span_pair.key_span,
                      weigh_pair);
    if (!for_keys) return;
    sync_block();
    shared_.queries[0][warp_index()].put(TransposedTile<kSummed>::of(q));
    shared_.queries[1][warp_index()].put(TransposedTile<kSummed>::of(d_out));
  }

  ONMT_DEVICE void add_to_keys(const TileSlot& keys, const SpanPair& span_pair, Sums& d_k,
                               Sums& d_v) const {
    sync_block();
#pragma unroll 1
    for (int tile = 0; tile < kTileSlots; ++tile) {
      const TilePair pair = {keys.other, keys.own, span_pair.head,
                             span_pair.query_span * kSpanRows + tile * kTileRows,
                             keys.position(span_pair.key_span)};
      if (!pair.has_weights(args_.causal)) continue;
      const int slot = keys.first_partner + tile;
      const PairGradients<kType> gradients = shared_.pairs[slot][warp_index()].get();
      d_k.add_product(gradients.d_scores, shared_.queries[0][slot].get());
      d_v.add_product(gradients.weights, shared_.queries[1][slot].get());
    }
  }

  const AttentionBackwardArgs& backward_;
  const BucketPartials& partials_;
  const AttentionArgs& args_;
  Shared& shared_;
  int sharing_;
  int key_head_;
};

template <DType kType, int kChunks>
ONMT_KERNEL(kAttentionThreads, kChunks <= 2 ? 3 : 2)
mma_attention_backward_kernel(AttentionBackwardArgs backward, BucketPartials partials) {
  const GroupGradient<kType, kChunks> gradient(backward, partials);
  for_each_group(backward.forward, [&](const Group& group) {
    gradient.sum_queries(group);
    gradient.sum_keys(group);
  });
  gradient.clear_padding();
}

template <DType kType, int kChunks>
Geometry backward_geometry(const AttentionArgs& args) {
  using Gradient = GroupGradient<kType, kChunks>;
  const int slots = ceil_div(std::max(args.queries.rows, args.keys.rows), kSpanRows);
  return {dim3(args.heads.query_heads * Gradient::kSplit, slots), kAttentionThreads,
          sizeof(typename Gradient::Shared)};
}

}  // namespace

int tensor_core_bucket_slabs(const AttentionArgs& args) {
  return ceil_div(args.queries.rows, kSpanRows) * kTileSlots;
}

void tensor_core_attention_backward(const AttentionBackwardArgs& args,
                                    const BucketPartials& partials, cudaStream_t stream) {
  const DType dtype = args.forward.q.dtype;
  const int stride = args.forward.heads.stride;
  launch("mma_attention_backward", ONMT_FOR_HEAD(mma_attention_backward_kernel, dtype, stride),
         ONMT_FOR_HEAD(backward_geometry, dtype, stride)(args.forward), stream, args, partials);
}

}  // namespace onmt::kernels
