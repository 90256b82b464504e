// Attention of one decoding step to cached keys and values.
#include "backend/cpu/simd/attention/position_bias.h"
#include "backend/cpu/simd/ops.h"

ONMT_SIMD_BEGIN
namespace {

constexpr int kKeysAtOnce = 4;
constexpr int kWidestPiece = kLanes == 16 ? 4 : 8;  // of a head, in vectors

// The address of a key or value for this row, and for the next row. They are scattered over more
// memory than the cache holds, so each load also prefetches the same place for the next row. In a
// burst of prefetches, the processor would drop those that it has no room to track.
struct Place {
  const float* current;
  const float* next;

  HWY_INLINE Vec read(std::ptrdiff_t col, int left, bool fetch) const {
    if (fetch) __builtin_prefetch(next + col, 0, 2);
    return load(current + col, left);
  }
};

// Calls body.operator()<kVectors>(col) on pieces of a head, as wide as they can be.
template <int kMost, typename Body>
HWY_INLINE void for_head_pieces(int cols, const Body& body, int col = 0) {
  for (; col + (kMost == 1 ? 1 : kMost * kLanes) <= cols; col += kMost * kLanes) {
    body.template operator()<kMost>(col);
  }
  if constexpr (kMost > 1) {
    if (col < cols) for_head_pieces<kMost / 2>(cols, body, col);
  }
}

// The dot products of kVectors vectors of a query with the keys' from column `first` on. They are
// stored, or added to what earlier pieces gave.
template <int kVectors>
HWY_INLINE void score_keys(const float* query, int left, const Place* keys, int count,
                           std::ptrdiff_t first, bool add, float* out) {
  const int width = kVectors == 1 ? left : kLanes;
  Vec q[kVectors];
  ONMT_UNROLL for (int j = 0; j < kVectors; ++j) q[j] = load(query + j * kLanes, width);
  for (int key = 0; key < count; key += kKeysAtOnce) {
    Vec sums[kKeysAtOnce];
    ONMT_UNROLL for (int i = 0; i < kKeysAtOnce; ++i) {
      const Place place{keys[key + i].current + first, keys[key + i].next + first};
      sums[i] = q[0] * place.read(0, width, true);
      ONMT_UNROLL for (int j = 1; j < kVectors; ++j) {
        sums[i] =
            hn::MulAdd(q[j], place.read(j * kLanes, width, j * kLanes % kLineFloats == 0), sums[i]);
      }
    }
    const hn::Full128<float> four;
    const auto scores = four_sums(sums);
    hn::StoreU(add ? scores + hn::LoadU(four, out + key) : scores, four, out + key);
  }
}

// The weighted sum of kVectors vectors of each value, from column `first` on.
template <int kVectors>
HWY_INLINE void mix_values(const float* weights, const Place* values, int count,
                           std::ptrdiff_t first, int left, float* out) {
  const int width = kVectors == 1 ? left : kLanes;
  Vec sums[kVectors];
  ONMT_UNROLL for (Vec& sum : sums) sum = zeros();
  for (int key = 0; key < count; ++key) {
    const Vec weight = splat(weights[key]);
    const Place place{values[key].current + first, values[key].next + first};
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      sums[j] =
          hn::MulAdd(weight, place.read(j * kLanes, width, j * kLanes % kLineFloats == 0), sums[j]);
    }
  }
  ONMT_UNROLL for (int j = 0; j < kVectors; ++j) store(sums[j], out + j * kLanes, width);
}

class CachedAttentionTask {
 public:
  CachedAttentionTask(const CachedAttentionArgs& args, int longest, Scratch& scratch)
      : args_(args),
        scores_(scratch.matrix(args.heads.query_heads, round_up(longest, 16))),
        key_cols_(scratch.take<int>(scores_.rows)),
        keys_(scratch.take<Place>(scores_.cols)),
        values_(scratch.take<Place>(scores_.cols)),
        relative_(args.position_bias, args.heads.query_heads, scratch),
        longest_(longest),
        bucket_terms_(
            DistanceColumns{1 - longest, 1, round_up(longest + kLanes, kLineFloats)}.expand(
                args.position_bias, args.heads, scratch)) {
    const int group = args.heads.query_heads / args.heads.key_heads;
    for (int head = 0; head < scores_.rows; ++head)
      key_cols_[head] = head / group * args.heads.stride;
  }

  void attend(int row) {
    const int count = args_.key_counts[row];
    if (args_.weights) zero_rows(args_.weights, {row, row + 1});
    if (count == 0) {
      zero_rows(args_.out, {row, row + 1});
      return;
    }
    locate_keys(row, count);
    const Matrix q = heads_of(args_.q, row);
    const Matrix out = heads_of(args_.out, row);
    const ScoreView scores{scores_.row<float>(0), scores_.stride, 1, q.rows, count, count - 1, 0};
    score(q, count);
    relative_.add_scores(q, scores);
    softmax(count);
    for (int head = 0; head < q.rows; ++head) mix(head, count, out.row<float>(head));
    relative_.add_values(scores, out);
    if (args_.weights) report_weights(count, args_.weights.row<float>(row));
  }

 private:
  // One row, seen as a row per head.
  Matrix heads_of(const Matrix& matrix, int row) const {
    const int stride = args_.heads.stride;
    return {matrix.row<float>(row), DType::kF32, args_.heads.query_heads, stride, stride};
  }

  int slot_of(int row, int key) const {
    return args_.first_keys != nullptr
               ? args_.first_keys[row] + key
               : args_.key_slots[std::ptrdiff_t{row} * args_.slots_per_row + key];
  }

  // The last key is repeated to fill a group.
  void locate_keys(int row, int count) {
    const int next = row + 1 < args_.q.rows && args_.key_counts[row + 1] > 0 ? row + 1 : row;
    for (int key = 0; key < round_up(count, kKeysAtOnce); ++key) {
      const int slot = slot_of(row, std::min(key, count - 1));
      const int next_slot = slot_of(next, std::min(key, args_.key_counts[next] - 1));
      keys_[key] = {args_.k.row<float>(slot), args_.k.row<float>(next_slot)};
      values_[key] = {args_.v.row<float>(slot), args_.v.row<float>(next_slot)};
    }
  }

  void score(const Matrix& q, int count) const {
    for (int head = 0; head < q.rows; ++head) {
      for_head_pieces<kWidestPiece>(q.cols, [&]<int kVectors>(int col) HWY_ATTR {
        score_keys<kVectors>(q.row<float>(head) + col, q.cols - col, keys_, count,
                             key_cols_[head] + col, col > 0, scores_.row<float>(head));
      });
    }
  }

  void softmax(int count) const {
    const float scale = args_.heads.scale;
    const float* slopes = args_.position_bias.alibi_slopes;
    for (int head = 0; head < scores_.rows; ++head) {
      float* row = scores_.row<float>(head);
      if (slopes != nullptr) add_alibi(slopes[head], scale, count - 1, count, row);
      if (bucket_terms_) {
        add_row(bucket_terms_.row<float>(head) + longest_ - count, row, round_up(count, kLanes));
      }
      const int last = (count - 1) / kLanes * kLanes;
      store(keep_first(load(row + last), count - last, splat(-kInfinity)), row + last);
    }
    int head = 0;
    for (; head + 4 <= scores_.rows; head += 4) normalize<4>(head, count);
    for (; head < scores_.rows; ++head) normalize<1>(head, count);
  }

  // Several heads go side by side, since each step waits for the one before it.
  template <int kHeads>
  HWY_INLINE void normalize(int first_head, int count) const {
    float* const rows = scores_.row<float>(first_head);
    const std::ptrdiff_t stride = scores_.stride;
    const Vec factor = splat(args_.heads.scale * kLog2E);
    Vec max[kHeads];
    Vec sum[kHeads];
    ONMT_UNROLL for (int i = 0; i < kHeads; ++i) max[i] = load(rows + i * stride);
    for (int key = kLanes; key < count; key += kLanes) {
      ONMT_UNROLL for (int i = 0; i < kHeads; ++i) max[i] =
          hn::Max(max[i], load(rows + i * stride + key));
    }
    ONMT_UNROLL for (int i = 0; i < kHeads; ++i) {
      max[i] = hn::MaxOfLanes(kFloats, max[i]);
      sum[i] = zeros();
    }
    for (int key = 0; key < count; key += kLanes) {
      Vec terms[kHeads];
      ONMT_UNROLL for (int i = 0; i < kHeads; ++i) terms[i] =
          (load(rows + i * stride + key) - max[i]) * factor;
      powers_of_two(terms);
      ONMT_UNROLL for (int i = 0; i < kHeads; ++i) {
        store(terms[i], rows + i * stride + key);
        sum[i] += terms[i];
      }
    }
    ONMT_UNROLL for (Vec& each : sum) each = splat(1) / hn::SumOfLanes(kFloats, each);
    for (int key = 0; key < count; key += kLanes) {
      ONMT_UNROLL for (int i = 0; i < kHeads; ++i) {
        store(load(rows + i * stride + key) * sum[i], rows + i * stride + key);
      }
    }
  }

  void mix(int head, int count, float* out) const {
    const int cols = args_.heads.stride;
    for_head_pieces<kWidestPiece>(cols, [&]<int kVectors>(int col) HWY_ATTR {
      mix_values<kVectors>(scores_.row<float>(head), values_, count, key_cols_[head] + col,
                           cols - col, out + col);
    });
  }

  void report_weights(int count, float* out) const {
    for (int key = 0; key < count; ++key) {
      for (int head = 0; head < args_.weight_heads; ++head)
        out[key] += scores_.row<float>(head)[key];
      out[key] /= static_cast<float>(args_.weight_heads);
    }
  }

  const CachedAttentionArgs& args_;
  Matrix scores_;  // a row per head
  int* key_cols_;  // per head
  Place* keys_;
  Place* values_;
  RelativePositions relative_;
  int longest_;
  Matrix bucket_terms_;
};

void store_new_keys(const CachedAttentionArgs& args, Range rows) {
  const std::size_t bytes = args.new_k.cols * sizeof(float);
  for (int row = rows.first; row < rows.end; ++row) {
    const int count = args.key_counts[row];
    if (count == 0) continue;
    const int slot = args.key_slots[std::ptrdiff_t{row} * args.slots_per_row + count - 1];
    std::memcpy(args.k.row<float>(slot), args.new_k.row<float>(row), bytes);
    std::memcpy(args.v.row<float>(slot), args.new_v.row<float>(row), bytes);
  }
}

}  // namespace

void run(Context& context, const CachedAttentionArgs& args) {
  const int rows = args.q.rows;
  if (rows == 0) return;
  if (args.new_k) {
    context.for_ranges(rows, args.new_k.cols,
                       [&](Range part, Scratch& /*scratch*/) { store_new_keys(args, part); });
  }
  const int longest = *std::max_element(args.key_counts, args.key_counts + rows);
  const std::size_t cost = static_cast<std::size_t>(longest) * args.q.cols;
  context.for_ranges(rows, cost, [&](Range part, Scratch& scratch) HWY_ATTR {
    CachedAttentionTask task(args, longest, scratch);
    for (int row = part.first; row < part.end; ++row) task.attend(row);
  });
}

ONMT_SIMD_END
