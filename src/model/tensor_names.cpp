// The names of a model's tensors, which are OpenNMT-py's wherever it has the tensor.
#include "onmt/model/tensor_names.h"

namespace onmt {
namespace {

AttentionNames attention_names(const std::string& module, const std::string& norm) {
  return {.module = module,
          .norm = norm,
          .query = module + ".linear_query",
          .keys = module + ".linear_keys",
          .values = module + ".linear_values",
          .output = module + ".final_linear",
          .relative_table = module + ".relative_positions_embeddings"};
}

}  // namespace

StackNames::StackNames(bool is_decoder)
    : decoder(is_decoder),
      name(decoder ? "decoder" : "encoder"),
      positions(name + ".embeddings.positions"),
      embedding_norm(name + ".embeddings.layer_norm"),
      bucket_table(name + ".relative_attention_bias"),
      final_norm(name + ".layer_norm") {}

LayerNames StackNames::layer(int index) const {
  const std::string layer =
      name + (decoder ? ".transformer_layers." : ".transformer.") + std::to_string(index);
  const std::string feed_forward = layer + ".feed_forward";
  return {.self_attention = attention_names(layer + ".self_attn",
                                            layer + (decoder ? ".layer_norm_1" : ".layer_norm")),
          .cross_attention = attention_names(layer + ".context_attn", layer + ".layer_norm_2"),
          .feed_forward = {.module = feed_forward,
                           .norm = feed_forward + ".layer_norm",
                           .input = feed_forward + ".w_1",
                           .output = feed_forward + ".w_2",
                           .gated_input = feed_forward + ".w_3"}};
}

}  // namespace onmt
