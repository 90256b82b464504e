// The shape of a Transformer, as options and checkpoints give it.
#pragma once

#include <string>

#include "onmt/backend/layer_ops.h"
#include "onmt/base/options.h"

namespace onmt {

// Absolute positions, added to the embeddings. With d the width and i < d / 2:
enum class PositionTable {
  kInterleaved,  // sine and cosine alternate; frequency 10000^(-2i / d)
  kConcat,       // all sines, then all cosines; frequency 10000^(-i / (d / 2 - 1))
  kMarian,       // all sines, then all cosines; frequency 10000^(-2i / d)
  kLearned,      // a stored table of `learned_positions` rows
};

// OpenNMT-py's `silu` is gated; `swish` is the same function without a gate.
enum class FeedForwardKind { kRelu, kGelu, kGatedSilu, kGatedGelu, kSwish };

inline constexpr int kRotaryPositions = -1;
inline constexpr int kAlibiPositions = -2;

// The shape of a Transformer, in logical sizes. Fields are named after their options, and the
// defaults are OpenNMT-py's.
struct ModelConfig {
  int src_vocab_size = 0;  // these two come from the vocabularies, not from options
  int tgt_vocab_size = 0;

  int enc_layers = 2;
  int dec_layers = 2;  // 0 for a sentence encoder, which has no decoder and no generator
  int hidden_size = 500;
  int heads = 8;
  int num_kv = 0;  // key and value heads; 0 means `heads`
  int transformer_ff = 2048;
  FeedForwardKind pos_ffn_activation_fn = FeedForwardKind::kRelu;
  bool add_qkvbias = false;
  bool add_ffnbias = false;

  NormKind layer_norm = NormKind::kLayer;
  double norm_eps = 1e-6;
  bool post_norm = false;       // norm after each residual sum, and no final norm
  bool embedding_norm = false;  // norm the embeddings, as BERT and mBART do

  bool share_embeddings = false;          // source and target
  bool share_decoder_embeddings = false;  // target and generator
  bool position_encoding = false;
  PositionTable position_encoding_type = PositionTable::kInterleaved;
  int learned_positions = 0;
  bool scale_embeddings = true;    // by sqrt(hidden_size), when position_encoding is on
  int max_relative_positions = 0;  // Shaw's distance if positive, or one of the constants above
  bool rotary_interleave = false;
  int rotary_theta = 10000;
  int rotary_dim = 0;  // 0 means the whole head

  // Only imported models set the rest. spec.h gives the meaning of the whole.
  std::string family;            // the `model_type` of its folder; empty for Marian and encoders
  int head_dim = 0;              // 0 means hidden_size / heads
  bool scale_attention = true;   // by 1 / sqrt(head size)
  bool tanh_gelu = false;        // GELU has the tanh form
  int first_position = 0;        // of the sinusoids
  bool train_positions = false;  // each stack has its own learned table, and trains it
  int position_buckets = 0;      // T5's relative positions, if positive
  int bucket_max_distance = 0;   // from which on all distances share a bucket
  bool final_dropout = false;    // on each stack's result
  bool scale_output = false;     // the decoder's result, by 1 / sqrt(hidden_size)
  bool train_output_bias = true;
  bool overflows_fp16 = false;  // its activations are known to pass 65,504

  int head_size() const { return head_dim > 0 ? head_dim : hidden_size / heads; }
  int key_heads() const { return num_kv > 0 ? num_kv : heads; }
  int rotated_dims() const { return rotary_dim > 0 ? rotary_dim : head_size(); }
  bool gated() const;
  Activation activation() const;

  void declare(OptionTable& table);
  // The fields that only an imported model sets, and that are therefore not options.
  void declare_imported(OptionTable& table);
  // Throws UserError, naming the options, if they do not describe a model.
  void validate() const;

  // The form that checkpoints store: the options, and the two vocabulary sizes. A field from
  // `family` on is left out while it has its default.
  OptionValues to_values() const;
  static ModelConfig from_values(const OptionValues& values);

  bool operator==(const ModelConfig&) const = default;
};

}  // namespace onmt
