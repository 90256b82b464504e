// An encoder or a decoder: an embedding and its sublayers.
#include "model/stack.h"

#include <cmath>

namespace onmt {

Stack::Stack(Declarer& declarer, const std::string& name, Param embedding,
             const std::vector<SublayerPlan>& plans)
    : post_norm_(declarer.config().post_norm),
      embedding_{embedding},
      embedding_site_(declarer.site(name + ".embeddings")) {
  const ModelConfig& config = declarer.config();
  if (config.position_encoding && config.scale_embeddings) {
    embedding_.scale = std::sqrt(static_cast<float>(config.hidden_size));
  }
  if (!post_norm_) {
    first_norm_ = declarer.norm(plans.front().norm);
  } else if (config.embedding_norm) {
    first_norm_ = declarer.norm(name + ".embeddings.layer_norm");
  }
  for (std::size_t i = 0; i < plans.size(); ++i) {
    const std::string next_norm = i + 1 < plans.size() ? plans[i + 1].norm : name + ".layer_norm";
    stages_.push_back({plans[i].declare(), declarer.norm(post_norm_ ? plans[i].norm : next_norm),
                       declarer.site(plans[i].norm)});
  }
}

Var Stack::apply(const Pass& pass, const StackInputs& inputs) const {
  const auto dropout = [&](std::uint32_t site) {
    return dropout_at(pass, pass.dropout.residual, site, inputs.batch);
  };
  Normed state;
  state.sum = state.out = embed(pass, embedding_, inputs.batch, dropout(embedding_site_));
  if (first_norm_) state = add_norm(pass, *first_norm_, state.out, {}, {});
  for (const Stage& stage : stages_) {
    state = add_norm(pass, stage.norm_after, post_norm_ ? state.out : state.sum,
                     stage.sublayer->apply(pass, state.out, inputs), dropout(stage.site));
  }
  return state.out;
}

}  // namespace onmt
