// Attention over packed sentences, forward and backward.
#include "backend/cpu/simd/attention/position_bias.h"
#include "backend/cpu/simd/dropout.h"
#include "backend/cpu/simd/ops.h"

// A task takes whole key heads of whole sentences, so every sum over queries stays within it. The
// scores of a block of queries against all keys are held at once, with a row for each key and a
// lane for each query: softmax then never sums across lanes, which would dominate short sentences.
ONMT_SIMD_BEGIN
namespace {

constexpr int kQueryBlock = 32;

// Some queries of one head of one sentence.
struct QueryBlock {
  int head;
  Range rows;
  int first_position;
  Range key_rows;  // those that the last query sees
  int key_col;
};

// A head is a short piece of each of many rows, which the processor does not fetch ahead by itself.
HWY_INLINE void prefetch(const Matrix& part) {
  for (int row = 0; row < part.rows; ++row) {
    for (int col = 0; col < part.cols; col += kLineFloats) {
      __builtin_prefetch(part.row<float>(row) + col, 0, 2);
    }
  }
}

// Distances descend from the largest, so that neighbouring queries read neighbouring columns.
DistanceColumns distance_columns(const AttentionArgs& args) {
  return {args.keys.longest - 1, -1,
          round_up(args.keys.longest + args.queries.longest + kLanes, kLineFloats)};
}

// Calls body(at, 2^exponent(at)) for the offset of each row of scores, from `first` to `end`.
template <typename Exponent, typename Body>
HWY_INLINE void for_powers(int first, int end, const Exponent& exponent, const Body& body) {
  const auto take = [&]<int kCount>(Vec(&powers)[kCount]) HWY_ATTR {
    for (; first + (kCount - 1) * kQueryBlock < end; first += kCount * kQueryBlock) {
      ONMT_UNROLL for (int i = 0; i < kCount; ++i) powers[i] = exponent(first + i * kQueryBlock);
      powers_of_two(powers);
      ONMT_UNROLL for (int i = 0; i < kCount; ++i) body(first + i * kQueryBlock, powers[i]);
    }
  };
  Vec several[4];
  Vec one[1];
  take(several);
  take(one);
}

class AttentionTask {
 public:
  AttentionTask(const AttentionArgs& args, Scratch& scratch)
      : args_(args),
        group_(args.heads.query_heads / args.heads.key_heads),
        columns_(scratch.matrix(args.heads.stride, kQueryBlock)),
        weights_(scratch.matrix(args.keys.longest, kQueryBlock)),
        mask_(args.dropout, args.keys.longest, scratch),
        relative_(args.position_bias, kQueryBlock, scratch),
        bucket_terms_(distance_columns(args).expand(args.position_bias, args.heads, scratch)) {
    if (!mask_.active()) return;
    kept_by_query_ = scratch.matrix(kQueryBlock, round_up(args.keys.longest, kLineFloats));
    kept_ = scratch.matrix(kept_by_query_.cols, kQueryBlock);
  }

  // A unit is one key head of one sentence.
  void forward(Range units) {
    for (int unit = units.first; unit < units.end; ++unit) {
      const QueryBlock next = whole_unit(std::min(unit + 1, units.end - 1));
      prefetch(query_part(args_.q, next));
      prefetch(key_part(args_.k, next));
      for_blocks(whole_unit(unit), [&](const QueryBlock& block) HWY_ATTR {
        const Matrix weights = scores(block);
        if (block.first_position == 0) prefetch(key_part(args_.v, next));
        prefetch(query_part(args_.out, block));
        draw_mask(block);
        for (int first = 0; first < block.rows.size(); first += kLanes) softmax(block, first);
        const Matrix out = query_part(args_.out, block);
        multiply_small(transposed(weights), key_part(args_.v, block), out, false);
        relative_.add_values(by_query(weights, block), out);
      });
    }
  }

  void backward(const AttentionBackwardArgs& args, Range units, const Matrix& d_table,
                const Matrix& d_bucket_terms, Scratch& scratch) {
    const Matrix d_scores = scratch.matrix(args_.keys.longest, kQueryBlock);
    float shifts[kQueryBlock] = {};
    for (int unit = units.first; unit < units.end; ++unit) {
      const QueryBlock whole = whole_unit(unit);
      const QueryBlock next = whole_unit(std::min(unit + 1, units.end - 1));
      bool started = false;
      for_blocks(whole, [&](const QueryBlock& block) HWY_ATTR {
        if (!started) {
          const Range unseen{block.key_rows.size(), whole.key_rows.size()};
          zero_rows(key_part(args.d_k, whole), unseen);
          zero_rows(key_part(args.d_v, whole), unseen);
          prefetch(query_part(args_.q, next));
        }
        for (int i = 0; i < block.rows.size(); ++i) shifts[i] = log_sum_exp(block, i);
        const Matrix weights = scores(block);
        if (!started) prefetch(key_part(args_.k, next));
        const Matrix d_out = query_part(args.d_out, block);
        const Matrix gradient = products(d_out, args_.v, block, d_scores);
        if (!started) prefetch(key_part(args_.v, next));
        draw_mask(block);
        prefetch(query_part(args.d_q, block));
        for (int first = 0; first < block.rows.size(); first += kLanes) {
          softmax_backward(block, first, load(shifts + first), gradient);
        }
        const Matrix q = query_part(args_.q, block);
        const Matrix d_q = query_part(args.d_q, block);
        if (!started) prefetch(key_part(args.d_k, block));
        multiply_small(transposed(gradient), key_part(args_.k, block), d_q, false);
        if (!started) prefetch(key_part(args.d_v, block));
        multiply_small(as_is(gradient), q, key_part(args.d_k, block), started);
        if (!started) prefetch(query_part(args.d_out, next));
        multiply_small(as_is(weights), d_out, key_part(args.d_v, block), started);
        relative_.add_values(by_query(gradient, block), d_q);
        relative_.add_gradient(by_query(gradient, block), q, d_table);
        relative_.add_gradient(by_query(weights, block), d_out, d_table);
        if (d_bucket_terms) add_bucket_gradient(block, gradient, d_bucket_terms);
        started = true;
      });
    }
  }

 private:
  QueryBlock whole_unit(int unit) const {
    const int sentence = unit / args_.heads.key_heads;
    const int key_head = unit % args_.heads.key_heads;
    const std::int32_t* queries = args_.queries.offsets + sentence;
    const std::int32_t* keys = args_.keys.offsets + sentence;
    return {key_head * group_,
            {queries[0], queries[1]},
            0,
            {keys[0], keys[1]},
            key_head * args_.heads.stride};
  }

  template <typename Body>
  HWY_INLINE void for_blocks(const QueryBlock& whole, const Body& body) const {
    QueryBlock block{whole.head, {}, 0, {whole.key_rows.first, whole.key_rows.end}, whole.key_col};
    for (; block.head < whole.head + group_; ++block.head) {
      for (int first = 0; first < whole.rows.size(); first += kQueryBlock) {
        const int end = std::min(first + kQueryBlock, whole.rows.size());
        block.rows = {whole.rows.first + first, whole.rows.first + end};
        block.first_position = first;
        if (args_.causal) {
          block.key_rows.end = std::min(whole.key_rows.end, whole.key_rows.first + end);
        }
        body(block);
      }
    }
  }

  static ScoreView by_query(const Matrix& scores, const QueryBlock& block) {
    return {.data = scores.row<float>(0),
            .row_step = 1,
            .key_step = kQueryBlock,
            .rows = block.rows.size(),
            .keys = block.key_rows.size(),
            .first_position = block.first_position,
            .position_step = 1};
  }
  Matrix query_part(const Matrix& matrix, const QueryBlock& block) const {
    return {matrix.row<float>(block.rows.first) + std::ptrdiff_t{block.head} * args_.heads.stride,
            DType::kF32, block.rows.size(), args_.heads.stride, matrix.stride};
  }
  Matrix key_part(const Matrix& matrix, const QueryBlock& block) const {
    return {matrix.row<float>(block.key_rows.first) + block.key_col, DType::kF32,
            block.key_rows.size(), args_.heads.stride, matrix.stride};
  }
  float& log_sum_exp(const QueryBlock& block, int i) const {
    const std::ptrdiff_t row = block.rows.first + i;
    return args_.log_sum_exp[row * args_.heads.query_heads + block.head];
  }

  // The dot products of the block's keys or values with the rows of `x`, position terms included.
  // Lanes beyond the last row repeat it, and nothing reads what becomes of them.
  HWY_INLINE Matrix products(const Matrix& x, const Matrix& keys, const QueryBlock& block,
                             const Matrix& room) const {
    const Matrix out{room.data, DType::kF32, block.key_rows.size(), round_up(x.rows, kLanes),
                     kQueryBlock};
    transpose(x, columns_.row<float>(0), kQueryBlock);
    multiply_small(as_is(key_part(keys, block)), columns_, out, false);
    relative_.add_scores(x, by_query(out, block));
    return out;
  }

  // Where the block's first query finds its term for `key`.
  float* bucket_terms_at(const Matrix& terms, const QueryBlock& block, int key) const {
    return terms.row<float>(block.head) + args_.keys.longest - 1 - key + block.first_position;
  }
  void add_bucket_gradient(const QueryBlock& block, const Matrix& d_scores,
                           const Matrix& d_terms) const {
    for (int key = 0; key < d_scores.rows; ++key) {
      for (int first = 0; first < d_scores.cols; first += kLanes) {
        add_into(
            keep_first(load(d_scores.row<float>(key) + first), block.rows.size() - first, zeros()),
            bucket_terms_at(d_terms, block, key) + first);
      }
    }
  }

  // The scores before they are multiplied by the scale. Masked keys get minus infinity.
  Matrix scores(const QueryBlock& block) const {
    const Matrix out = products(query_part(args_.q, block), args_.k, block, weights_);
    if (const float* slopes = args_.position_bias.alibi_slopes) {
      for (int key = 0; key < out.rows; ++key) {
        add_alibi(slopes[block.head], args_.heads.scale, key - block.first_position, out.cols,
                  out.row<float>(key));
      }
    }
    for (int key = 0; bucket_terms_ && key < out.rows; ++key) {
      add_row(bucket_terms_at(bucket_terms_, block, key), out.row<float>(key), out.cols);
    }
    for (int first = 0; args_.causal && first < out.cols; first += kLanes) {
      const int position = block.first_position + first;
      IntVec distance = hn::Iota(kInts, 0);
      for (int key = position + 1; key < out.rows; ++key) {
        distance -= hn::Set(kInts, 1);
        float* row = out.row<float>(key) + first;
        const auto unseen = hn::RebindMask(kFloats, distance < hn::Zero(kInts));
        store(hn::IfThenElse(unseen, splat(-kInfinity), load(row)), row);
      }
    }
    return out;
  }

  // Leaves in `kept_` what dropout multiplies each weight by.
  HWY_INLINE void draw_mask(const QueryBlock& block) {
    if (!mask_.active()) return;
    const int keys = block.key_rows.size();
    for (int i = 0; i < block.rows.size(); ++i) {
      const KeptValues kept =
          mask_.draw(block.rows.first + i, keys, attention_dropout_group(block.head, 0));
      for (int key = 0; key < keys; key += kLanes) {
        store(kept.apply(splat(1), key), kept_by_query_.row<float>(i) + key);
      }
    }
    transpose(kept_by_query_.row_range(0, block.rows.size()).col_range(0, round_up(keys, 4)),
              kept_.row<float>(0), kQueryBlock);
  }

  // Turns the scores of the queries from `first` on into weights after dropout.
  HWY_INLINE void softmax(const QueryBlock& block, int first) const {
    float* const scores = weights_.row<float>(0);
    const float* const kept = optional_row(kept_);
    const int end = block.key_rows.size() * kQueryBlock;
    const Vec scale = splat(args_.heads.scale);
    Vec max = splat(-kInfinity);
    for (int at = first; at < end; at += kQueryBlock) max = hn::Max(max, load(scores + at));
    Vec sum = zeros();
    const Vec factor = scale * splat(kLog2E);
    for_powers(
        first, end, [&](int at) HWY_ATTR { return (load(scores + at) - max) * factor; },
        [&](int at, Vec term) HWY_ATTR {
          sum += term;
          store(kept != nullptr ? term * load(kept + at) : term, scores + at);
        });
    const Vec share = splat(1) / sum;
    for (int at = first; at < end; at += kQueryBlock) store(load(scores + at) * share, scores + at);
    if (args_.log_sum_exp == nullptr) return;
    float logs[kLanes];
    store(hn::MulAdd(max, scale, hn::Log(kFloats, sum)), logs);
    for (int i = 0; i < std::min(kLanes, block.rows.size() - first); ++i) {
      log_sum_exp(block, first + i) = logs[i];
    }
  }

  // Recomputes the weights from the saved `shift`, and turns their gradient into that of q . k.
  HWY_INLINE void softmax_backward(const QueryBlock& block, int first, Vec shift,
                                   const Matrix& d_scores) const {
    float* const scores = weights_.row<float>(0);
    float* const gradient = d_scores.row<float>(0);
    const float* const kept = optional_row(kept_);
    const int end = block.key_rows.size() * kQueryBlock;
    const Vec scale = splat(args_.heads.scale);
    const auto dropped = [kept](Vec values, int at) HWY_ATTR {
      return kept != nullptr ? values * load(kept + at) : values;
    };
    Vec total = zeros();
    for_powers(
        first, end,
        [&](int at)
            HWY_ATTR { return hn::MulSub(load(scores + at), scale, shift) * splat(kLog2E); },
        [&](int at, Vec weight) HWY_ATTR {
          total += weight * dropped(load(gradient + at), at);
          store(weight, scores + at);
        });
    for (int at = first; at < end; at += kQueryBlock) {
      const Vec weight = load(scores + at);
      store(weight * scale * (dropped(load(gradient + at), at) - total), gradient + at);
      if (kept != nullptr) store(dropped(weight, at), scores + at);
    }
  }

  const AttentionArgs& args_;
  int group_;
  Matrix columns_;  // the block's queries or output gradients, transposed
  Matrix weights_;
  Matrix kept_by_query_, kept_;
  RowMask mask_;
  RelativePositions relative_;
  Matrix bucket_terms_;
};

Range padding_rows(const SeqLayout& layout) {
  return {layout.offsets[layout.sentences], layout.rows};
}

int attention_tasks(const Context& context, const AttentionArgs& args) {
  const std::size_t cost =
      static_cast<std::size_t>(args.queries.longest) * args.keys.longest * args.heads.stride / 4;
  return context.task_count(args.queries.sentences * args.heads.key_heads, cost);
}

Range attention_units(const AttentionArgs& args, int task, int tasks) {
  return Range{0, args.queries.sentences * args.heads.key_heads}.part(task, tasks);
}

}  // namespace

void run(Context& context, const AttentionArgs& args) {
  const int tasks = attention_tasks(context, args);
  context.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
    AttentionTask(args, scratch).forward(attention_units(args, task, tasks));
  });
  const int heads = args.heads.query_heads;
  zero_rows(args.out, padding_rows(args.queries));
  if (args.log_sum_exp != nullptr) {
    zero_rows({args.log_sum_exp, DType::kF32, args.q.rows, heads, heads},
              padding_rows(args.queries));
  }
}

void run(Context& context, const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  const int tasks = attention_tasks(context, forward);
  const int distances = args.d_relative_table ? 2 * forward.position_bias.max_distance + 1 : 0;
  const DistanceColumns columns = distance_columns(forward);
  const int heads = args.d_bucket_table ? forward.heads.query_heads : 0;
  // Each task sums its share of a position table's gradient apart. A model has one table at most.
  const int part_rows = distances + heads;
  const Matrix partial =
      context.shared().matrix(tasks * part_rows, heads > 0 ? columns.count : forward.heads.stride);
  context.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
    const Matrix part = partial.row_range(task * part_rows, part_rows);
    zero_rows(part, {0, part_rows});
    AttentionTask(forward, scratch)
        .backward(args, attention_units(forward, task, tasks), distances > 0 ? part : Matrix{},
                  heads > 0 ? part : Matrix{}, scratch);
  });
  for (int task = 0; task < tasks; ++task) {
    const Matrix part = partial.row_range(task * part_rows, part_rows);
    if (distances > 0) add_rows(part, args.d_relative_table, {0, distances});
    if (heads > 0) columns.fold(forward.position_bias, forward.heads, part, args.d_bucket_table);
  }
  zero_rows(args.d_q, padding_rows(forward.queries));
  zero_rows(args.d_k, padding_rows(forward.keys));
  zero_rows(args.d_v, padding_rows(forward.keys));
}

ONMT_SIMD_END
