// Exports a model for CTranslate2.
#include <fmt/core.h>
#include <unistd.h>

#include "checkpoint/ctranslate2/variables.h"
#include "checkpoint/exporters.h"
#include "checkpoint/value.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

// An output bias that no logit overcomes, and that float16 holds.
constexpr float kBannedBias = -30000;

void require_ctranslate2_can_run(const ModelConfig& model) {
  const char* obstacle = nullptr;
  if (model.max_relative_positions == kAlibiPositions) obstacle = "ALiBi in the encoder";
  if (!model.position_encoding && model.max_relative_positions == 0) obstacle = "no positions";
  if (model.embedding_norm) obstacle = "normalised embeddings";
  if (model.dec_layers == 0) obstacle = "no decoder";
  if (obstacle != nullptr) {
    throw UserError(
        fmt::format("-format ctranslate2: CTranslate2's translator cannot run a model with {}; use "
                    "-format onmt",
                    obstacle));
  }
}

std::int8_t activation_code(Activation activation) {
  if (activation == Activation::kRelu) return 0;
  return activation == Activation::kSilu ? 2 : 3;
}

// Renames our weights to CTranslate2's variables.
class SpecBuilder {
 public:
  SpecBuilder(const Checkpoint& checkpoint, CTranslate2Variables& variables)
      : model_(checkpoint.model), weights_(checkpoint.weights), variables_(variables) {}

  void build(const TokenIds& banned) {
    add_stack("encoder");
    add_stack("decoder");
    variables_.add_scalar<std::int8_t>("encoder/embeddings_merge", 0);
    variables_.add_scalar<std::int16_t>("decoder/alignment_layer", -1);
    variables_.add_scalar<std::int16_t>("decoder/alignment_heads", 1);
    if (model_.position_encoding) {
      variables_.add_floats("encoder/position_encodings/encodings", exported_sinusoids(model_));
      variables_.add_alias("decoder/position_encodings/encodings",
                           "encoder/position_encodings/encodings");
    }
    add_tables(banned);
  }

 private:
  void add_tables(const TokenIds& banned) {
    const std::map<std::string, std::string> tables = {
        {kSourceEmbedding, "encoder/embeddings_0/weight"},
        {kTargetEmbedding, "decoder/embeddings/weight"},
        {kGeneratorWeight, "decoder/projection/weight"}};
    for (const auto& [ours, theirs] : tables) {
      if (weights_.contains(ours)) variables_.add_weight(theirs, weights_.at(ours));
    }
    for (const auto& [ours, theirs] : tables) {
      if (!weights_.contains(ours))
        variables_.add_alias(theirs, tables.at(stored_name(model_, ours)));
    }
    std::vector<float> bias = weights_.at(kGeneratorBias).floats();
    for (const TokenId id : banned) bias.at(id) = kBannedBias;
    variables_.add_floats("decoder/projection/bias",
                          HostTensor::from_floats({model_.tgt_vocab_size}, std::move(bias)));
  }

  void add_stack(const std::string& stack) {
    const bool decoder = stack == "decoder";
    variables_.add_scalar(stack + "/num_heads", static_cast<std::int16_t>(model_.heads));
    variables_.add_scalar<std::int8_t>(stack + "/pre_norm", model_.post_norm ? 0 : 1);
    variables_.add_scalar(stack + "/activation", activation_code(model_.activation()));
    variables_.add_scalar<std::int8_t>(stack + "/scale_embeddings",
                                       model_.position_encoding && model_.scale_embeddings ? 1 : 0);
    if (!model_.post_norm) add_norm(stack, stack + ".layer_norm");
    for (int layer = 0; layer < (decoder ? model_.dec_layers : model_.enc_layers); ++layer) {
      const std::string theirs = fmt::format("{}/layer_{}", stack, layer);
      const std::string ours = decoder ? decoder_layer_prefix(layer) : encoder_layer_prefix(layer);
      add_norm(theirs + "/self_attention", ours + (decoder ? "layer_norm_1" : "layer_norm"));
      add_self_attention(theirs + "/self_attention", ours + "self_attn.");
      if (decoder) {
        add_norm(theirs + "/attention", ours + "layer_norm_2");
        add_cross_attention(theirs + "/attention", ours + "context_attn.");
      }
      add_feed_forward(theirs + "/ffn", ours + "feed_forward.");
    }
  }

  void add_self_attention(const std::string& scope, const std::string& module) {
    add_linear(scope + "/linear_0", module, {"linear_query", "linear_keys", "linear_values"});
    add_linear(scope + "/linear_1", module, {"final_linear"});
    if (model_.max_relative_positions > 0) {
      const HostTensor& table = weights_.at(module + "relative_positions_embeddings.weight");
      variables_.add_floats(scope + "/relative_position_keys", table);
      variables_.add_floats(scope + "/relative_position_values", table);
    } else if (model_.max_relative_positions == kRotaryPositions) {
      variables_.add_scalar<std::int32_t>(scope + "/rotary_dim", model_.rotary_dim);
      variables_.add_scalar<std::int8_t>(scope + "/rotary_interleave",
                                         model_.rotary_interleave ? 1 : 0);
      variables_.add_scalar(scope + "/rotary_base", static_cast<float>(model_.rotary_theta));
    }
  }

  void add_cross_attention(const std::string& scope, const std::string& module) {
    add_linear(scope + "/linear_0", module, {"linear_query"});
    add_linear(scope + "/linear_1", module, {"linear_keys", "linear_values"});
    add_linear(scope + "/linear_2", module, {"final_linear"});
  }

  void add_feed_forward(const std::string& scope, const std::string& module) {
    add_norm(scope, module + "layer_norm");
    add_linear(scope + "/linear_0", module, {"w_1"});
    add_linear(scope + "/linear_1", module, {"w_2"});
    if (model_.gated()) add_linear(scope + "/linear_0_noact", module, {"w_3"});
  }

  void add_norm(const std::string& scope, const std::string& norm) {
    variables_.add_floats(scope + "/layer_norm/gamma", weights_.at(norm + ".weight"));
    if (weights_.contains(norm + ".bias")) {
      variables_.add_floats(scope + "/layer_norm/beta", weights_.at(norm + ".bias"));
    }
  }

  void add_linear(const std::string& scope, const std::string& module, const Words& parts) {
    variables_.add_weight(scope + "/weight", stacked(module, parts, ".weight"));
    if (weights_.contains(module + parts[0] + ".bias")) {
      variables_.add_floats(scope + "/bias", stacked(module, parts, ".bias"));
    }
  }

  // The parts, row after row. A key or value head is repeated for each query head that shares it,
  // since CTranslate2's support for shared heads differs between layers and releases.
  HostTensor stacked(const std::string& module, const Words& parts, const char* suffix) const {
    std::vector<float> values;
    Shape shape;
    for (const std::string& part : parts) {
      const HostTensor& tensor = weights_.at(module + part + suffix);
      const std::vector<float> rows = tensor.floats();
      const bool shared = part == "linear_keys" || part == "linear_values";
      const std::size_t block = rows.size() / (shared ? model_.key_heads() : 1);
      const int copies = shared ? model_.heads / model_.key_heads() : 1;
      for (std::size_t start = 0; start < rows.size(); start += block) {
        for (int copy = 0; copy < copies; ++copy) {
          values.insert(values.end(), &rows[start], &rows[start] + block);
        }
      }
      shape = tensor.shape;
    }
    shape[0] = static_cast<std::int64_t>(values.size()) / (shape.size() == 2 ? shape[1] : 1);
    return HostTensor::from_floats(shape, std::move(values));
  }

  const ModelConfig& model_;
  const TensorMap& weights_;
  CTranslate2Variables& variables_;
};

Value ctranslate2_config(const ModelConfig& model, const TextCodec& codec) {
  const SpecialIds& ids = codec.special_ids();
  const auto token = [&](TokenId id, std::string_view otherwise) {
    return id == kNoToken ? std::string(otherwise) : codec.vocabulary(Side::kTarget).token(id);
  };
  return Value::dict({{"add_source_bos", false},
                      {"add_source_eos", ids.source_end != kNoToken},
                      {"bos_token", std::string(kStartToken)},
                      {"decoder_start_token", token(ids.decoder_start, kStartToken)},
                      {"eos_token", token(ids.target_end, kEndToken)},
                      {"unk_token", token(ids.unknown.target, kUnknownToken)},
                      {"layer_norm_epsilon", model.norm_eps},
                      {"multi_query_attention", false}});
}

}  // namespace

void export_ctranslate2(const Checkpoint& checkpoint, const ExportOptions& options) {
  require_ctranslate2_can_run(checkpoint.model);
  const TextCodec codec = TextCodec::from_blobs(checkpoint.text);
  CTranslate2Variables variables(options.quantization);
  const bool marian = codec.kind() == CodecKind::kMarian;
  SpecBuilder(checkpoint, variables).build(marian ? codec.special_ids().never_emit : TokenIds{});
  const Value config = ctranslate2_config(checkpoint.model, codec);

  const std::string folder = options.output + "/";
  make_folder(options.output);
  variables.write(folder + "model.bin");
  const auto write_vocabulary = [&](const std::string& name, Side side) {
    write_file_atomically(folder + name + "_vocabulary.json",
                          to_json(Value::list_of(codec.vocabulary(side).tokens()), 2) + "\n");
  };
  if (codec.shares_vocabulary()) {
    write_vocabulary("shared", Side::kSource);
  } else {
    unlink((folder + "shared_vocabulary.json").c_str());  // an earlier export's would win
    write_vocabulary("source", Side::kSource);
    write_vocabulary("target", Side::kTarget);
  }
  write_file_atomically(folder + "config.json", to_json(config, 2) + "\n");
  if (!write_subword_models(codec, options.output)) {
    log::info(
        "The model holds no subword model; to export one, give -transforms and "
        "-src_subword_model, -tgt_subword_model to onmt convert");
  }
}

}  // namespace onmt
