// Spreads one attention head's columns over the lanes of a warp.
#pragma once

#include "kernels/attention.cuh"

// Attention without Tensor Cores, for any dtype and head size. A warp owns one row of one head. It
// splits into teams of lanes, each of which holds a whole head, two octets per lane, and the teams
// take the rows of the other side in turn.
namespace onmt::kernels {

static_assert(kMaxHeadStride <= 2 * kOctet * kWarpSize);

// Heads vary fastest, so the warps of a block read neighbouring memory and finish together.
inline Geometry warp_per_head(int rows, int heads) {
  return {dim3(ceil_div(rows * heads, kAttentionWarps)), kAttentionThreads};
}

struct WarpJob {
  int row;  // past the last one for the last block's spare warps
  int head;
};

ONMT_DEVICE WarpJob own_job(int heads) {
  const int warp = block_x() * kAttentionWarps + uniform_warp_index();
  return {warp / heads, warp % heads};
}

// A lane's share of a head.
struct HeadSlice {
  Octet low, high;

  ONMT_DEVICE HeadSlice operator+(const HeadSlice& other) const {
    return {low + other.low, high + other.high};
  }
  ONMT_DEVICE HeadSlice& operator*=(float factor) {
    low *= factor;
    high *= factor;
    return *this;
  }
  ONMT_DEVICE void add_scaled(const HeadSlice& other, float factor) {
    low.add_scaled(other.low, factor);
    high.add_scaled(other.high, factor);
  }
};

template <DType kType>
struct PackedSlice {
  Packed<kType> low, high;

  ONMT_DEVICE HeadSlice unpacked() const { return {unpack(low), unpack(high)}; }
};

struct KeyAndValue {
  HeadSlice key, value;
};

template <DType kType>
class HeadLanes {
 public:
  ONMT_DEVICE explicit HeadLanes(int stride) : stride_(stride) {
    while ((2 * kOctet << team_bits_) < stride) ++team_bits_;
  }

  ONMT_DEVICE int teams() const { return kWarpSize >> team_bits_; }
  ONMT_DEVICE int team_lanes() const { return 1 << team_bits_; }
  ONMT_DEVICE int team() const { return lane_index() >> team_bits_; }
  ONMT_DEVICE bool leads_team() const { return low_col() == 0; }

  // Zeros unless `wanted`.
  ONMT_DEVICE PackedSlice<kType> fetch_head(const Matrix& matrix, int row, int head,
                                            bool wanted = true) const {
    return {fetch<kType>(matrix, row, head * stride_ + low_col(), wanted && low_col() < stride_),
            fetch<kType>(matrix, row, head * stride_ + high_col(), wanted && high_col() < stride_)};
  }

  // The first team stores its slices.
  ONMT_DEVICE void store_head(const Matrix& matrix, int row, int head,
                              const HeadSlice& slice) const {
    if (team() != 0) return;
    if (low_col() < stride_) store(matrix, row, head * stride_ + low_col(), pack<kType>(slice.low));
    if (high_col() < stride_)
      store(matrix, row, head * stride_ + high_col(), pack<kType>(slice.high));
  }

  // Adds Shaw's relative position, if there is one, to a key and its value.
  ONMT_DEVICE KeyAndValue positioned(const PackedSlice<kType>& key, const PackedSlice<kType>& value,
                                     const PositionBias& bias, int key_minus_query) const {
    if (!bias.relative_table) return {key.unpacked(), value.unpacked()};
    const HeadSlice relative =
        fetch_head(bias.relative_table, relative_row(bias, key_minus_query), 0).unpacked();
    return {key.unpacked() + relative, value.unpacked() + relative};
  }

  // The whole warp must call these two.
  ONMT_DEVICE float dot(const HeadSlice& left, const HeadSlice& right) const {
    float low = 0;
    float high = 0;
    ONMT_EACH_OF_8(i) {
      low += left.low[i] * right.low[i];
      high += left.high[i] * right.high[i];
    }
    return warp_reduce(low + high, Sum(), 1, 1 << team_bits_);
  }
  template <typename T, typename Combine>
  ONMT_DEVICE T across_teams(const T& value, Combine combine) const {
    return warp_reduce(value, combine, 1 << team_bits_);
  }

  // Gives every team the softmax over all keys; returns the factor for a team's own sums.
  ONMT_DEVICE float merge(RunningSoftmax& softmax) const {
    const float shrink = softmax.raise_peak(across_teams(softmax.peak, Max()));
    softmax.mass = across_teams(softmax.mass, Sum());
    return shrink / softmax.mass;
  }

  // Where the lane's two octets are in a head.
  ONMT_DEVICE int low_col() const { return (lane_index() & ((1 << team_bits_) - 1)) * kOctet; }
  ONMT_DEVICE int high_col() const { return low_col() + (kOctet << team_bits_); }

 private:
  int stride_;
  int team_bits_ = 0;
};

// What dropout multiplies one weight by.
ONMT_DEVICE float weight_dropout(const Dropout& dropout, int query_row, int head, int key) {
  const std::uint32_t kept = survivors(dropout, query_row, attention_dropout_group(head, key));
  return (kept >> key % kOctet & 1) != 0 ? survivor_scale(dropout) : 0.0F;
}

struct Query {
  int row;
  int head;
  int position;
  int keys;  // at least 1
};

struct KeyRow {
  Matrix k, v;
  int row;
};

// Writes one head of one row of `args.out`, and returns the logarithm of its softmax's denominator.
// Key j is at locate(slot_of(j)), and its weight is multiplied by drop(j). Finding a slot may take
// a load, so that is done one turn ahead.
template <DType kType, typename Args, typename SlotOf, typename Locate, typename Drop>
ONMT_DEVICE float attend(const Args& args, const Query& query, SlotOf slot_of, Locate locate,
                         Drop drop) {
  const HeadLanes<kType> lanes(args.heads.stride);
  const int key_head = query.head / heads_per_key_head(args.heads);
  const Scorer scorer(args.heads, args.position_bias, query.head);
  const auto q = lanes.fetch_head(args.q, query.row, query.head);
  RunningSoftmax softmax;
  HeadSlice out;
  // Spare teams repeat the last key, with no weight.
  const auto own_key = [&](int first) { return min(first + lanes.team(), query.keys - 1); };
  int slot = slot_of(own_key(0));
#pragma unroll 1
  for (int first = 0; first < query.keys; first += lanes.teams()) {
    const int j = own_key(first);
    const KeyRow at = locate(slot);
    const auto k = lanes.fetch_head(at.k, at.row, key_head);
    const auto v = lanes.fetch_head(at.v, at.row, key_head);
    slot = slot_of(own_key(first + lanes.teams()));
    const float kept = drop(j);
    const auto [key, value] = lanes.positioned(k, v, args.position_bias, j - query.position);
    const float score = scorer(lanes.dot(q.unpacked(), key), j - query.position);
    if (j != first + lanes.team()) continue;
    out *= softmax.raise_peak(score);
    out.add_scaled(value, softmax.add(score) * kept);
  }
  out *= lanes.merge(softmax);
  lanes.store_head(args.out, query.row, query.head, lanes.across_teams(out, Sum()));
  return softmax.log2_total() * kLn2;
}

}  // namespace onmt::kernels
