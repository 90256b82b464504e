// Attention in double precision, one query at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/reference/dense.h"
#include "support/reference/reference_backend.h"

namespace onmt::reference {
namespace {

// One head of one row, and the rows of its keys in order of position.
struct Query {
  int row = 0;
  int head = 0;
  int position = 0;
  std::vector<int> key_rows;
};

struct Gradients {
  Dense q, k, v, table, bucket_table;
};

class Attender {
 public:
  template <typename Args>
  Attender(const Args& args, const Dropout& dropout)
      : heads_(args.heads),
        bias_(args.position_bias),
        dropout_(dropout),
        q_(load(args.q)),
        k_(load(args.k)),
        v_(load(args.v)),
        table_(load_or_zeros(bias_.relative_table, 2 * bias_.max_distance + 1, heads_.stride)),
        bucket_table_(load_or_zeros(bias_.bucket_table, 0, 0)) {}

  Gradients zero_gradients() const {
    return {{q_.rows, q_.cols},
            {k_.rows, k_.cols},
            {v_.rows, v_.cols},
            {table_.rows, table_.cols},
            {bucket_table_.rows, bucket_table_.cols}};
  }

  // The weights before dropout.
  Dense softmax(const Query& query, double* normaliser = nullptr) const {
    Dense scores(1, static_cast<int>(query.key_rows.size()));
    for (int j = 0; j < scores.cols; ++j) {
      for (int d = 0; d < heads_.stride; ++d) {
        scores(0, j) += heads_.scale * q_(query.row, column(query, d)) * item(k_, query, j, d);
      }
      if (bias_.alibi_slopes != nullptr) {
        scores(0, j) -= double{bias_.alibi_slopes[query.head]} * std::abs(query.position - j);
      }
      if (bias_.bucket_table) scores(0, j) += bucket_table_(bucket(query, j), query.head);
    }
    const double total = log_sum_exp(scores, 0, scores.cols);
    for (double& score : scores.values) score = std::exp(score - total);
    if (normaliser != nullptr) *normaliser = total;
    return scores;
  }

  void mix_values(const Query& query, const Dense& weights, Dense& out) const {
    for (int j = 0; j < weights.cols; ++j) {
      const double weight = weights(0, j) * survival(query, j);
      for (int d = 0; d < heads_.stride; ++d) {
        out(query.row, column(query, d)) += weight * item(v_, query, j, d);
      }
    }
  }

  void backward(const Query& query, const Dense& d_out, Gradients& gradients) const {
    const Dense weights = softmax(query);
    Dense d_weights(1, weights.cols);
    double mean = 0;
    for (int j = 0; j < weights.cols; ++j) {
      const double factor = survival(query, j);
      for (int d = 0; d < heads_.stride; ++d) {
        const double d_mixed = d_out(query.row, column(query, d)) * factor;
        d_weights(0, j) += d_mixed * item(v_, query, j, d);
        gradients.v(query.key_rows[j], key_column(query, d)) += d_mixed * weights(0, j);
        gradients.table(table_row(query, j), d) += d_mixed * weights(0, j);
      }
      mean += weights(0, j) * d_weights(0, j);
    }
    for (int j = 0; j < weights.cols; ++j) {
      const double d_score = weights(0, j) * (d_weights(0, j) - mean);
      const double d_product = heads_.scale * d_score;
      if (bias_.bucket_table) gradients.bucket_table(bucket(query, j), query.head) += d_score;
      for (int d = 0; d < heads_.stride; ++d) {
        const double d_key = d_product * q_(query.row, column(query, d));
        gradients.q(query.row, column(query, d)) += d_product * item(k_, query, j, d);
        gradients.k(query.key_rows[j], key_column(query, d)) += d_key;
        gradients.table(table_row(query, j), d) += d_key;
      }
    }
  }

 private:
  int column(const Query& query, int d) const { return query.head * heads_.stride + d; }
  int key_column(const Query& query, int d) const {
    return query.head / (heads_.query_heads / heads_.key_heads) * heads_.stride + d;
  }
  int table_row(const Query& query, int j) const {
    return std::clamp(j - query.position, -bias_.max_distance, bias_.max_distance) +
           bias_.max_distance;
  }
  int bucket(const Query& query, int j) const { return bias_.buckets[table_row(query, j)]; }
  // Key or value j with its relative position term.
  double item(const Dense& items, const Query& query, int j, int d) const {
    return items(query.key_rows[j], key_column(query, d)) + table_(table_row(query, j), d);
  }
  double survival(const Query& query, int j) const {
    return dropout_factor(dropout_, query.row, attention_dropout_group(query.head, j), j % 8);
  }

  HeadShape heads_;
  PositionBias bias_;
  Dropout dropout_;
  Dense q_, k_, v_, table_, bucket_table_;
};

template <typename Visit>
void for_each_query(const AttentionArgs& args, const Visit& visit) {
  for (int row = 0; row < args.queries.rows; ++row) {
    const int sentence = args.queries.sentence[row];
    if (sentence < 0) continue;
    Query query{.row = row, .position = args.queries.positions[row]};
    const int first = args.keys.offsets[sentence];
    const int count = args.keys.offsets[sentence + 1] - first;
    query.key_rows.resize(args.causal ? std::min(count, query.position + 1) : count);
    std::iota(query.key_rows.begin(), query.key_rows.end(), first);
    for (; query.head < args.heads.query_heads; ++query.head) visit(query);
  }
}

int cached_key_row(const CachedAttentionArgs& args, int row, int key) {
  return args.key_slots != nullptr ? args.key_slots[row * args.slots_per_row + key]
                                   : args.first_keys[row] + key;
}

}  // namespace

void ReferenceBackend::attention(const AttentionArgs& args) {
  const Attender attender(args, args.dropout);
  Dense out(args.q.rows, args.q.cols);
  const int heads = args.heads.query_heads;
  if (args.log_sum_exp != nullptr) std::fill_n(args.log_sum_exp, out.rows * heads, 0.0F);
  for_each_query(args, [&](const Query& query) {
    double normaliser = 0;
    attender.mix_values(query, attender.softmax(query, &normaliser), out);
    if (args.log_sum_exp == nullptr) return;
    args.log_sum_exp[query.row * heads + query.head] = static_cast<float>(normaliser);
  });
  store(out, args.out);
}

void ReferenceBackend::attention_backward(const AttentionBackwardArgs& args) {
  const Attender attender(args.forward, args.forward.dropout);
  const Dense d_out = load(args.d_out);
  Gradients gradients = attender.zero_gradients();
  for_each_query(args.forward,
                 [&](const Query& query) { attender.backward(query, d_out, gradients); });
  store(gradients.q, args.d_q);
  store(gradients.k, args.d_k);
  store(gradients.v, args.d_v);
  add_to(gradients.table, args.d_relative_table);
  add_to(gradients.bucket_table, args.d_bucket_table);
}

void ReferenceBackend::cached_attention(const CachedAttentionArgs& args) {
  for (int row = 0; row < args.q.rows && args.new_k; ++row) {
    if (args.key_counts[row] == 0) continue;
    const int slot = cached_key_row(args, row, args.key_counts[row] - 1);
    store(load(args.new_k.row_range(row, 1)), args.k.row_range(slot, 1));
    store(load(args.new_v.row_range(row, 1)), args.v.row_range(slot, 1));
  }
  const Attender attender(args, {});
  Dense out(args.q.rows, args.q.cols);
  Dense mean_weights(args.q.rows, args.weights.cols);
  for (int row = 0; row < args.q.rows; ++row) {
    const int count = args.key_counts[row];
    Query query{.row = row, .position = count - 1};
    for (int j = 0; j < count; ++j) query.key_rows.push_back(cached_key_row(args, row, j));
    for (; count > 0 && query.head < args.heads.query_heads; ++query.head) {
      const Dense weights = attender.softmax(query);
      attender.mix_values(query, weights, out);
      if (!args.weights || query.head >= args.weight_heads) continue;
      for (int j = 0; j < count; ++j) mean_weights(row, j) += weights(0, j) / args.weight_heads;
    }
  }
  store(out, args.out);
  store(mean_weights, args.weights);
}

}  // namespace onmt::reference
