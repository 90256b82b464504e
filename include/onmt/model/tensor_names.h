// The names of a model's tensors, which are OpenNMT-py's wherever it has the tensor.
#pragma once

#include <string>

// A module, such as a projection or a norm, has the tensors MODULE.weight and perhaps MODULE.bias.
namespace onmt {

inline constexpr const char* kSourceEmbedding =
    "encoder.embeddings.make_embedding.emb_luts.0.weight";
inline constexpr const char* kTargetEmbedding =
    "decoder.embeddings.make_embedding.emb_luts.0.weight";
inline constexpr const char* kGeneratorWeight = "generator.weight";
inline constexpr const char* kGeneratorBias = "generator.bias";

struct AttentionNames {
  std::string module, norm;
  std::string query, keys, values, output;
  std::string relative_table;  // Shaw's
};

struct FeedForwardNames {
  std::string module, norm;
  std::string input, output;
  std::string gated_input;  // multiplies the activation of `input`
};

struct LayerNames {
  AttentionNames self_attention;
  AttentionNames cross_attention;  // only a decoder has it
  FeedForwardNames feed_forward;
};

// The modules of the encoder or of the decoder.
struct StackNames {
  explicit StackNames(bool is_decoder);

  LayerNames layer(int index) const;

  bool decoder;
  std::string name;  // "encoder" or "decoder"
  std::string positions, embedding_norm, bucket_table, final_norm;
};

}  // namespace onmt
