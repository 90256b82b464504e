// Sentence Transformers folders: a BERT or XLM-R encoder, then the modules of modules.json.
#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/huggingface/folder.h"
#include "checkpoint/weight_names.h"
#include "onmt/text/codec.h"

namespace onmt {
namespace {

constexpr std::pair<const char*, const char*> kBertLayerModules[] = {
    {"self_attn.linear_query", "attention.self.query"},
    {"self_attn.linear_keys", "attention.self.key"},
    {"self_attn.linear_values", "attention.self.value"},
    {"self_attn.final_linear", "attention.output.dense"},
    {"layer_norm", "attention.output.LayerNorm"},
    {"feed_forward.w_1", "intermediate.dense"},
    {"feed_forward.w_2", "output.dense"},
    {"feed_forward.layer_norm", "output.LayerNorm"}};

// Without a task model's prefix, and with the norms' present names.
TensorMap bert_tensors(const std::string& folder) {
  TensorMap tensors;
  for (const auto& [stored, tensor] : folder_tensors(folder)) {
    std::string name = stored;
    if (name.starts_with("bert.") || name.starts_with("roberta."))
      name.erase(0, name.find('.') + 1);
    if (name.ends_with(".gamma")) name = name.substr(0, name.rfind('.')) + ".weight";
    if (name.ends_with(".beta")) name = name.substr(0, name.rfind('.')) + ".bias";
    tensors[name] = tensor;
  }
  return tensors;
}

const HostTensor& embedding_table(const TensorMap& tensors, const std::string& kind,
                                  std::int64_t min_rows, std::int64_t width) {
  const std::string name = fmt::format("embeddings.{}_embeddings.weight", kind);
  const HostTensor& table = required_tensor(tensors, name);
  if (table.shape.size() != 2 || table.shape[0] < min_rows || table.shape[1] != width) {
    throw Malformed(fmt::format("{} is not at least {} rows of width {}", name, min_rows, width));
  }
  return table;
}

// Row p is what the model adds to the token at position p of a single sentence: XLM-R counts
// positions from after its padding id, and every token has type 0.
HostTensor folded_positions(const TensorMap& tensors, const Value& config, int width) {
  const bool xlm = config.at("model_type").text() == "xlm-roberta";
  const std::int64_t first =
      xlm ? std::clamp<std::int64_t>(config.get("pad_token_id", 1).integer(), 0, INT32_MAX) + 1 : 0;
  const HostTensor& table = embedding_table(tensors, "position", first + 1, width);
  const std::vector<float> type = embedding_table(tensors, "token_type", 1, width).floats();
  std::vector<float> rows = table.floats();
  rows.erase(rows.begin(), rows.begin() + first * width);
  for (std::size_t index = 0; index < rows.size(); ++index) rows[index] += type[index % width];
  return HostTensor::from_floats({table.shape[0] - first, width}, std::move(rows));
}

ModelConfig bert_model(const Value& config, int vocabulary_size) {
  if (config.get("position_embedding_type", "absolute").text() != "absolute") {
    throw Malformed("its position_embedding_type is not 'absolute'");
  }
  return stored_model_config(
      {{"src_vocab_size", {std::to_string(vocabulary_size)}},
       {"enc_layers", size_setting(config, "num_hidden_layers")},
       {"dec_layers", {"0"}},
       {"hidden_size", size_setting(config, "hidden_size")},
       {"heads", size_setting(config, "num_attention_heads")},
       {"transformer_ff", size_setting(config, "intermediate_size")},
       {"pos_ffn_activation_fn", activation_setting(config.get("hidden_act", "gelu").text())},
       {"add_qkvbias", {"true"}},
       {"add_ffnbias", {"true"}},
       {"norm_eps", {fmt::format("{}", config.get("layer_norm_eps", 1e-12).real())}},
       {"post_norm", {"true"}},
       {"embedding_norm", {"true"}},
       {"position_encoding", {"true"}},
       {"position_encoding_type", {"Learned"}},
       {"learned_positions", size_setting(config, "max_position_embeddings")},
       {"scale_embeddings", {"false"}}});
}

TensorMap bert_weights(const TensorMap& tensors, const Value& config, const ModelConfig& model) {
  TensorMap weights;
  const auto take = [&](const std::string& ours, const std::string& theirs) {
    for (const char* part : {".weight", ".bias"}) {
      weights[ours + part] = required_tensor(tensors, theirs + part);
    }
  };
  // Some tables have rows beyond the tokeniser's last id.
  weights[kSourceEmbedding] =
      embedding_table(tensors, "word", model.src_vocab_size, model.hidden_size);
  weights[kSourceEmbedding].shape[0] = model.src_vocab_size;
  weights[kLearnedPositions] = folded_positions(tensors, config, model.hidden_size);
  take("encoder.embeddings.layer_norm", "embeddings.LayerNorm");
  for (int layer = 0; layer < model.enc_layers; ++layer) {
    for (const auto& [ours, theirs] : kBertLayerModules) {
      take(encoder_layer_prefix(layer) + ours, fmt::format("encoder.layer.{}.{}", layer, theirs));
    }
  }
  return weights;
}

SentenceHead::Pooling pooling_mode(const Value& settings) {
  Words modes;
  if (settings.has("pooling_mode")) modes.push_back(to_json(settings.at("pooling_mode")));
  for (const auto& [key, value] : settings.entries()) {
    if (key.text().starts_with("pooling_mode_") && value.truthy()) modes.push_back(key.text());
  }
  if (modes == Words{"pooling_mode_mean_tokens"} || modes == Words{"\"mean\""}) {
    return SentenceHead::Pooling::kMean;
  }
  if (modes == Words{"pooling_mode_cls_token"} || modes == Words{"\"cls\""}) {
    return SentenceHead::Pooling::kCls;
  }
  throw Malformed(fmt::format("its pooling is {:.200}; onmt has mean or CLS pooling, one at a time",
                              to_json(Value::list_of(modes))));
}

void read_dense(const std::string& folder, const std::string& path, SentenceHead& head) {
  const Value settings = read_json_file(required_file(folder, path + "/config.json"));
  const std::string activation = settings.get("activation_function", "Tanh").text();
  head.dense_tanh = activation.ends_with("Tanh");
  if (!head.dense_tanh && !activation.ends_with("Identity")) {
    throw Malformed(fmt::format("its dense layer uses {:.80}, not Tanh or Identity", activation));
  }
  const TensorMap tensors = folder_tensors(folder + "/" + path);
  head.dense["weight"] = required_tensor(tensors, "linear.weight");
  if (settings.get("bias", true).truthy())
    head.dense["bias"] = required_tensor(tensors, "linear.bias");
}

SentenceHead read_modules(const std::string& folder) {
  const Value modules = read_json_file(required_file(folder, "modules.json"));
  SentenceHead head;
  std::string previous;
  for (const Value& module : modules.items()) {
    const std::string& type = module.at("type").text();
    const std::string name = type.substr(type.rfind('.') + 1);
    const std::string path = module.get("path", "").text();
    if (name == "Pooling" && previous == "Transformer") {
      head.pooling = pooling_mode(read_json_file(required_file(folder, path + "/config.json")));
    } else if (name == "Dense" && previous == "Pooling") {
      read_dense(folder, path, head);
    } else if (name == "Normalize" && (previous == "Pooling" || previous == "Dense")) {
      head.normalize = true;
    } else if (name != "Transformer" || !previous.empty()) {
      throw Malformed(
          fmt::format("its modules.json has {:.80} where onmt cannot run it; it runs Transformer, "
                      "Pooling, then "
                      "at most one Dense and one Normalize",
                      name));
    }
    previous = name;
  }
  if (modules.items().size() < 2) throw Malformed("its modules.json has no Pooling module");
  return head;
}

// As Sentence Transformers: the module's own limit, or else the tokeniser's.
int token_limit(const std::string& folder, int positions) {
  const Value fallback =
      optional_settings(folder, "tokenizer_config.json").get("model_max_length", positions);
  const Value limit =
      optional_settings(folder, "sentence_bert_config.json").get("max_seq_length", fallback);
  if (limit.real() < 2) throw Malformed("its max_seq_length is below 2");
  return static_cast<int>(std::min<double>(limit.real(), positions));
}

}  // namespace

Checkpoint import_sentence_encoder(const std::string& folder, const Value& config) {
  Checkpoint checkpoint;
  SentenceHead head = read_modules(folder);
  const Value settings = optional_settings(folder, "config_sentence_transformers.json");
  if (const Value prompt = settings.get("default_prompt_name");
      prompt.truthy() && settings.at("prompts").get(prompt.text()).truthy()) {
    throw Malformed(
        "it has a default prompt, which onmt does not add; clear default_prompt_name in "
        "config_sentence_transformers.json and start each line with the prompt");
  }
  const TensorMap tensors = bert_tensors(folder);
  const TextCodec codec = TextCodec::from_hugging_face(folder);
  checkpoint.text = codec.to_blobs();
  checkpoint.model = bert_model(config, codec.vocabulary(Side::kSource).size());
  checkpoint.weights = bert_weights(tensors, config, checkpoint.model);
  checkpoint.model.learned_positions =
      static_cast<int>(checkpoint.weights[kLearnedPositions].shape[0]);
  head.max_tokens = token_limit(folder, checkpoint.model.learned_positions);
  checkpoint.sentence_head = std::move(head);
  return checkpoint;
}

}  // namespace onmt
