// Attention of one decoding step to cached keys and values.
#include "backend/cpu/simd/attention/position_bias.h"
#include "backend/cpu/simd/ops.h"
#include "backend/cpu/simd/softmax.h"

ONMT_SIMD_BEGIN
namespace {

constexpr int kKeysAtOnce = 4;

// Where a key or a value of this row is, and where that of the next row is. They lie scattered over
// more memory than the cache holds, so each load fetches its counterpart. Fetching in bursts would
// not do: processors drop what they have no room to track.
struct Place {
  const float* current;
  const float* next;

  HWY_INLINE Vec read(int col, int left) const {
    __builtin_prefetch(next + col, 0, 2);
    return load(current + col, left);
  }
};

// Adds up the blocks of four lanes.
template <typename Tag, typename V>
HWY_INLINE auto fold_blocks(Tag tag, V values) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return values;
  } else {
    const hn::Half<Tag> half;
    return fold_blocks(half, hn::LowerHalf(half, values) + hn::UpperHalf(half, values));
  }
}

// The dot products of a query with four keys, which start at column `first` of their rows.
HWY_INLINE void dot_four(const float* query, const Place* keys, int first, int cols, float* out) {
  Vec sums[kKeysAtOnce] = {zeros(), zeros(), zeros(), zeros()};
  for (int col = 0; col < cols; col += kLanes) {
    const Vec q = load(query + col, cols - col);
    ONMT_UNROLL for (int i = 0; i < kKeysAtOnce; ++i) {
      sums[i] = hn::MulAdd(q, keys[i].read(first + col, cols - col), sums[i]);
    }
  }
  const auto merge = [](Vec a, Vec b) HWY_ATTR {
    return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
  };
  const Vec merged = merge(merge(sums[0], sums[2]), merge(sums[1], sums[3]));
  hn::StoreU(fold_blocks(kFloats, merged), hn::Full128<float>(), out);
}

// The weighted sum of kVectors vectors of each value.
template <int kVectors>
HWY_INLINE void mix_values(const float* weights, const Place* values, int count, Range cols,
                           float* out) {
  Vec sums[kVectors];
  ONMT_UNROLL for (Vec& sum : sums) sum = zeros();
  for (int key = 0; key < count; ++key) {
    const Vec weight = splat(weights[key]);
    ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
      const int col = cols.first + j * kLanes;
      sums[j] = hn::MulAdd(weight, values[key].read(col, cols.end - col), sums[j]);
    }
  }
  ONMT_UNROLL for (int j = 0; j < kVectors; ++j) {
    store(sums[j], out + j * kLanes, cols.size() - j * kLanes);
  }
}

class CachedAttentionTask {
 public:
  CachedAttentionTask(const CachedAttentionArgs& args, int longest, Scratch& scratch)
      : args_(args),
        scores_(scratch.matrix(args.heads.query_heads, round_up(longest, 16))),
        totals_(scratch.take(scores_.rows)),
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
    for (int key = 0; key < count; key += kKeysAtOnce) {
      for (int head = 0; head < q.rows; ++head) {
        dot_four(q.row<float>(head), keys_ + key, key_cols_[head], q.cols,
                 scores_.row<float>(head) + key);
      }
    }
  }

  // One pass per stage lets the processor overlap the heads' chains of dependent steps.
  void softmax(int count) const {
    const float scale = args_.heads.scale;
    const float* slopes = args_.position_bias.alibi_slopes;
    for (int head = 0; head < scores_.rows; ++head) {
      float* row = scores_.row<float>(head);
      if (slopes != nullptr) add_alibi(slopes[head], scale, count - 1, count, row);
      if (bucket_terms_) {
        add_row(bucket_terms_.row<float>(head) + longest_ - count, row, round_up(count, kLanes));
      }
      totals_[head] = row_max(row, count);
    }
    for (int head = 0; head < scores_.rows; ++head) {
      float* row = scores_.row<float>(head);
      totals_[head] = 1 / sum_exponentials(row, count, totals_[head], scale, row);
    }
    for (int head = 0; head < scores_.rows; ++head) {
      float* row = scores_.row<float>(head);
      const Vec share = splat(totals_[head]);
      for (int key = 0; key < count; key += kLanes) store(load(row + key) * share, row + key);
    }
  }

  void mix(int head, int count, float* out) const {
    const float* weights = scores_.row<float>(head);
    const int first = key_cols_[head];
    const int end = first + args_.heads.stride;
    int col = first;
    for (; col + 4 * kLanes <= end; col += 4 * kLanes) {
      mix_values<4>(weights, values_, count, {col, col + 4 * kLanes}, out + col - first);
    }
    for (; col + 2 * kLanes <= end; col += 2 * kLanes) {
      mix_values<2>(weights, values_, count, {col, col + 2 * kLanes}, out + col - first);
    }
    for (; col < end; col += kLanes) {
      mix_values<1>(weights, values_, count, {col, end}, out + col - first);
    }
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
  float* totals_;  // per head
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
