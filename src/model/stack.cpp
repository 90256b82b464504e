// An encoder or a decoder: an embedding and its sublayers.
#include "model/stack.h"

namespace onmt {
namespace {

// The bias is added by the operation that follows, whose backward pass also sums its gradient.
Branch project(const Pass& pass, const Linear& layer, const Var& in) {
  return {linear(pass, {layer.weight}, in), layer.bias};
}

HeadShape head_shape(const Declarer& declarer) {
  const ModelSpec::Attention& attention = declarer.spec().attention;
  return {.query_heads = attention.heads,
          .key_heads = attention.key_heads,
          .stride = declarer.query_heads().padded,
          .scale = attention.scale};
}

Linear declare_attention_output(Declarer& declarer, const AttentionNames& names) {
  return declarer.linear({{names.output, declarer.width()}}, declarer.query_heads(),
                         declarer.spec().attention.bias);
}

// `bucket_table` is optional, and shared by the stack's layers.
class SelfAttention : public Sublayer {
 public:
  SelfAttention(Declarer& declarer, const AttentionNames& names, int layer, bool causal,
                Param bucket_table)
      : spec_(declarer.spec()),
        heads_(head_shape(declarer)),
        layer_(layer),
        causal_(causal),
        site_(declarer.site(names.module)),
        input_(declarer.linear({{names.query, declarer.query_heads()},
                                {names.keys, declarer.key_heads()},
                                {names.values, declarer.key_heads()}},
                               declarer.width(), spec_.attention.bias)),
        bucket_table_(bucket_table) {
    if (const auto* shaw = spec_.positions_if<ShawPositions>()) {
      max_distance_ = shaw->max_distance;
      relative_table_ =
          declarer.tensor(names.relative_table + ".weight", ParamRole::kMatrix,
                          Axis::of(2 * max_distance_ + 1), Axis::of(spec_.attention.head_size));
    } else if (const auto* buckets = spec_.positions_if<BucketPositions>()) {
      max_distance_ = buckets->max_distance;
    }
    output_ = declare_attention_output(declarer, names);
  }

  Branch apply(const Pass& pass, const Var& in, const StackInputs& inputs) const override {
    const Var qkv = linear(pass, input_, in);
    if (const auto* rotary = spec_.positions_if<RotaryPositions>()) {
      rotate(pass, qkv,
             {.values = qkv.matrix().col_range(0, query_cols() + key_cols()),
              .head_stride = heads_.stride,
              .rotated_dims = rotary->dims,
              .interleaved = rotary->interleaved,
              .theta = rotary->theta,
              .positions = inputs.batch.layout.positions});
    }
    if (inputs.step != nullptr) {
      return project(pass, output_, attend_to_cache(pass, qkv.matrix(), *inputs.step));
    }
    const Var context =
        attend(pass, {qkv, qkv, query_cols(), relative_table_, bucket_table_},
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
            .max_distance = max_distance_,
            .bucket_table = pass[bucket_table_],
            .buckets = causal_ ? pass.weights.decoder_buckets : pass.weights.encoder_buckets};
  }

  Var attend_to_cache(const Pass& pass, const Matrix& qkv, const DecodeStep& step) const {
    const int slots = step.cache.rows / spec_.decoder_layers;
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

  const ModelSpec& spec_;
  HeadShape heads_;
  int layer_;
  bool causal_;
  std::uint32_t site_;
  Linear input_, output_;
  Param relative_table_, bucket_table_;
  int max_distance_ = 0;
};

// Its keys and values are part `layer` of the memory, which one GEMM makes for all layers.
class CrossAttention : public Sublayer {
 public:
  CrossAttention(Declarer& declarer, const AttentionNames& names, int layer)
      : heads_(head_shape(declarer)),
        layer_(layer),
        site_(declarer.site(names.module)),
        query_(declarer.linear({{names.query, declarer.query_heads()}}, declarer.width(),
                               declarer.spec().attention.bias)),
        output_(declare_attention_output(declarer, names)) {}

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
                             .out = context.matrix(),
                             .rows_per_source = step.rows_per_source};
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
  FeedForward(Declarer& declarer, const FeedForwardNames& names)
      : spec_(declarer.spec().feed_forward), site_(declarer.site(names.module)) {
    const Axis inner = Axis::of(spec_.width);
    std::vector<Projection> inputs = {{names.input, inner}};
    if (spec_.gated) inputs.push_back({names.gated_input, inner});
    input_ = declarer.linear(inputs, declarer.width(), spec_.bias);
    output_ = declarer.linear({{names.output, declarer.width()}}, inner, spec_.bias);
  }

  Branch apply(const Pass& pass, const Var& in, const StackInputs& inputs) const override {
    if (spec_.activation == Activation::kRelu && !spec_.gated && pass.dropout.activation == 0) {
      return project(pass, output_, linear_relu(pass, input_, in));
    }
    const Var inner = activate(pass, spec_.activation, spec_.gated, project(pass, input_, in),
                               dropout_at(pass, pass.dropout.activation, site_, inputs.batch));
    return project(pass, output_, inner);
  }

 private:
  ModelSpec::FeedForward spec_;
  std::uint32_t site_;
  Linear input_, output_;
};

}  // namespace

Stack::Stack(Declarer& declarer, const StackNames& names, const Embedding& embedding)
    : post_norm_(declarer.spec().norms.after_sum),
      embedding_(embedding),
      embedding_site_(declarer.site(names.name + ".embeddings")),
      final_scale_(names.decoder ? declarer.spec().output.scale : 1) {
  const ModelSpec& spec = declarer.spec();
  if (spec.norms.of_embeddings) embedding_norm_ = declarer.norm(names.embedding_norm);
  if (!post_norm_) first_norm_ = declarer.norm(names.layer(0).self_attention.norm);
  Param bucket_table;
  if (const auto* positions = spec.positions_if<BucketPositions>()) {
    bucket_table = declarer.tensor(names.bucket_table + ".weight", ParamRole::kMatrix,
                                   Axis::of(positions->buckets), Axis::of(spec.attention.heads));
  }
  const auto add = [&](std::unique_ptr<Sublayer> sublayer, const std::string& own_norm,
                       const std::string& next_norm) {
    stages_.push_back({std::move(sublayer), declarer.norm(post_norm_ ? own_norm : next_norm),
                       declarer.site(own_norm)});
  };
  const int layers = spec.layers(names.decoder);
  for (int layer = 0; layer < layers; ++layer) {
    const auto [self, cross, feed_forward] = names.layer(layer);
    add(std::make_unique<SelfAttention>(declarer, self, layer, names.decoder, bucket_table),
        self.norm, names.decoder ? cross.norm : feed_forward.norm);
    if (names.decoder) {
      add(std::make_unique<CrossAttention>(declarer, cross, layer), cross.norm, feed_forward.norm);
    }
    add(std::make_unique<FeedForward>(declarer, feed_forward), feed_forward.norm,
        layer + 1 < layers ? names.layer(layer + 1).self_attention.norm : names.final_norm);
  }
  if (spec.final_dropout) final_site_ = declarer.site(names.final_norm);
}

Var Stack::apply(const Pass& pass, const StackInputs& inputs) const {
  const auto dropout = [&](std::uint32_t site) {
    return dropout_at(pass, pass.dropout.residual, site, inputs.batch);
  };
  Normed state;
  if (embedding_norm_) {
    state = add_norm(pass, *embedding_norm_, embed(pass, embedding_, inputs.batch, {}), {}, {});
    state.sum = state.out = scale_and_drop(pass, state.out, 1, dropout(embedding_site_));
  } else {
    state.sum = state.out = embed(pass, embedding_, inputs.batch, dropout(embedding_site_));
  }
  if (first_norm_) state = add_norm(pass, *first_norm_, state.out, {}, {});
  for (const Stage& stage : stages_) {
    state = add_norm(pass, stage.norm_after, post_norm_ ? state.out : state.sum,
                     stage.sublayer->apply(pass, state.out, inputs), dropout(stage.site));
  }
  return scale_and_drop(pass, state.out, final_scale_,
                        final_site_ ? dropout(*final_site_) : Dropout{});
}

}  // namespace onmt
