// Attention on Tensor Cores, with the online softmax and the recomputing backward pass of
// FlashAttention-2 (Dao 2023). Sentences are short, so the unit of work is a warp with one tile of
// 16 rows (see mma_tiles.cuh), which meets the other side's tiles one after another.
#include "kernels/mma_tiles.cuh"

namespace onmt::kernels {
namespace {

// The gradients of keys and values together take so many registers that a warp sums at most this
// many chunks of each. Wider heads are split between warps.
constexpr int kMostKeyChunks = 2;

// A tile of queries and a tile of keys of one sentence and query head.
struct TilePair {
  RowRange queries, keys;  // of the whole sentence
  int head;
  int query_position;
  int key_position;

  ONMT_DEVICE RowRange query_tile() const { return queries.from(query_position); }
  ONMT_DEVICE RowRange key_tile() const { return keys.from(key_position); }
  ONMT_DEVICE int keys_end(bool causal) const {
    return causal ? min(keys.count, query_position + kTileRows) : keys.count;
  }
};

ONMT_DEVICE TilePair first_pair(const AttentionArgs& args, int sentence, int head) {
  return {sentence_rows(args.queries, sentence), sentence_rows(args.keys, sentence), head, 0, 0};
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
      products[e] =
          ahead < visible ? scorer(products[e], distance + static_cast<float>(ahead)) : -kInfinity;
    }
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
    const RowRange rows = pair.query_tile();
    const int row = rows.first + min(tile_row(quarter % 2), rows.count - 1);
    const std::uint32_t group =
        attention_dropout_group(pair.head, pair.key_position + quarter / 2 * 8);
    // The four bytes do not overlap, so their sum is their union.
    mask_ = across_row(survivors(dropout, row, group) << quarter * 8, Sum()) >> quarter * 2;
  }

  ONMT_DEVICE float operator[](int element) const {
    return (mask_ >> (element / 2 * 8 + element % 2) & 1) != 0 ? scale_ : 0.0F;
  }

 private:
  std::uint32_t mask_ = ~0U;
  float scale_;
};

// fp32 [q.rows, query_heads]: a value for each of the lane's two rows.
struct RowValues {
  float value[2] = {};

  ONMT_DEVICE void load_from(const float* values, const RowRange& rows, int head, int heads) {
    ONMT_UNROLLED(half, 2) {
      if (tile_row(half) < rows.count)
        value[half] = values[(rows.first + tile_row(half)) * heads + head];
    }
  }
  ONMT_DEVICE void store_to(float* values, const RowRange& rows, int head, int heads) const {
    if (values == nullptr || lane_index() % 4 != 0) return;
    ONMT_UNROLLED(half, 2) {
      if (tile_row(half) < rows.count)
        values[(rows.first + tile_row(half)) * heads + head] = value[half];
    }
  }
};

template <DType kType, int kChunks>
ONMT_DEVICE void attend_tile(const AttentionArgs& args, TilePair pair) {
  using HeadTile = Tile<kType, kChunks>;
  const HeadColumns columns = {pair.head, args.heads.stride};
  const HeadColumns key_columns = {pair.head / heads_per_key_head(args.heads), args.heads.stride};
  const HeadTile q(args.q, pair.query_tile(), columns);
  TileSums<kType, kChunks> out;
  RunningSoftmax softmax[2];  // the peak is the row's, the mass this lane's share
#pragma unroll 1
  for (; pair.key_position < pair.keys_end(args.causal); pair.key_position += kTileRows) {
    const HeadTile k(args.k, pair.key_tile(), key_columns);
    const HeadTile v(args.v, pair.key_tile(), key_columns);
    const SquareDropout kept(args.dropout, pair);
    Square weights = masked_scores(args, pair, row_products(q, k));
    ONMT_UNROLLED(half, 2) {
      const float peak = fmaxf(fmaxf(weights[2 * half], weights[2 * half + 1]),
                               fmaxf(weights[2 * half + 4], weights[2 * half + 5]));
      out.scale_row(half, softmax[half].raise_peak(across_row(peak, Max())));
    }
    ONMT_EACH_OF_8(e) weights[e] = softmax[Square::half(e)].add(weights[e]) * kept[e];
    out.add_product(factors_of<kType>(weights), v);
  }
  RowValues log_sum_exp;
  ONMT_UNROLLED(half, 2) {
    softmax[half].mass = across_row(softmax[half].mass, Sum());
    out.scale_row(half, fast_reciprocal(softmax[half].mass));
    log_sum_exp.value[half] = softmax[half].log2_total() * kLn2;
  }
  out.store_to(args.out, pair.query_tile(), columns);
  log_sum_exp.store_to(args.log_sum_exp, pair.query_tile(), pair.head, args.heads.query_heads);
}

template <DType kType, int kChunks>
ONMT_KERNEL(kAttentionThreads, kChunks <= 2 ? 4 : 2)
mma_attention_kernel(AttentionArgs args) {
  const WarpJob job = own_job(args.heads.query_heads);
  if (job.unit * kTileRows >= args.queries.rows) return;
  const RowRange filler = for_each_tile(args.queries, job.unit, [&](int sentence, int position) {
    TilePair pair = first_pair(args, sentence, job.head);
    pair.query_position = position;
    attend_tile<kType, kChunks>(args, pair);
  });
  TileSums<kType, kChunks>().store_to(args.out, filler, {job.head, args.heads.stride});
  RowValues().store_to(args.log_sum_exp, filler, job.head, args.heads.query_heads);
}

// A tile of queries in the backward pass. Rows past the sentence are zero, and so add nothing.
template <DType kType, int kChunks>
struct QueryTiles {
  Tile<kType, kChunks> q, d_out;
  RowValues log_sum_exp, delta;

  ONMT_DEVICE QueryTiles(const AttentionBackwardArgs& backward, const RowRange& rows,
                         const HeadColumns& columns)
      : q(backward.forward.q, rows, columns), d_out(backward.d_out, rows, columns) {
    const AttentionArgs& args = backward.forward;
    log_sum_exp.load_from(args.log_sum_exp, rows, columns.head, args.heads.query_heads);
  }
};

template <DType kType>
struct PairGradients {
  Factors<kType> weights;   // after dropout
  Factors<kType> d_scores;  // still to be multiplied by the heads' scale
};

template <DType kType, int kChunks>
ONMT_DEVICE PairGradients<kType> pair_gradients(const AttentionArgs& args, const TilePair& pair,
                                                const QueryTiles<kType, kChunks>& queries,
                                                const Tile<kType, kChunks>& k,
                                                const Tile<kType, kChunks>& v) {
  const SquareDropout kept(args.dropout, pair);
  Square weights = masked_scores(args, pair, row_products(queries.q, k));
  Square d_scores = row_products(queries.d_out, v);
  ONMT_EACH_OF_8(e) {
    const int half = Square::half(e);
    const float weight = fast_exp2(weights[e] - queries.log_sum_exp.value[half] * kLog2E);
    d_scores[e] = weight * (d_scores[e] * kept[e] - queries.delta.value[half]);
    weights[e] = weight * kept[e];
  }
  return {factors_of<kType>(weights), factors_of<kType>(d_scores)};
}

template <DType kType, int kChunks>
ONMT_DEVICE RowValues row_dots(const Tile<kType, kChunks>& left,
                               const Tile<kType, kChunks>& right) {
  RowValues dots;
  ONMT_UNROLLED(half, 2) {
    ONMT_UNROLLED(chunk, kChunks) {
      const Octet a = unpack(left.octets[half][chunk]);
      const Octet b = unpack(right.octets[half][chunk]);
      ONMT_EACH_OF_8(i) dots.value[half] += a[i] * b[i];
    }
    dots.value[half] = across_row(dots.value[half], Sum());
  }
  return dots;
}

template <DType kType, int kChunks>
ONMT_DEVICE void query_tile_gradient(const AttentionBackwardArgs& backward, TilePair pair,
                                     float* deltas) {
  using HeadTile = Tile<kType, kChunks>;
  const AttentionArgs& args = backward.forward;
  const HeadColumns columns = {pair.head, args.heads.stride};
  const HeadColumns key_columns = {pair.head / heads_per_key_head(args.heads), args.heads.stride};
  QueryTiles<kType, kChunks> queries(backward, pair.query_tile(), columns);
  queries.delta = row_dots(queries.d_out, HeadTile(args.out, pair.query_tile(), columns));
  queries.delta.store_to(deltas, pair.query_tile(), pair.head, args.heads.query_heads);
  TileSums<kType, kChunks> d_q;
#pragma unroll 1
  for (; pair.key_position < pair.keys_end(args.causal); pair.key_position += kTileRows) {
    const HeadTile k(args.k, pair.key_tile(), key_columns);
    const HeadTile v(args.v, pair.key_tile(), key_columns);
    d_q.add_product(pair_gradients(args, pair, queries, k, v).d_scores, k);
  }
  d_q.store_to(backward.d_q, pair.query_tile(), columns, args.heads.scale);
}

template <DType kType, int kChunks>
ONMT_KERNEL(kAttentionThreads, kChunks <= 2 ? 3 : 2)
mma_query_gradient_kernel(AttentionBackwardArgs backward, float* deltas) {
  const AttentionArgs& args = backward.forward;
  const WarpJob job = own_job(args.heads.query_heads);
  if (job.unit * kTileRows >= args.queries.rows) return;
  const RowRange filler = for_each_tile(args.queries, job.unit, [&](int sentence, int position) {
    TilePair pair = first_pair(args, sentence, job.head);
    pair.query_position = position;
    query_tile_gradient<kType, kChunks>(backward, pair, deltas);
  });
  TileSums<kType, kChunks>().store_to(backward.d_q, filler, {job.head, args.heads.stride});
}

template <DType kType, int kChunks>
using KeySums = TileSums<kType, (kChunks < kMostKeyChunks ? kChunks : kMostKeyChunks)>;

template <DType kType, int kChunks>
ONMT_DEVICE void key_tile_gradient(const AttentionBackwardArgs& backward, TilePair pair,
                                   const HeadColumns& key_columns, const float* deltas) {
  const AttentionArgs& args = backward.forward;
  const Tile<kType, kChunks> k(args.k, pair.key_tile(), key_columns);
  const Tile<kType, kChunks> v(args.v, pair.key_tile(), key_columns);
  KeySums<kType, kChunks> d_k;
  KeySums<kType, kChunks> d_v;
  const int sharing = heads_per_key_head(args.heads);
#pragma unroll 1
  for (pair.head = key_columns.head * sharing; pair.head < (key_columns.head + 1) * sharing;
       ++pair.head) {
    const HeadColumns columns = {pair.head, key_columns.stride, key_columns.chunk_flip};
    pair.query_position = args.causal ? pair.key_position : 0;
#pragma unroll 1
    for (; pair.query_position < pair.queries.count; pair.query_position += kTileRows) {
      QueryTiles<kType, kChunks> queries(backward, pair.query_tile(), columns);
      queries.delta.load_from(deltas, pair.query_tile(), pair.head, args.heads.query_heads);
      const PairGradients<kType> gradients = pair_gradients(args, pair, queries, k, v);
      d_v.add_product(gradients.weights.transposed(), queries.d_out);
      d_k.add_product(gradients.d_scores.transposed(), queries.q);
    }
  }
  d_k.store_to(backward.d_k, pair.key_tile(), key_columns, args.heads.scale);
  d_v.store_to(backward.d_v, pair.key_tile(), key_columns);
}

template <DType kType, int kChunks>
ONMT_KERNEL(kAttentionThreads, kChunks == 1 ? 3 : 2)
mma_key_gradient_kernel(AttentionBackwardArgs backward, const float* deltas) {
  constexpr int kSplit = ceil_div(kChunks, kMostKeyChunks);
  const AttentionArgs& args = backward.forward;
  const WarpJob job = own_job(args.heads.key_heads * kSplit);
  if (job.unit * kTileRows >= args.keys.rows) return;
  const HeadColumns columns = {job.head / kSplit, args.heads.stride,
                               job.head % kSplit * kMostKeyChunks};
  const RowRange filler = for_each_tile(args.keys, job.unit, [&](int sentence, int position) {
    TilePair pair = first_pair(args, sentence, 0);
    pair.key_position = position;
    key_tile_gradient<kType, kChunks>(backward, pair, columns, deltas);
  });
  KeySums<kType, kChunks>().store_to(backward.d_k, filler, columns);
  KeySums<kType, kChunks>().store_to(backward.d_v, filler, columns);
}

struct MmaKernels {
  void (*forward)(AttentionArgs);
  void (*query_gradient)(AttentionBackwardArgs, float*);
  void (*key_gradient)(AttentionBackwardArgs, const float*);
  int warps_per_key_head;
};

template <DType kType, int kChunks>
MmaKernels instances() {
  return {mma_attention_kernel<kType, kChunks>, mma_query_gradient_kernel<kType, kChunks>,
          mma_key_gradient_kernel<kType, kChunks>, ceil_div(kChunks, kMostKeyChunks)};
}

template <DType kType>
MmaKernels instances_for(int stride) {
  static_assert(kMaxTensorCoreHeadStride == 4 * kChunkCols);
  if (stride <= kChunkCols) return instances<kType, 1>();
  return stride <= 2 * kChunkCols ? instances<kType, 2>() : instances<kType, 4>();
}

MmaKernels mma_kernels_for(const AttentionArgs& args) {
  return args.q.dtype == DType::kF16 ? instances_for<DType::kF16>(args.heads.stride)
                                     : instances_for<DType::kBF16>(args.heads.stride);
}

Geometry warp_per_slot(const SeqLayout& layout, int heads) {
  return warp_per_head(ceil_div(layout.rows, kTileRows), heads);
}

}  // namespace

void tensor_core_attention(const AttentionArgs& args, cudaStream_t stream) {
  launch("mma_attention", mma_kernels_for(args).forward,
         warp_per_slot(args.queries, args.heads.query_heads), stream, args);
}

void tensor_core_attention_backward(const AttentionBackwardArgs& args, float* deltas,
                                    cudaStream_t stream) {
  const AttentionArgs& forward = args.forward;
  const MmaKernels kernels = mma_kernels_for(forward);
  launch("mma_query_gradient", kernels.query_gradient,
         warp_per_slot(forward.queries, forward.heads.query_heads), stream, args, deltas);
  launch("mma_key_gradient", kernels.key_gradient,
         warp_per_slot(forward.keys, forward.heads.key_heads * kernels.warps_per_key_head), stream,
         args, deltas);
}

}  // namespace onmt::kernels
