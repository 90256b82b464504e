// What a model computes, in the form that layers and exporters read.
#include "onmt/model/spec.h"

#include <cmath>

namespace onmt {
namespace {

Positions positions_of(const ModelConfig& config) {
  if (config.position_buckets > 0) {
    return BucketPositions{config.position_buckets, config.bucket_max_distance};
  }
  if (config.position_encoding && config.position_encoding_type == PositionTable::kLearned) {
    return LearnedPositions{config.learned_positions, config.train_positions};
  }
  if (config.position_encoding) {
    return SinusoidPositions{config.position_encoding_type, config.first_position};
  }
  if (config.max_relative_positions == kRotaryPositions) {
    return RotaryPositions{config.rotated_dims(), config.rotary_interleave,
                           static_cast<float>(config.rotary_theta)};
  }
  if (config.max_relative_positions == kAlibiPositions) return AlibiPositions{};
  if (config.max_relative_positions > 0) return ShawPositions{config.max_relative_positions};
  return std::monostate{};
}

}  // namespace

ModelSpec ModelSpec::of(const ModelConfig& config) {
  config.validate();
  const float root_of_width = std::sqrt(static_cast<float>(config.hidden_size));
  const float root_of_head = std::sqrt(static_cast<float>(config.head_size()));
  const bool scaled = config.position_encoding && config.scale_embeddings;
  return {.width = config.hidden_size,
          .encoder_layers = config.enc_layers,
          .decoder_layers = config.dec_layers,
          .attention = {.heads = config.heads,
                        .key_heads = config.key_heads(),
                        .head_size = config.head_size(),
                        .scale = config.scale_attention ? 1 / root_of_head : 1,
                        .bias = config.add_qkvbias},
          .feed_forward = {.width = config.transformer_ff,
                           .activation = config.activation(),
                           .gated = config.gated(),
                           .bias = config.add_ffnbias},
          .norms = {.kind = config.layer_norm,
                    .epsilon = static_cast<float>(config.norm_eps),
                    .after_sum = config.post_norm,
                    .of_embeddings = config.embedding_norm},
          .embeddings = {.source_tokens = config.src_vocab_size,
                         .target_tokens = config.tgt_vocab_size,
                         .scale = scaled ? root_of_width : 1,
                         .shared = config.share_embeddings},
          .positions = positions_of(config),
          .output = {.tied = config.share_decoder_embeddings,
                     .scale = config.scale_output ? 1 / root_of_width : 1,
                     .trained_bias = config.train_output_bias},
          .final_dropout = config.final_dropout};
}

}  // namespace onmt
