// Cases for attention over packed sentences and for one decoding step.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cases/case_list.h"

namespace onmt::cases {
namespace {

enum class Bias : std::uint8_t { kNone, kAlibi, kShaw, kBuckets };
constexpr int kMaxDistance = 5;
constexpr int kBucketCount = 37;
constexpr int kBucketDistance = 21;

struct Heads {
  int queries, keys, size;

  HeadShape shape() const {
    return {queries, keys, round_up(size, kPadMultiple), 1 / std::sqrt(static_cast<float>(size))};
  }
  Shape table() const { return Shape{16, size}.live(2 * kMaxDistance + 1); }
  Shape bucket_table() const { return Shape{40, queries}.live(kBucketCount); }
};

PositionBias make_bias(Bench& bench, Bias kind, const Heads& heads, float spread = 3) {
  if (kind == Bias::kNone) return {};
  if (kind == Bias::kShaw) {
    return {.relative_table = bench.input("table", heads.table()), .max_distance = kMaxDistance};
  }
  if (kind == Bias::kBuckets) {
    std::vector<std::int32_t> buckets(2 * kBucketDistance + 1);
    for (std::int32_t& bucket : buckets) bucket = bench.below(kBucketCount);
    return {.max_distance = kBucketDistance,
            .bucket_table = bench.input("bucket_table", heads.bucket_table(), spread),
            .buckets = bench.array("buckets", buckets)};
  }
  std::vector<float> slopes(heads.queries);
  for (int head = 0; head < heads.queries; ++head) slopes[head] = std::ldexp(1.0F, -1 - head);
  return {.alibi_slopes = bench.array("slopes", slopes)};
}

struct AttentionSpec {
  const char* name;
  Heads heads;
  std::vector<int> lengths;
  std::vector<int> key_lengths;  // empty for self-attention
  Size size = Size::kSmall;
  bool causal = false;
  Bias bias = Bias::kNone;
  float dropout = 0;
  int extra_rows = 0;
  float spread = 2;  // of the queries
  bool frozen = false;
  bool inference = false;
  bool strided = false;
  float bias_spread = 3;
};

void run_attention(Bench& bench, const AttentionSpec& spec) {
  bench.use_strided_views(spec.strided);
  const bool cross = !spec.key_lengths.empty();
  const std::vector<int>& key_lengths = cross ? spec.key_lengths : spec.lengths;
  AttentionArgs args{.queries = bench.layout(spec.lengths, spec.extra_rows),
                     .heads = spec.heads.shape(),
                     .causal = spec.causal,
                     .position_bias = make_bias(bench, spec.bias, spec.heads, spec.bias_spread)};
  args.keys = cross ? bench.layout(key_lengths) : args.queries;
  const int query_tokens = std::accumulate(spec.lengths.begin(), spec.lengths.end(), 0);
  const int key_tokens = std::accumulate(key_lengths.begin(), key_lengths.end(), 0);
  const Shape queries{args.queries.rows, spec.heads.size, spec.heads.queries};
  const Shape keys{args.keys.rows, spec.heads.size, spec.heads.keys};
  args.q = bench.input("q", queries, spec.spread);
  args.k = bench.input("k", keys, 2);
  args.v = bench.input("v", keys);
  args.dropout = bench.dropout(spec.dropout, queries.rows);
  args.out = bench.output("out", queries.live(query_tokens));
  if (!spec.inference) {
    args.log_sum_exp = bench.float_output("log_sum_exp", queries.rows * queries.groups,
                                          query_tokens * queries.groups);
  }
  bench.backend().attention(args);
  if (spec.inference) return;

  // Fused attention subtracts out . d_out, with `out` rounded, which doubles the error.
  const auto score_gradient = [&](const char* name, Shape shape) {
    return bench.matrix({.name = name, .shape = shape, .role = Role::kOutput, .slack = 2});
  };
  AttentionBackwardArgs backward{args, bench.input("d_out", queries.live(query_tokens)),
                                 score_gradient("d_q", queries.live(query_tokens)),
                                 score_gradient("d_k", keys.live(key_tokens)),
                                 bench.output("d_v", keys.live(key_tokens))};
  if (spec.bias == Bias::kShaw && !spec.frozen) {
    backward.d_relative_table = bench.parameter_gradient("d_table", spec.heads.table());
  }
  if (spec.bias == Bias::kBuckets && !spec.frozen) {
    backward.d_bucket_table = bench.parameter_gradient("d_bucket_table", spec.heads.bucket_table());
  }
  bench.backend().attention_backward(backward);
}

// Lengths at and around the edges of tiles, in any order.
void run_random_attention(Bench& bench) {
  const auto lengths = [&bench](int count, int least) {
    std::vector<int> drawn(count);
    for (int& length : drawn) {
      length = std::max(least, 16 * bench.below(bench.below(4) == 0 ? 10 : 4) + bench.below(5) - 2);
    }
    return drawn;
  };
  const int sentences = 1 + bench.below(9);
  const int kind = bench.below(3);
  run_attention(bench, {.heads = {2, 1 + bench.below(2), 8 + 8 * bench.below(2)},
                        .lengths = lengths(sentences, 1),
                        .key_lengths = lengths(kind == 0 ? sentences : 0, 3),
                        .causal = kind == 1,
                        .dropout = bench.below(2) == 0 ? 0 : 0.2F,
                        .extra_rows = 8 * bench.below(12)});
}

struct CachedSpec {
  const char* name;
  Heads heads;
  std::vector<int> key_counts;  // padded with padding
  Size size = Size::kSmall;
  bool slots = false;
  bool append = false;
  Bias bias = Bias::kNone;
  int weight_heads = 0;
  bool strided = false;
  int rows_per_source = 1;
};

// Rows share older keys at random; each row's newest key has a slot of its own.
std::vector<std::int32_t> shared_slots(Bench& bench, const std::vector<std::int32_t>& counts,
                                       int slots_per_row, int shared_rows) {
  std::vector<std::int32_t> slots(counts.size() * slots_per_row, -1);
  for (int r = 0; r < static_cast<int>(counts.size()); ++r) {
    for (int j = 0; j < counts[r]; ++j) {
      slots[r * slots_per_row + j] = j + 1 < counts[r] ? bench.below(shared_rows) : shared_rows + r;
    }
  }
  return slots;
}

void run_cached_attention(Bench& bench, const CachedSpec& spec) {
  bench.use_strided_views(spec.strided);
  std::vector<std::int32_t> counts = spec.key_counts;
  const int rows = round_up(static_cast<int>(counts.size()), kPadMultiple);
  counts.resize(rows, 0);
  const int longest = *std::max_element(counts.begin(), counts.end());
  const int shared_rows = round_up(2 * longest, kPadMultiple);
  const Shape queries{rows, spec.heads.size, spec.heads.queries};
  const Shape cache{shared_rows + rows, spec.heads.size, spec.heads.keys};
  const Role role = spec.append ? Role::kUpdated : Role::kInput;
  CachedAttentionArgs args{
      .q = bench.input("q", queries, 3),
      .k = bench.matrix({"k", cache, role}),
      .v = bench.matrix({"v", cache, role}),
      .heads = spec.heads.shape(),
      .position_bias = make_bias(bench, spec.bias, spec.heads),
      .key_counts = bench.array("key_counts", counts),
      .out = bench.output("out", queries.live(static_cast<int>(spec.key_counts.size()))),
      .weight_heads = spec.weight_heads,
      .rows_per_source = spec.rows_per_source};
  if (spec.slots) {
    args.slots_per_row = longest + 3;
    args.key_slots =
        bench.array("key_slots", shared_slots(bench, counts, args.slots_per_row, shared_rows));
  } else {
    std::vector<std::int32_t> first_keys(rows);
    for (int r = 0; r < rows; ++r) {
      const bool same_sentence = r > 0 && counts[r] == counts[r - 1];
      first_keys[r] = same_sentence ? first_keys[r - 1] : bench.below(longest);
    }
    args.first_keys = bench.array("first_keys", first_keys);
  }
  if (spec.append) {
    args.new_k = bench.input("new_k", {rows, cache.cols, cache.groups});
    args.new_v = bench.input("new_v", {rows, cache.cols, cache.groups});
  }
  if (spec.weight_heads > 0) {
    args.weights = bench.matrix({"weights", {rows, longest}, Role::kOutput, true});
  }
  bench.backend().cached_attention(args);
}

}  // namespace

// clang-format off
CaseList attention_cases() {
  using enum Bias;
  CaseList list = cases_of<AttentionSpec>(run_attention, {
      {.name = "single_tokens", .heads = {1, 1, 8}, .lengths = {1, 1, 1, 1, 1, 1, 1, 1}},
      {.name = "padded_heads", .heads = {3, 3, 10}, .lengths = {5, 1, 11}},
      {.name = "causal_dropout", .heads = {2, 2, 16}, .lengths = {9, 17, 2}, .causal = true, .dropout = 0.25F, .strided = true},
      {.name = "cross", .heads = {2, 2, 24}, .lengths = {4, 18, 1}, .key_lengths = {19, 3, 7}, .dropout = 0.1F, .extra_rows = 8},
      // With one key, the exact d_q and d_k are zero. Alone, it is held to an absolute error.
      {.name = "one_key", .heads = {2, 2, 24}, .lengths = {18, 1}, .key_lengths = {1, 1}, .dropout = 0.1F},
      {.name = "multi_query", .heads = {3, 1, 8}, .lengths = {6, 10}, .causal = true},
      {.name = "grouped_cross", .heads = {4, 2, 12}, .lengths = {3, 7}, .key_lengths = {9, 4}, .dropout = 0.1F, .strided = true},
      {.name = "alibi", .heads = {3, 3, 8}, .lengths = {13, 4}, .bias = kAlibi},
      {.name = "alibi_causal_grouped", .heads = {4, 2, 8}, .lengths = {13, 4}, .causal = true, .bias = kAlibi},
      {.name = "shaw", .heads = {2, 2, 10}, .lengths = {14, 1, 4}, .bias = kShaw, .dropout = 0.2F},
      {.name = "shaw_causal_frozen", .heads = {2, 1, 16}, .lengths = {12, 3}, .causal = true, .bias = kShaw, .frozen = true, .strided = true},
      {.name = "buckets", .heads = {3, 3, 10}, .lengths = {27, 1, 6}, .bias = kBuckets, .dropout = 0.2F},
      {.name = "buckets_causal_grouped", .heads = {4, 2, 16}, .lengths = {12, 35}, .causal = true, .bias = kBuckets, .strided = true},
      {.name = "buckets_frozen", .heads = {2, 2, 8}, .lengths = {9, 3}, .bias = kBuckets, .extra_rows = 8, .frozen = true},
      {.name = "buckets_large_terms", .heads = {2, 2, 8}, .lengths = {9, 19}, .bias = kBuckets, .frozen = true, .bias_spread = 20},
      {.name = "buckets_stride_128", .heads = {2, 2, 128}, .lengths = {20, 67}, .size = Size::kMedium, .causal = true, .bias = kBuckets},
      {.name = "buckets_many_rows", .heads = {1, 1, 136}, .lengths = std::vector<int>(260, 4), .size = Size::kLarge, .bias = kBuckets},
      {.name = "buckets_long", .heads = {2, 2, 64}, .lengths = {70, 5, 131}, .size = Size::kMedium, .bias = kBuckets, .dropout = 0.1F},
      {.name = "buckets_many_heads", .heads = {10, 10, 8}, .lengths = std::vector<int>(20, 7), .size = Size::kMedium, .causal = true, .bias = kBuckets},
      {.name = "sharp", .heads = {1, 1, 32}, .lengths = {20, 3}, .spread = 150, .inference = true},
      {.name = "inference", .heads = {2, 2, 32}, .lengths = {7, 12}, .extra_rows = 72, .inference = true},
      {.name = "stride_64", .heads = {1, 1, 64}, .lengths = {33, 2}, .causal = true, .dropout = 0.1F},
      {.name = "tile_edges", .heads = {1, 1, 32}, .lengths = {15, 16, 17, 31, 32, 33, 63, 64, 65}, .size = Size::kMedium, .causal = true},
      {.name = "many_short", .heads = {2, 2, 16}, .lengths = std::vector<int>(45, 3), .key_lengths = std::vector<int>(45, 7), .size = Size::kMedium, .dropout = 0.1F},
      {.name = "stride_56", .heads = {2, 2, 50}, .lengths = {70, 9}, .size = Size::kMedium, .dropout = 0.1F, .extra_rows = 72},
      {.name = "stride_96_cross", .heads = {2, 1, 96}, .lengths = {5, 66}, .key_lengths = {130, 3}, .size = Size::kMedium},
      {.name = "stride_128", .heads = {1, 1, 128}, .lengths = {67, 20}, .size = Size::kMedium, .causal = true, .dropout = 0.1F},
      {.name = "stride_200", .heads = {1, 1, 200}, .lengths = {19, 5}, .size = Size::kMedium},
      {.name = "stride_512", .heads = {1, 1, kMaxHeadStride}, .lengths = {10, 3}, .size = Size::kMedium, .causal = true},
      {.name = "shaw_long", .heads = {2, 1, 32}, .lengths = {70, 35}, .size = Size::kMedium, .bias = kShaw, .dropout = 0.1F},
      {.name = "alibi_long", .heads = {2, 2, 16}, .lengths = {129}, .size = Size::kMedium, .causal = true, .bias = kAlibi},
      {.name = "mixed_spans", .heads = {1, 1, 16}, .lengths = {3, 130, 20, 20, 20, 64, 1, 70, 40, 9}, .key_lengths = {70, 5, 40, 17, 33, 64, 1, 200, 9, 40}, .size = Size::kMedium, .dropout = 0.1F, .extra_rows = 136},
      {.name = "grouped_spans", .heads = {4, 2, 8}, .lengths = {7, 140, 30}, .size = Size::kMedium, .causal = true, .dropout = 0.1F},
      {.name = "length_300", .heads = {2, 2, 64}, .lengths = {300, 1, 131}, .size = Size::kLarge, .dropout = 0.1F},
      {.name = "length_1024", .heads = {1, 1, 16}, .lengths = {1024, 5}, .size = Size::kLarge, .causal = true, .dropout = 0.1F},
  });
  for (int i = 0; i < 8; ++i) list.push_back({"random_" + std::to_string(i), Size::kMedium, run_random_attention});
  return list;
}

CaseList cached_attention_cases() {
  using enum Bias;
  return cases_of<CachedSpec>(run_cached_attention, {
      {.name = "source", .heads = {3, 3, 10}, .key_counts = {5, 5, 5, 1, 0, 12}},
      {.name = "source_weights", .heads = {4, 4, 8}, .key_counts = {9, 9, 3, 17}, .weight_heads = 4, .strided = true},
      {.name = "source_grouped", .heads = {4, 2, 32}, .key_counts = {6, 6, 6, 6, 6, 2, 2, 2, 2, 2}, .weight_heads = 1},
      {.name = "beams", .heads = {4, 2, 10}, .key_counts = {5, 5, 5, 0, 0, 0, 12, 12, 12}, .weight_heads = 2, .strided = true, .rows_per_source = 3},
      {.name = "beams_shaw", .heads = {2, 2, 10}, .key_counts = {7, 7, 1, 1}, .bias = kShaw, .rows_per_source = 2},
      {.name = "beams_wider_than_a_block", .heads = {1, 1, 8}, .key_counts = std::vector<std::int32_t>(18, 3), .rows_per_source = 18},
      {.name = "beams_several_tiles", .heads = {2, 2, 64}, .key_counts = {100, 100, 39, 39}, .size = Size::kMedium, .rows_per_source = 2},
      {.name = "beams_stride_512", .heads = {1, 1, kMaxHeadStride}, .key_counts = {9, 9}, .size = Size::kMedium, .rows_per_source = 2},
      {.name = "first_step", .heads = {2, 2, 16}, .key_counts = {1, 1, 1}, .slots = true, .append = true},
      {.name = "slots", .heads = {2, 2, 24}, .key_counts = {4, 0, 19, 8}, .slots = true},
      {.name = "append_multi_query", .heads = {4, 1, 10}, .key_counts = {7, 7, 0, 1, 33}, .slots = true, .append = true, .strided = true},
      {.name = "alibi", .heads = {4, 2, 8}, .key_counts = {7, 2, 14}, .slots = true, .append = true, .bias = kAlibi},
      {.name = "shaw", .heads = {2, 2, 10}, .key_counts = {7, 1, 14}, .slots = true, .append = true, .bias = kShaw},
      {.name = "buckets", .heads = {10, 5, 10}, .key_counts = {7, 1, 0, 40}, .slots = true, .append = true, .bias = kBuckets},
      {.name = "stride_64", .heads = {8, 8, 64}, .key_counts = {31, 32, 33, 65}, .size = Size::kMedium, .slots = true, .append = true},
      {.name = "stride_128", .heads = {2, 2, 128}, .key_counts = {300, 300, 129}, .size = Size::kMedium, .weight_heads = 2},
      {.name = "stride_512", .heads = {1, 1, kMaxHeadStride}, .key_counts = {9, 2}, .size = Size::kMedium, .slots = true, .append = true},
      {.name = "length_1024", .heads = {2, 2, 32}, .key_counts = {1024, 700}, .size = Size::kLarge, .slots = true, .append = true},
  });
}
// clang-format on

}  // namespace onmt::cases
