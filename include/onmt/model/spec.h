// What a model computes, in the form that layers and exporters read.
#pragma once

#include <variant>

#include "onmt/model/config.h"

namespace onmt {

// Absolute positions are added to the embeddings.
struct SinusoidPositions {
  PositionTable layout;
  int first;  // the position of a sentence's first token
};
struct LearnedPositions {
  int rows;
  bool trained;  // then each stack has its own table; otherwise both read the encoder's
};

// Relative positions enter self-attention.
struct ShawPositions {
  int max_distance;
};
struct RotaryPositions {
  int dims;
  bool interleaved;
  float theta;
};
struct AlibiPositions {};
// T5's: each stack learns a score per head for each range of distances.
struct BucketPositions {
  int buckets;
  int max_distance;
};

using Positions = std::variant<std::monostate, SinusoidPositions, LearnedPositions, ShawPositions,
                               RotaryPositions, AlibiPositions, BucketPositions>;

// A ModelConfig spells a model as options do, with special values and fields that depend on each
// other. This is its meaning. Sizes are logical.
struct ModelSpec {
  struct Attention {
    int heads, key_heads, head_size;
    float scale;  // of q . k
    bool bias;
  };
  struct FeedForward {
    int width;
    Activation activation;
    bool gated;
    bool bias;
  };
  struct Norms {
    NormKind kind;
    float epsilon;
    bool after_sum;      // post-norm, which has no final norm
    bool of_embeddings;  // before their dropout
  };
  struct Embeddings {
    int source_tokens, target_tokens;
    float scale;
    bool shared;  // by source and target
  };
  struct Output {
    bool tied;          // to the target embedding
    float scale;        // of the decoder's result
    bool trained_bias;  // a family without one keeps a bias of zeros
  };

  int width;
  int encoder_layers, decoder_layers;
  Attention attention;
  FeedForward feed_forward;
  Norms norms;
  Embeddings embeddings;
  Positions positions;
  Output output;
  bool final_dropout;  // on each stack's result

  // Throws UserError, naming the options, if they do not describe a model.
  static ModelSpec of(const ModelConfig& config);

  int layers(bool decoder) const { return decoder ? decoder_layers : encoder_layers; }
  // Null if the model's positions are of another kind.
  template <typename Kind>
  const Kind* positions_if() const {
    return std::get_if<Kind>(&positions);
  }
};

}  // namespace onmt
