#include "backend/cpu/simd/dropout.h"
#include "backend/cpu/simd/ops.h"
#include "backend/cpu/simd/position_bias.h"
#include "backend/cpu/simd/softmax.h"

// A task takes whole key heads of whole sentences, so every sum over queries stays within it. The
// scores of a block of queries against all keys are held at once.
ONMT_SIMD_BEGIN
namespace {

constexpr int kQueryBlock = 48;

// Some queries of one head of one sentence.
struct QueryBlock {
  int head;
  Range rows;
  int first_position;
  Range key_rows;  // those that the last query sees
  int key_col;
};

class AttentionTask {
 public:
  AttentionTask(const AttentionArgs& args, Scratch& scratch)
      : args_(args),
        width_(round_up(args.keys.longest, 16)),
        keys_(scratch.matrix(args.heads.stride, width_)),
        weights_(scratch.matrix(kQueryBlock, width_)),
        mask_(args.dropout, width_, scratch),
        relative_(args.position_bias, kQueryBlock, scratch) {}

  // A unit is one key head of one sentence.
  void forward(int unit) {
    transpose(key_part(args_.k, whole_unit(unit)), keys_.row<float>(0), width_);
    for_blocks(unit, [&](const QueryBlock& block) HWY_ATTR {
      const Matrix weights = scores(block);
      // One pass per stage lets the processor overlap the rows' chains of dependent steps.
      float max[kQueryBlock];
      float sum[kQueryBlock];
      for (int i = 0; i < weights.rows; ++i)
        max[i] = row_max(weights.row<float>(i), visible(block, i));
      for (int i = 0; i < weights.rows; ++i) {
        float* row = weights.row<float>(i);
        sum[i] = sum_exponentials(row, visible(block, i), max[i], args_.heads.scale, row);
      }
      for (int i = 0; i < weights.rows; ++i) {
        normalize(block, i, sum[i]);
        if (args_.log_sum_exp != nullptr) {
          log_sum_exp(block, i) = max[i] * args_.heads.scale + std::log(sum[i]);
        }
      }
      const Matrix out = query_part(args_.out, block);
      multiply_small(as_is(weights), key_part(args_.v, block), out, false);
      relative_.add_values(weights, positions(block), out);
    });
  }

  void backward(const AttentionBackwardArgs& args, Range units, const Matrix& d_table,
                Scratch& scratch) {
    const Matrix values = scratch.matrix(args_.heads.stride, width_);
    const Matrix d_scores = scratch.matrix(kQueryBlock, width_);
    for (int unit = units.first; unit < units.end; ++unit) {
      const QueryBlock whole = whole_unit(unit);
      transpose(key_part(args_.k, whole), keys_.row<float>(0), width_);
      transpose(key_part(args_.v, whole), values.row<float>(0), width_);
      bool started = false;
      for_blocks(unit, [&](const QueryBlock& block) HWY_ATTR {
        if (!started) {
          const Range unseen{block.key_rows.size(), whole.key_rows.size()};
          zero_rows(key_part(args.d_k, whole), unseen);
          zero_rows(key_part(args.d_v, whole), unseen);
        }
        const Matrix weights = scores(block);
        const Matrix d_out = query_part(args.d_out, block);
        const Matrix gradient = products(d_out, values, block, d_scores);
        for (int i = 0; i < weights.rows; ++i) softmax_backward(block, i, gradient.row<float>(i));
        const Matrix q = query_part(args_.q, block);
        const Matrix d_q = query_part(args.d_q, block);
        multiply_small(as_is(gradient), key_part(args_.k, block), d_q, false);
        multiply_small(transposed(gradient), q, key_part(args.d_k, block), started);
        multiply_small(transposed(weights), d_out, key_part(args.d_v, block), started);
        relative_.add_values(gradient, positions(block), d_q);
        relative_.add_gradient(gradient, positions(block), q, d_table);
        relative_.add_gradient(weights, positions(block), d_out, d_table);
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
    return {key_head * group(),
            {queries[0], queries[1]},
            0,
            {keys[0], keys[1]},
            key_head * args_.heads.stride};
  }

  template <typename Body>
  HWY_INLINE void for_blocks(int unit, const Body& body) const {
    const QueryBlock whole = whole_unit(unit);
    QueryBlock block = whole;
    for (; block.head < whole.head + group(); ++block.head) {
      for (int first = 0; first < whole.rows.size(); first += kQueryBlock) {
        const int end = std::min(first + kQueryBlock, whole.rows.size());
        block.rows = {whole.rows.first + first, whole.rows.first + end};
        block.first_position = first;
        if (args_.causal)
          block.key_rows.end = std::min(whole.key_rows.end, whole.key_rows.first + end);
        body(block);
      }
    }
  }

  int group() const { return args_.heads.query_heads / args_.heads.key_heads; }
  int visible(const QueryBlock& block, int i) const {
    const int keys = block.key_rows.size();
    return args_.causal ? std::min(keys, block.first_position + i + 1) : keys;
  }
  static RelativePositions::Rows positions(const QueryBlock& block) {
    return {block.first_position, 1, block.key_rows.size()};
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

  // The dot products of the rows of `x` with the block's keys or values, position terms included.
  Matrix products(const Matrix& x, const Matrix& columns, const QueryBlock& block,
                  const Matrix& room) const {
    const Matrix out{room.data, DType::kF32, x.rows, round_up(block.key_rows.size(), kPadMultiple),
                     room.stride};
    multiply_small(as_is(x), columns, out, false);
    relative_.add_scores(x, positions(block), out);
    return out;
  }

  // They are yet to be multiplied by the scale.
  Matrix scores(const QueryBlock& block) const {
    const Matrix out = products(query_part(args_.q, block), keys_, block, weights_);
    if (const float* slopes = args_.position_bias.alibi_slopes) {
      for (int i = 0; i < out.rows; ++i) {
        add_alibi(slopes[block.head], args_.heads.scale, block.first_position + i,
                  block.key_rows.size(), out.row<float>(i));
      }
    }
    return out;
  }

  HWY_INLINE void draw_mask(const QueryBlock& block, int i) {
    mask_.draw(block.rows.first + i, visible(block, i), attention_dropout_group(block.head, 0));
  }

  // Turns row i of the exponentials into weights after dropout.
  HWY_INLINE void normalize(const QueryBlock& block, int i, float sum) {
    float* row = weights_.row<float>(i);
    const int count = visible(block, i);
    const Vec share = splat(1 / sum);
    draw_mask(block, i);
    int key = 0;
    for (; key < count; key += kLanes) store(mask_.apply(load(row + key) * share, key), row + key);
    for (; key < block.key_rows.size(); key += kLanes) store(zeros(), row + key);
  }

  // Turns row i of the scores into weights after dropout, and their gradient into that of q . k.
  HWY_INLINE void softmax_backward(const QueryBlock& block, int i, float* gradient) {
    float* row = weights_.row<float>(i);
    const int count = visible(block, i);
    const Vec scale = splat(args_.heads.scale);
    const Vec shift = splat(log_sum_exp(block, i));
    draw_mask(block, i);
    Vec total = zeros();
    for (int key = 0; key < count; key += kLanes) {
      const Vec weight =
          exponential(hn::MulSub(load_tail(row + key, count - key, -kInfinity), scale, shift));
      const Vec d_weight = mask_.apply(load_tail(gradient + key, count - key, 0), key);
      total = hn::MulAdd(weight, d_weight, total);
      store(weight, row + key);
      store(d_weight, gradient + key);
    }
    total = hn::SumOfLanes(kFloats, total);
    int key = 0;
    for (; key < count; key += kLanes) {
      const Vec weight = load(row + key);
      store(weight * scale * (load(gradient + key) - total), gradient + key);
      store(mask_.apply(weight, key), row + key);
    }
    for (; key < block.key_rows.size(); key += kLanes) {
      store(zeros(), row + key);
      store(zeros(), gradient + key);
    }
  }

  const AttentionArgs& args_;
  int width_;
  Matrix keys_;  // transposed
  Matrix weights_;
  RowMask mask_;
  RelativePositions relative_;
};

Range filler_rows(const SeqLayout& layout) {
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
    AttentionTask attention(args, scratch);
    const Range units = attention_units(args, task, tasks);
    for (int unit = units.first; unit < units.end; ++unit) attention.forward(unit);
  });
  const int heads = args.heads.query_heads;
  zero_rows(args.out, filler_rows(args.queries));
  if (args.log_sum_exp != nullptr) {
    zero_rows({args.log_sum_exp, DType::kF32, args.q.rows, heads, heads},
              filler_rows(args.queries));
  }
}

void run(Context& context, const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  const int tasks = attention_tasks(context, forward);
  const int distances = args.d_relative_table ? 2 * forward.position_bias.max_distance + 1 : 0;
  const Matrix partial = context.shared().matrix(tasks * distances, forward.heads.stride);
  context.run(tasks, [&](int task, Scratch& scratch) HWY_ATTR {
    const Matrix d_table =
        distances > 0 ? partial.row_range(task * distances, distances) : Matrix{};
    zero_rows(d_table, {0, distances});
    AttentionTask(forward, scratch)
        .backward(args, attention_units(forward, task, tasks), d_table, scratch);
  });
  for (int row = 0; row < partial.rows; ++row) {
    add_row(partial.row<float>(row), args.d_relative_table.row<float>(row % distances),
            partial.cols);
  }
  zero_rows(args.d_q, filler_rows(forward.queries));
  zero_rows(args.d_k, filler_rows(forward.keys));
  zero_rows(args.d_v, filler_rows(forward.keys));
}

ONMT_SIMD_END
