// Self-attention, cross-attention and feed-forward sublayers.
#include "model/sublayers.h"

#include <algorithm>
#include <cmath>

namespace onmt {
namespace {

// Leaves the bias to the next pass over the rows, which then also yields its gradient.
Branch project(const Pass& pass, const Linear& layer, const Var& in) {
  return {linear(pass, {layer.weight}, in), layer.bias};
}

HeadShape head_shape(const Declarer& declarer) {
  const ModelConfig& config = declarer.config();
  return {.query_heads = config.heads,
          .key_heads = config.key_heads(),
          .stride = declarer.query_heads().padded,
          .scale = 1 / std::sqrt(static_cast<float>(config.head_size()))};
}

Linear declare_attention_output(Declarer& declarer, const std::string& module) {
  return declarer.linear({{module + ".final_linear", declarer.width()}}, declarer.query_heads(),
                         declarer.config().add_qkvbias);
}

class SelfAttention : public Sublayer {
 public:
  SelfAttention(Declarer& declarer, const std::string& module, int layer, bool causal)
      : config_(declarer.config()),
        heads_(head_shape(declarer)),
        layer_(layer),
        causal_(causal),
        site_(declarer.site(module)),
        input_(declarer.linear({{module + ".linear_query", declarer.query_heads()},
                                {module + ".linear_keys", declarer.key_heads()},
                                {module + ".linear_values", declarer.key_heads()}},
                               declarer.width(), config_.add_qkvbias)) {
    if (config_.max_relative_positions > 0) {
      relative_table_ = declarer.tensor(
          module + ".relative_positions_embeddings.weight", ParamRole::kMatrix,
          Axis::of(2 * config_.max_relative_positions + 1), Axis::of(config_.head_size()));
    }
    output_ = declare_attention_output(declarer, module);
  }

  Branch apply(const Pass& pass, const Var& in, const StackInputs& inputs) const override {
    const Var qkv = linear(pass, input_, in);
    if (config_.max_relative_positions == kRotaryPositions) {
      rotate(pass, qkv,
             {.values = qkv.matrix().col_range(0, query_cols() + key_cols()),
              .head_stride = heads_.stride,
              .rotated_dims = config_.rotated_dims(),
              .interleaved = config_.rotary_interleave,
              .theta = static_cast<float>(config_.rotary_theta),
              .positions = inputs.batch.layout.positions});
    }
    if (inputs.step != nullptr) {
      return project(pass, output_, attend_to_cache(pass, qkv.matrix(), *inputs.step));
    }
    const Var context =
        attend(pass, {qkv, qkv, query_cols(), relative_table_},
               {.queries = inputs.batch.layout,
                .keys = inputs.batch.layout,
                .heads = heads_,
                .causal = causal_,
                .position_bias = position_bias(pass),
                .dropout = dropout_at(pass, pass.dropout.attention, site_, inputs.batch)});
    return project(pass, output_, context);
  }

 private:
  int query_cols() const { return heads_.query_heads * heads_.stride; }
  int key_cols() const { return heads_.key_heads * heads_.stride; }

  PositionBias position_bias(const Pass& pass) const {
    return {.alibi_slopes = pass.weights.alibi_slopes,
            .relative_table = pass[relative_table_],
            .max_distance = std::max(config_.max_relative_positions, 0)};
  }

  Var attend_to_cache(const Pass& pass, const Matrix& qkv, const DecodeStep& step) const {
    const int slots = step.cache.rows / config_.dec_layers;
    const Matrix cache = step.cache.row_range(layer_ * slots, slots);
    Var context = pass.variable(pass.tensor(qkv.rows, query_cols()));
    pass.backend.cached_attention({.q = qkv.col_range(0, query_cols()),
                                   .k = cache.col_range(0, key_cols()),
                                   .v = cache.col_range(key_cols(), key_cols()),
                                   .heads = heads_,
                                   .position_bias = position_bias(pass),
                                   .key_counts = step.key_counts,
                                   .key_slots = step.key_slots,
                                   .slots_per_row = step.slots_per_row,
                                   .new_k = qkv.col_range(query_cols(), key_cols()),
                                   .new_v = qkv.col_range(query_cols() + key_cols(), key_cols()),
                                   .out = context.matrix()});
    return context;
  }

  const ModelConfig& config_;
  HeadShape heads_;
  int layer_;
  bool causal_;
  std::uint32_t site_;
  Linear input_, output_;
  Param relative_table_;
};

class CrossAttention : public Sublayer {
 public:
  CrossAttention(Declarer& declarer, const std::string& module, int layer)
      : heads_(head_shape(declarer)),
        layer_(layer),
        site_(declarer.site(module)),
        query_(declarer.linear({{module + ".linear_query", declarer.query_heads()}},
                               declarer.width(), declarer.config().add_qkvbias)),
        output_(declare_attention_output(declarer, module)) {}

  Branch apply(const Pass& pass, const Var& in, const StackInputs& inputs) const override {
    const Var queries = linear(pass, query_, in);
    if (inputs.step != nullptr) {
      return project(pass, output_, attend_to_memory(pass, queries.matrix(), *inputs.step));
    }
    const Var context =
        attend(pass, {queries, inputs.memory, key_column()},
               {.queries = inputs.batch.layout,
                .keys = inputs.source,
                .heads = heads_,
                .dropout = dropout_at(pass, pass.dropout.attention, site_, inputs.batch)});
    return project(pass, output_, context);
  }

 private:
  int key_cols() const { return heads_.key_heads * heads_.stride; }
  int key_column() const { return 2 * layer_ * key_cols(); }

  Var attend_to_memory(const Pass& pass, const Matrix& queries, const DecodeStep& step) const {
    Var context = pass.variable(pass.tensor(queries.rows, queries.cols));
    CachedAttentionArgs args{.q = queries,
                             .k = step.memory.col_range(key_column(), key_cols()),
                             .v = step.memory.col_range(key_column() + key_cols(), key_cols()),
                             .heads = heads_,
                             .key_counts = step.source_counts,
                             .first_keys = step.source_first,
                             .out = context.matrix()};
    // The operation reports one set of weights, so it runs once for each probe of this layer.
    for (const AttentionProbe& probe : step.probes) {
      if (!probe.weights || probe.layer != layer_) continue;
      args.weights = probe.weights;
      args.weight_heads = probe.heads;
      pass.backend.cached_attention(args);
    }
    if (!args.weights) pass.backend.cached_attention(args);
    return context;
  }

  HeadShape heads_;
  int layer_;
  std::uint32_t site_;
  Linear query_, output_;
};

class FeedForward : public Sublayer {
 public:
  FeedForward(Declarer& declarer, const std::string& module)
      : config_(declarer.config()), site_(declarer.site(module)) {
    const Axis inner = Axis::of(config_.transformer_ff);
    std::vector<Projection> inputs = {{module + ".w_1", inner}};
    if (config_.gated()) inputs.push_back({module + ".w_3", inner});
    input_ = declarer.linear(inputs, declarer.width(), config_.add_ffnbias);
    output_ = declarer.linear({{module + ".w_2", declarer.width()}}, inner, config_.add_ffnbias);
  }

  Branch apply(const Pass& pass, const Var& in, const StackInputs& inputs) const override {
    if (config_.pos_ffn_activation_fn == FeedForwardKind::kRelu && pass.dropout.activation == 0) {
      return project(pass, output_, linear_relu(pass, input_, in));
    }
    const Var inner =
        activate(pass, config_.activation(), config_.gated(), project(pass, input_, in),
                 dropout_at(pass, pass.dropout.activation, site_, inputs.batch));
    return project(pass, output_, inner);
  }

 private:
  const ModelConfig& config_;
  std::uint32_t site_;
  Linear input_, output_;
};

}  // namespace

std::unique_ptr<Sublayer> make_self_attention(Declarer& declarer, const std::string& module,
                                              int layer, bool causal) {
  return std::make_unique<SelfAttention>(declarer, module, layer, causal);
}

std::unique_ptr<Sublayer> make_cross_attention(Declarer& declarer, const std::string& module,
                                               int layer) {
  return std::make_unique<CrossAttention>(declarer, module, layer);
}

std::unique_ptr<Sublayer> make_feed_forward(Declarer& declarer, const std::string& module) {
  return std::make_unique<FeedForward>(declarer, module);
}

}  // namespace onmt
