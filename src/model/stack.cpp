// An encoder or a decoder: an embedding and its sublayers.
#include "model/stack.h"

namespace onmt {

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
    add(make_self_attention(declarer, self, layer, names.decoder, bucket_table), self.norm,
        names.decoder ? cross.norm : feed_forward.norm);
    if (names.decoder) {
      add(make_cross_attention(declarer, cross, layer), cross.norm, feed_forward.norm);
    }
    add(make_feed_forward(declarer, feed_forward), feed_forward.norm,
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
