// Attention on Tensor Cores, with the online softmax of FlashAttention-2 (Dao 2023). See
// mma_slots.cuh for the thread mapping.
#include "kernels/mma_slots.cuh"

namespace onmt::kernels {
namespace {

template <DType kType, int kChunks>
struct ForwardShared {
  Stash<Tile<kType, kChunks>> k[kTileSlots];
  Stash<TransposedTile<kChunks>> v[kTileSlots];
};

template <DType kType, int kChunks>
ONMT_DEVICE void attend_group(const AttentionArgs& args, const Group& group) {
  using HeadTile = Tile<kType, kChunks>;
  auto& shared = shared_memory<ForwardShared<kType, kChunks>>();
  const int head = block_x();
  const HeadColumns columns = {head, args.heads.stride};
  const HeadColumns key_columns = {head / heads_per_key_head(args.heads), args.heads.stride};
  const RowRange rows = group.query.tile(group.span);
  const auto q = HeadTile::of(args.q, rows, columns);
  TileSums<kType, kChunks> out;
  RunningSoftmax softmax[2];  // the peak is the row's, the mass this lane's share
  const auto attend = [&](const TilePair& pair, int slot) {
    Square weights = masked_scores(args, pair, row_products(q, shared.k[slot].get()));
    ONMT_UNROLLED(half, 2) {
      const float peak = fmaxf(fmaxf(weights[2 * half], weights[2 * half + 1]),
                               fmaxf(weights[2 * half + 4], weights[2 * half + 5]));
      out.scale_row(half, softmax[half].raise_peak(across_row(peak, Max())));
    }
    const SquareDropout kept(args.dropout, pair);
    // Survivors are scaled at the end, so that the largest weight is 1 and is not rounded.
    ONMT_EACH_OF_8(e) {
      const float weight = softmax[Square::half(e)].add(weights[e]);
      weights[e] = kept.keeps(e) ? weight : 0.0F;
    }
    out.add_product(factors_of<kType>(weights), shared.v[slot].get());
  };
#pragma unroll 1
  for (int span = 0; span < group.visible_key_spans(args.causal); ++span) {
    sync_block();
    const auto k = HeadTile::of(args.k, group.key.tile(span), key_columns);
    const auto v = HeadTile::of(args.v, group.key.tile(span), key_columns);
    shared.k[warp_index()].put(k);
    shared.v[warp_index()].put(TransposedTile<kChunks>::of(v));
    sync_block();
    for_each_key_tile(args, group.query, head, group.span, span, attend);
  }
  if (rows.count <= 0) return;
  LogSumExp log_sum_exp;
  ONMT_UNROLLED(half, 2) {
    softmax[half].mass = across_row(softmax[half].mass, Sum());
    out.scale_row(half, survivor_scale(args.dropout) * fast_reciprocal(softmax[half].mass));
    log_sum_exp.value[half] = softmax[half].log2_total() * kLn2;
  }
  out.store_to(args.out, rows, columns);
  log_sum_exp.store_to(args, rows, head);
}

template <DType kType, int kChunks>
ONMT_KERNEL(kAttentionThreads, kChunks <= 2 ? 4 : 2)
mma_attention_kernel(AttentionArgs args) {
  for_each_group(args, [&](const Group& group) { attend_group<kType, kChunks>(args, group); });
  const RowRange padding = own_padding(args.queries);
  if (padding.count <= 0) return;
  TileSums<kType, kChunks>().store_to(args.out, padding, {block_x(), args.heads.stride});
  LogSumExp().store_to(args, padding, block_x());
}

}  // namespace

void tensor_core_attention(const AttentionArgs& args, cudaStream_t stream) {
  const dim3 blocks(args.heads.query_heads, ceil_div(args.queries.rows, kSpanRows));
  const std::size_t shared_bytes =
      sizeof(ForwardShared<DType::kF16, 1>) * chunks_for(args.heads.stride);
  launch("mma_attention", ONMT_FOR_HEAD(mma_attention_kernel, args.q.dtype, args.heads.stride),
         {blocks, kAttentionThreads, shared_bytes}, stream, args);
}

}  // namespace onmt::kernels
