// Exports a model for CTranslate2.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "checkpoint/ctranslate2/variables.h"
#include "checkpoint/malformed.h"
#include "checkpoint/other_formats.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/model/spec.h"

namespace onmt {
namespace {

// The output bias of a banned token: low enough that it is never chosen, and finite in float16.
constexpr float kBannedBias = -30000;

void require_ctranslate2_can_run(const ModelSpec& spec) {
  const char* obstacle = nullptr;
  if (spec.positions_if<AlibiPositions>() != nullptr) obstacle = "ALiBi in the encoder";
  if (spec.positions_if<std::monostate>() != nullptr) obstacle = "no positions";
  if (spec.decoder_layers == 0) obstacle = "no decoder";
  if (obstacle != nullptr) {
    throw UserError(
        fmt::format("-format ctranslate2: CTranslate2's translator cannot run a model with {}; use "
                    "-format onmt",
                    obstacle));
  }
}

std::int8_t activation_code(Activation activation) {
  if (activation == Activation::kRelu) return 0;
  if (activation == Activation::kGeluTanh) return 1;
  return activation == Activation::kSilu ? 2 : 3;
}

// One of the tensors that a linear layer stacks. A key or value head is repeated for each query
// head that shares it, since CTranslate2's support for shared heads differs between layers and
// releases.
struct StackedPart {
  std::string module;
  int heads = 1;
  int copies = 1;
};

HostTensor stacked_rows(const TensorMap& weights, const std::vector<StackedPart>& parts,
                        const char* suffix) {
  std::vector<float> values;
  Shape shape;
  for (const StackedPart& part : parts) {
    const HostTensor& tensor = weights.at(part.module + suffix);
    const std::vector<float> rows = tensor.floats();
    const std::size_t block = rows.size() / part.heads;
    for (std::size_t start = 0; start < rows.size(); start += block) {
      for (int copy = 0; copy < part.copies; ++copy) {
        values.insert(values.end(), &rows[start], &rows[start] + block);
      }
    }
    shape = tensor.shape;
  }
  shape[0] = static_cast<std::int64_t>(values.size()) / (shape.size() == 2 ? shape[1] : 1);
  return HostTensor::from_floats(shape, std::move(values));
}

// Renames our weights to CTranslate2's variables. The checkpoint must outlive the variables.
class SpecBuilder {
 public:
  SpecBuilder(const Checkpoint& checkpoint, CTranslate2Variables& variables)
      : model_(checkpoint.model),
        spec_(ModelSpec::of(model_)),
        weights_(checkpoint.weights),
        variables_(variables) {}

  void build(const TokenIds& banned) {
    add_stack(StackNames(false));
    add_stack(StackNames(true));
    variables_.add_scalar<std::int8_t>("encoder/embeddings_merge", 0);
    variables_.add_scalar<std::int16_t>("decoder/alignment_layer", -1);
    variables_.add_scalar<std::int16_t>("decoder/alignment_heads", 1);
    if (spec_.output.scale != 1) variables_.add_scalar("decoder/scale_outputs", spec_.output.scale);
    add_tables(banned);
  }

 private:
  void add_tables(const TokenIds& banned) {
    const std::map<std::string, std::string> tables = {
        {kSourceEmbedding, "encoder/embeddings_0/weight"},
        {kTargetEmbedding, "decoder/embeddings/weight"},
        {kGeneratorWeight, "decoder/projection/weight"}};
    for (const auto& [ours, theirs] : tables) {
      if (weights_.contains(ours))
        variables_.add_weight(theirs, [table = weights_.at(ours)] { return table; });
    }
    for (const auto& [ours, theirs] : tables) {
      if (!weights_.contains(ours))
        variables_.add_alias(theirs, tables.at(stored_name(model_, ours)));
    }
    std::vector<float> bias = weights_.at(kGeneratorBias).floats();
    for (const TokenId id : banned) bias.at(id) = kBannedBias;
    if (!spec_.output.trained_bias && std::ranges::count(bias, 0.0F) == std::ssize(bias)) return;
    variables_.add_floats("decoder/projection/bias",
                          HostTensor::from_floats({model_.tgt_vocab_size}, std::move(bias)));
  }

  void add_stack(const StackNames& names) {
    const std::string& stack = names.name;
    variables_.add_scalar(stack + "/num_heads", static_cast<std::int16_t>(spec_.attention.heads));
    variables_.add_scalar<std::int8_t>(stack + "/pre_norm", spec_.norms.after_sum ? 0 : 1);
    variables_.add_scalar(stack + "/activation", activation_code(spec_.feed_forward.activation));
    variables_.add_scalar<std::int8_t>(stack + "/scale_embeddings",
                                       spec_.embeddings.scale != 1 ? 1 : 0);
    add_position_table(names);
    if (spec_.norms.of_embeddings) add_norm(stack + "/layernorm_embedding", names.embedding_norm);
    if (!spec_.norms.after_sum) add_norm(stack + "/layer_norm", names.final_norm);
    for (int layer = 0; layer < spec_.layers(names.decoder); ++layer) {
      const std::string scope = fmt::format("{}/layer_{}", stack, layer);
      const LayerNames ours = names.layer(layer);
      add_attention(scope + "/self_attention", ours.self_attention, false);
      add_relative_positions(scope + "/self_attention", names, ours.self_attention);
      if (names.decoder) add_attention(scope + "/attention", ours.cross_attention, true);
      add_feed_forward(scope + "/ffn", ours.feed_forward);
    }
  }

  void add_position_table(const StackNames& names) {
    if (!model_.position_encoding) return;
    const std::string name = names.name + "/position_encodings/encodings";
    if (const auto own = weights_.find(names.positions + ".weight"); own != weights_.end()) {
      variables_.add_floats(name, own->second);
    } else if (names.decoder) {
      variables_.add_alias(name, "encoder/position_encodings/encodings");
    } else {
      variables_.add_floats(name, exported_sinusoids(model_));
    }
  }

  void add_relative_positions(const std::string& scope, const StackNames& stack,
                              const AttentionNames& names) {
    if (spec_.positions_if<ShawPositions>() != nullptr) {
      const HostTensor& table = weights_.at(names.relative_table + ".weight");
      variables_.add_floats(scope + "/relative_position_keys", table);
      variables_.add_floats(scope + "/relative_position_values", table);
    } else if (const auto* rotary = spec_.positions_if<RotaryPositions>()) {
      variables_.add_scalar<std::int32_t>(scope + "/rotary_dim", model_.rotary_dim);
      variables_.add_scalar<std::int8_t>(scope + "/rotary_interleave", rotary->interleaved ? 1 : 0);
      variables_.add_scalar(scope + "/rotary_base", rotary->theta);
    } else if (const auto* buckets = spec_.positions_if<BucketPositions>()) {
      variables_.add_floats(scope + "/relative_attention_bias",
                            weights_.at(stack.bucket_table + ".weight"));
      variables_.add_scalar<std::int32_t>(scope + "/relative_attention_max_distance",
                                          buckets->max_distance);
    }
  }

  void add_attention(const std::string& scope, const AttentionNames& names, bool cross) {
    const int heads = spec_.attention.key_heads;
    const StackedPart keys{names.keys, heads, spec_.attention.heads / heads};
    const StackedPart values{names.values, heads, keys.copies};
    add_norm(scope + "/layer_norm", names.norm);
    if (cross) {
      add_linear(scope + "/linear_0", {{names.query}});
      add_linear(scope + "/linear_1", {keys, values});
    } else {
      add_linear(scope + "/linear_0", {{names.query}, keys, values});
    }
    add_linear(scope + (cross ? "/linear_2" : "/linear_1"), {{names.output}});
    if (!model_.scale_attention)
      variables_.add_scalar(scope + "/queries_scale", spec_.attention.scale);
  }

  void add_feed_forward(const std::string& scope, const FeedForwardNames& names) {
    add_norm(scope + "/layer_norm", names.norm);
    add_linear(scope + "/linear_0", {{names.input}});
    add_linear(scope + "/linear_1", {{names.output}});
    if (spec_.feed_forward.gated) add_linear(scope + "/linear_0_noact", {{names.gated_input}});
  }

  void add_norm(const std::string& scope, const std::string& norm) {
    variables_.add_floats(scope + "/gamma", weights_.at(norm + ".weight"));
    if (weights_.contains(norm + ".bias")) {
      variables_.add_floats(scope + "/beta", weights_.at(norm + ".bias"));
    }
  }

  void add_linear(const std::string& scope, const std::vector<StackedPart>& parts) {
    variables_.add_weight(scope + "/weight", [&weights = weights_, parts] {
      return stacked_rows(weights, parts, ".weight");
    });
    if (weights_.contains(parts[0].module + ".bias")) {
      variables_.add_floats(scope + "/bias", stacked_rows(weights_, parts, ".bias"));
    }
  }

  const ModelConfig& model_;
  ModelSpec spec_;
  const TensorMap& weights_;
  CTranslate2Variables& variables_;
};

// A Marian export appends the source's end token itself, and scripts rely on that. The later
// families take the tokens of `transformers`, as the models of CTranslate2's own converter do.
bool appends_source_end(const TextCodec& codec) {
  return codec.special_ids().source_end != kNoToken && codec.kind() != CodecKind::kSentencePiece;
}

Json ctranslate2_config(const ModelConfig& model, const TextCodec& codec) {
  const SpecialIds& ids = codec.special_ids();
  const auto token = [&](TokenId id, std::string_view otherwise) {
    return id == kNoToken ? std::string(otherwise) : codec.vocabulary(Side::kTarget).token(id);
  };
  return {{"add_source_bos", false},
          {"add_source_eos", appends_source_end(codec)},
          {"bos_token", kStartToken},
          {"decoder_start_token", token(ids.decoder_start, kStartToken)},
          {"eos_token", token(ids.target_end, kEndToken)},
          {"unk_token", token(ids.unknown.target, kUnknownToken)},
          {"layer_norm_epsilon", model.norm_eps},
          {"multi_query_attention", false}};
}

void log_expected_input(const TextCodec& codec) {
  if (appends_source_end(codec)) {
    log::info(
        "The export appends the end token </s> to each source itself. Give it the tokens of "
        "tokenizer.tokenize, not those of tokenizer.encode, which end in </s> already");
  } else if (codec.kind() == CodecKind::kSentencePiece) {
    log::info(fmt::format(
        "Give the export each source's tokens as `onmt tokenize` or tokenizer.encode gives them, "
        "with the end token </s>{}",
        codec.languages().marks == LanguageMarks::kSourcePrefix ||
                !codec.languages().is_marked(Side::kTarget)
            ? ""
            : ", and the target language's token as target_prefix"));
  }
}

}  // namespace

void export_ctranslate2(const Checkpoint& checkpoint, const ExportOptions& options) {
  require_ctranslate2_can_run(ModelSpec::of(checkpoint.model));
  const TextCodec codec = TextCodec::from_blobs(checkpoint.text);
  CTranslate2Variables variables(options.quantization);
  const bool imported = codec.kind() != CodecKind::kOpenNmt;
  SpecBuilder(checkpoint, variables).build(imported ? codec.special_ids().never_emit : TokenIds{});
  const Json config = ctranslate2_config(checkpoint.model, codec);

  const std::string folder = options.output + "/";
  make_folder(options.output);
  variables.write(folder + "model.bin");
  const auto write_vocabulary = [&](const std::string& name, Side side) {
    write_file_atomically(folder + name + "_vocabulary.json",
                          json_text(codec.vocabulary(side).tokens(), 2) + "\n");
  };
  if (codec.shares_vocabulary()) {
    write_vocabulary("shared", Side::kSource);
  } else {
    unlink((folder + "shared_vocabulary.json").c_str());  // an earlier export's would win
    write_vocabulary("source", Side::kSource);
    write_vocabulary("target", Side::kTarget);
  }
  write_file_atomically(folder + "config.json", json_text(config, 2) + "\n");
  log_expected_input(codec);
  if (!write_subword_models(codec, options.output)) {
    log::info(
        "The model holds no subword model; to export one, give -transforms and "
        "-src_subword_model, -tgt_subword_model to onmt convert");
  }
}

}  // namespace onmt
