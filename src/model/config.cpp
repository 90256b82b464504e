// The shape of a Transformer, as options and checkpoints give it.
#include "onmt/model/config.h"

#include <fmt/core.h>

#include "onmt/backend/attention_ops.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

// Far beyond any real model, and small enough that no product of two sizes overflows.
constexpr int kMaxLayers = 256;
constexpr int kMaxWidth = 1 << 15;
constexpr int kMaxFeedForward = 1 << 18;
constexpr int kMaxVocabulary = 1 << 22;

void declare_stored(ModelConfig& config, OptionTable& table) {
  config.declare(table);
  config.declare_imported(table);
  table.add("src_vocab_size", &config.src_vocab_size, "").range(0, kMaxVocabulary);
  table.add("tgt_vocab_size", &config.tgt_vocab_size, "").range(0, kMaxVocabulary);
}

// The fields that the first release did not know. It can read a model that uses none of them.
void declare_family_fields(ModelConfig& config, OptionTable& table) {
  table.add("family", &config.family, "");
  table.add("head_dim", &config.head_dim, "").range(0, kMaxHeadStride);
  table.add("scale_attention", &config.scale_attention, "");
  table.add("tanh_gelu", &config.tanh_gelu, "");
  table.add("first_position", &config.first_position, "").range(0, kMaxPositions);
  table.add("train_positions", &config.train_positions, "");
  table.add("position_buckets", &config.position_buckets, "").range(0, kMaxPositions);
  table.add("bucket_max_distance", &config.bucket_max_distance, "").range(0, kMaxPositions);
  table.add("final_dropout", &config.final_dropout, "");
  table.add("scale_output", &config.scale_output, "");
  table.add("train_output_bias", &config.train_output_bias, "");
  table.add("overflows_fp16", &config.overflows_fp16, "");
}

void validate_heads(const ModelConfig& config) {
  if (config.heads * config.head_dim > kMaxFeedForward) {
    throw UserError(
        fmt::format("{} heads of {} dimensions are too many", config.heads, config.head_dim));
  }
  if (config.head_dim == 0 && config.hidden_size % config.heads != 0) {
    throw UserError(fmt::format("-hidden_size {} must be a multiple of -heads {}",
                                config.hidden_size, config.heads));
  }
  if (config.heads % config.key_heads() != 0) {
    throw UserError(
        fmt::format("-heads {} must be a multiple of -num_kv {}", config.heads, config.num_kv));
  }
  if (config.head_size() > kMaxHeadStride) {
    throw UserError(fmt::format("a head may have at most {} dimensions, not {}; raise -heads",
                                kMaxHeadStride, config.head_size()));
  }
}

void validate_positions(const ModelConfig& config) {
  if (config.position_encoding && config.max_relative_positions != 0) {
    throw UserError(
        "-position_encoding and -max_relative_positions are two ways to give positions; choose "
        "one");
  }
  if (const int buckets = config.position_buckets; buckets > 0) {
    if (config.position_encoding || config.max_relative_positions != 0) {
      throw UserError(
          "the model has T5's relative positions, and so no others; leave -position_encoding and "
          "-max_relative_positions out");
    }
    if (buckets < 4 || config.bucket_max_distance <= buckets / 2) {
      throw UserError(fmt::format("{} position buckets cannot reach a distance of {}", buckets,
                                  config.bucket_max_distance));
    }
  }
  const bool learned = config.position_encoding_type == PositionTable::kLearned;
  if (config.position_encoding && learned && config.learned_positions == 0) {
    throw UserError("-position_encoding_type Learned is only for imported models");
  }
  if (config.max_relative_positions != kRotaryPositions) return;
  if (config.rotated_dims() % 2 != 0 || config.rotated_dims() > config.head_size()) {
    throw UserError(fmt::format(
        "rotary positions turn an even number of a head's {} dimensions, not {}; set -rotary_dim",
        config.head_size(), config.rotated_dims()));
  }
}

}  // namespace

bool ModelConfig::gated() const {
  return pos_ffn_activation_fn == FeedForwardKind::kGatedSilu ||
         pos_ffn_activation_fn == FeedForwardKind::kGatedGelu;
}

Activation ModelConfig::activation() const {
  switch (pos_ffn_activation_fn) {
    case FeedForwardKind::kRelu:
      return Activation::kRelu;
    case FeedForwardKind::kGelu:
    case FeedForwardKind::kGatedGelu:
      return tanh_gelu ? Activation::kGeluTanh : Activation::kGelu;
    default:
      return Activation::kSilu;
  }
}

void ModelConfig::declare(OptionTable& table) {
  table.group("Model", OptionClass::kModel);
  table.add("enc_layers", &enc_layers, "Encoder layers.").range(1, kMaxLayers);
  table.add("dec_layers", &dec_layers, "Decoder layers.").range(0, kMaxLayers);
  table.add("hidden_size", &hidden_size, "Width of the model; any multiple of -heads.")
      .alias("rnn_size")
      .range(1, kMaxWidth);
  table.add("heads", &heads, "Attention heads.").range(1, kMaxWidth);
  table.add("num_kv", &num_kv, "Key and value heads, for grouped attention; 0 means -heads.")
      .range(0, kMaxWidth);
  table.add("transformer_ff", &transformer_ff, "Inner width of the feed-forward sublayers.")
      .range(1, kMaxFeedForward);
  table.add_enum("pos_ffn_activation_fn", &pos_ffn_activation_fn,
                 {"relu", "gelu", "silu", "gated-gelu", "swish"},
                 "Feed-forward activation. silu is gated; swish is silu without the gate.");
  table.add("add_qkvbias", &add_qkvbias, "Give the attention projections biases.");
  table.add("add_ffnbias", &add_ffnbias, "Give the feed-forward projections biases.");
  table.add_enum("layer_norm", &layer_norm, {"standard", "rms"}, "Kind of normalisation.");
  table.add("norm_eps", &norm_eps, "Added to the variance in a norm.").range(1e-30, 1);
  table.add("post_norm", &post_norm, "Normalise after each residual sum, not before the sublayer.");
  table.add("share_embeddings", &share_embeddings, "Tie the source and target embeddings.");
  table.add("share_decoder_embeddings", &share_decoder_embeddings,
            "Tie the target embedding and the output layer.");
  table.add("position_encoding", &position_encoding, "Add sinusoids to the scaled embeddings.");
  table.add_enum("position_encoding_type", &position_encoding_type,
                 {"SinusoidalInterleaved", "SinusoidalConcat", "SinusoidalMarian", "Learned"},
                 "Layout of the sinusoids. Learned is for imported models only.");
  table
      .add("max_relative_positions", &max_relative_positions,
           "Relative positions: Shaw's up to this distance, -1 for rotary, -2 for ALiBi.")
      .range(kAlibiPositions, kMaxPositions);
  table.add("rotary_interleave", &rotary_interleave, "Rotary pairs are neighbouring dimensions.");
  table.add("rotary_theta", &rotary_theta, "Base of the rotary frequencies.").range(1);
  table.add("rotary_dim", &rotary_dim, "Dimensions of each head that turn; 0 means all.")
      .range(0, kMaxHeadStride);
}

void ModelConfig::declare_imported(OptionTable& table) {
  table.add("embedding_norm", &embedding_norm, "");
  table.add("learned_positions", &learned_positions, "").range(0, kMaxVocabulary);
  table.add("scale_embeddings", &scale_embeddings, "");
  declare_family_fields(*this, table);
}

void ModelConfig::validate() const {
  if (hidden_size < 1 || heads < 1 || enc_layers < 1 || dec_layers < 0 || transformer_ff < 1) {
    throw UserError("the model's widths, heads and layer counts must be positive");
  }
  validate_heads(*this);
  validate_positions(*this);
  if (share_embeddings && dec_layers > 0 && src_vocab_size != tgt_vocab_size) {
    throw UserError("-share_embeddings needs one vocabulary for both sides; add -share_vocab");
  }
}

OptionValues ModelConfig::to_values() const {
  ModelConfig copy = *this;
  OptionTable table;
  declare_stored(copy, table);
  OptionValues values = table.values();
  ModelConfig defaults;
  OptionTable optional;
  declare_family_fields(defaults, optional);
  for (const auto& [name, words] : optional.values()) {
    if (values.at(name) == words) values.erase(name);
  }
  return values;
}

ModelConfig ModelConfig::from_values(const OptionValues& values) {
  ModelConfig config;
  OptionTable table;
  declare_stored(config, table);
  for (const auto& [name, words] : values) {
    if (table.find(name) == nullptr) {
      throw UserError(fmt::format("the model uses '{}', which this release does not know", name));
    }
    table.set(name, words);
  }
  config.validate();
  return config;
}

}  // namespace onmt
