// Sentence Transformers folders: a BERT or XLM-R encoder, then the modules of modules.json.
#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/huggingface/family.h"
#include "onmt/text/unicode.h"
#include "text/codec/tokenizer_reader.h"

namespace onmt {
namespace {

// Without a task model's prefix, and with the norms' present names.
TensorMap bert_tensors(const ModelFolder& folder) {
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
    throw UserError(fmt::format("{} is not at least {} rows of width {}", name, min_rows, width));
  }
  return table;
}

// Row p is what the model adds to the token at position p of a single sentence: XLM-R counts
// positions from after its padding id, and every token has type 0.
HostTensor folded_positions(const TensorMap& tensors, const Settings& config, int width) {
  const bool xlm = config["model_type"] == "xlm-roberta";
  const std::int64_t first = xlm ? std::max(config.integer("pad_token_id", 1), 0) + 1 : 0;
  const HostTensor& table = embedding_table(tensors, "position", first + 1, width);
  const std::vector<float> type = embedding_table(tensors, "token_type", 1, width).floats();
  std::vector<float> rows = table.floats();
  rows.erase(rows.begin(), rows.begin() + first * width);
  for (std::size_t index = 0; index < rows.size(); ++index) rows[index] += type[index % width];
  return HostTensor::from_floats({table.shape[0] - first, width}, std::move(rows));
}

ModelConfig bert_model(const Settings& config) {
  if (config.text("position_embedding_type", "absolute") != "absolute") {
    throw UserError("its position_embedding_type is not 'absolute'");
  }
  ModelConfig model{.enc_layers = config.integer("num_hidden_layers"),
                    .dec_layers = 0,
                    .hidden_size = config.integer("hidden_size"),
                    .heads = config.integer("num_attention_heads"),
                    .transformer_ff = config.integer("intermediate_size"),
                    .add_qkvbias = true,
                    .add_ffnbias = true,
                    .norm_eps = config.real("layer_norm_eps", 1e-12),
                    .post_norm = true,
                    .embedding_norm = true,
                    .position_encoding = true,
                    .position_encoding_type = PositionTable::kLearned,
                    .learned_positions = config.integer("max_position_embeddings"),
                    .scale_embeddings = false};
  read_activation(config.text("hidden_act", "gelu"), false, model);
  return model;
}

TensorNames bert_tensor_names(const ModelConfig& model) {
  const StackNames stack(false);
  TensorNames names{
      .modules = {{stack.embedding_norm, "embeddings.LayerNorm"},
                  {stack.positions, "embeddings.position_embeddings"}},
      .encoder_table = "embeddings.word_embeddings.weight",
      .unused = {"token_type_embeddings", "pooler.", "cls.", "lm_head.", "position_ids"}};
  for (int index = 0; index < model.enc_layers; ++index) {
    const auto [attention, cross_attention, feed_forward] = stack.layer(index);
    const std::string layer = fmt::format("encoder.layer.{}.", index);
    names.modules.insert({{attention.query, layer + "attention.self.query"},
                          {attention.keys, layer + "attention.self.key"},
                          {attention.values, layer + "attention.self.value"},
                          {attention.output, layer + "attention.output.dense"},
                          {attention.norm, layer + "attention.output.LayerNorm"},
                          {feed_forward.input, layer + "intermediate.dense"},
                          {feed_forward.output, layer + "output.dense"},
                          {feed_forward.norm, layer + "output.LayerNorm"}});
  }
  return names;
}

// A later release of Sentence Transformers may add a setting that changes the vectors.
void warn_of_unknown_settings(const ModelFolder& folder, const std::string& file,
                              const Settings& settings, std::string_view known) {
  for (const auto& entry : settings.json().items()) {
    const bool is_set =
        !entry.value().is_null() && entry.value() != false && !entry.value().empty();
    if (is_set && !is_listed(entry.key(), known)) {
      folder.warn(fmt::format("the setting {:.60} of {} is ignored", entry.key(), file));
    }
  }
}

SentenceHead::Pooling pooling_mode(const ModelFolder& folder, const std::string& file) {
  const Settings settings = folder.settings(file);
  Json modes = Json::array();
  Json others = Json::object();
  for (const auto& entry : settings.json().items()) {
    if (entry.key() == "pooling_mode") {
      for (const Json& mode : entry.value()) modes.push_back(mode);  // one, or a list
    } else if (!entry.key().starts_with("pooling_mode_")) {
      others[entry.key()] = entry.value();
    } else if (settings.flag(entry.key(), false)) {
      modes.push_back(entry.key());
    }
  }
  warn_of_unknown_settings(folder, file, {file, others},
                           "word_embedding_dimension embedding_dimension include_prompt");
  const Json mode = modes.size() == 1 ? modes[0] : Json();
  if (mode == "pooling_mode_mean_tokens" || mode == "mean") return SentenceHead::Pooling::kMean;
  if (mode == "pooling_mode_cls_token" || mode == "cls") return SentenceHead::Pooling::kCls;
  throw UserError(fmt::format("its pooling is {:.200}; onmt has mean or CLS pooling, one at a time",
                              modes.dump()));
}

HostTensor identity_matrix(std::int64_t size) {
  std::vector<float> values(size * size);
  for (std::int64_t index = 0; index < size; ++index) values[index * size + index] = 1;
  return HostTensor::from_floats({size, size}, std::move(values));
}

void read_dense(const ModelFolder& folder, const std::string& path, int width, SentenceHead& head) {
  const Settings settings = folder.settings(path + "/config.json");
  warn_of_unknown_settings(folder, path + "/config.json", settings,
                           "in_features out_features bias activation_function use_residual "
                           "module_input_name module_output_name");
  for (const char* key : {"module_input_name", "module_output_name"}) {
    if (settings.text(key, "sentence_embedding") == "sentence_embedding") continue;
    throw UserError(fmt::format("its dense layer's {} is not the sentence embedding", key));
  }
  const std::string activation = settings.text("activation_function", "Tanh");
  head.dense_tanh = activation.ends_with("Tanh");
  if (!head.dense_tanh && !activation.ends_with("Identity")) {
    throw UserError(fmt::format("its dense layer uses {:.80}, not Tanh or Identity", activation));
  }
  const TensorMap tensors = folder_tensors(folder, path);
  head.dense["weight"] = required_tensor(tensors, "linear.weight");
  if (settings.flag("bias", true)) head.dense["bias"] = required_tensor(tensors, "linear.bias");
  if (!settings.flag("use_residual", false)) return;
  const bool keeps_width = head.dense["weight"].shape == std::vector<std::int64_t>{width, width};
  head.dense["residual"] =
      keeps_width ? identity_matrix(width) : required_tensor(tensors, "residual.weight");
}

SentenceHead read_modules(const ModelFolder& folder, int width) {
  const Json modules = folder.json("modules.json");
  SentenceHead head;
  std::string previous;
  for (const Json& entry : modules) {
    const Settings module("modules.json", entry);
    const std::string type = module.text("type");
    const std::string name = type.substr(type.rfind('.') + 1);
    if (name == "Pooling" && previous == "Transformer") {
      head.pooling = pooling_mode(folder, module.text("path") + "/config.json");
    } else if (name == "Dense" && previous == "Pooling") {
      read_dense(folder, module.text("path"), width, head);
    } else if (name == "Normalize" && (previous == "Pooling" || previous == "Dense")) {
      head.normalize = true;
    } else if (name != "Transformer" || !previous.empty()) {
      throw UserError(
          fmt::format("its modules.json has {:.80} where onmt cannot run it; it runs Transformer, "
                      "Pooling, then at most one Dense and one Normalize",
                      name));
    }
    previous = name;
  }
  if (modules.size() < 2) throw UserError("its modules.json has no Pooling module");
  return head;
}

// As Sentence Transformers: the limit of each call, else the module's own, else the tokeniser's.
int token_limit(const ModelFolder& folder, int positions) {
  const std::string file = "sentence_bert_config.json";
  const Settings settings = folder.optional_settings(file);
  warn_of_unknown_settings(folder, file, settings,
                           "max_seq_length do_lower_case processing_kwargs transformer_task "
                           "modality_config module_output_name unpad_inputs");
  double limit = settings.real("max_seq_length",
                               folder.tokenizer_config().real("model_max_length", positions));
  const Settings calls = settings.part("processing_kwargs");
  for (const char* scope : {"common", "text"}) {
    warn_of_unknown_settings(folder, file, calls.part(scope),
                             "max_length padding truncation return_tensors");
    limit = calls.part(scope).real("max_length", limit);
  }
  if (limit < 2) throw UserError("its max_seq_length is below 2");
  return static_cast<int>(std::min<double>(limit, positions));
}

void read_model_settings(const ModelFolder& folder, SentenceHead& head) {
  const std::string file = "config_sentence_transformers.json";
  const Settings settings = folder.optional_settings(file);
  warn_of_unknown_settings(
      folder, file, settings,
      "__version__ model_type prompts default_prompt_name similarity_fn_name truncate_dim");
  if (!settings.part("prompts").text(settings.text("default_prompt_name")).empty()) {
    throw UserError(
        "it has a default prompt, which onmt does not add; clear default_prompt_name in "
        "config_sentence_transformers.json and start each line with the prompt");
  }
  head.kept_dims = std::max(settings.integer("truncate_dim", 0), 0);
}

Checkpoint read_sentence_encoder(const ModelFolder& folder) {
  const CodecContents codec = read_encoder_tokenizer(folder);
  ModelConfig model = checked_model(bert_model(folder.config()), codec);
  SentenceHead head = read_modules(folder, model.hidden_size);
  read_model_settings(folder, head);

  TensorMap tensors = bert_tensors(folder);
  // Some tables have rows beyond the tokeniser's last id.
  embedding_table(tensors, "word", model.src_vocab_size, model.hidden_size);
  tensors["embeddings.word_embeddings.weight"].shape[0] = model.src_vocab_size;
  const HostTensor positions = folded_positions(tensors, folder.config(), model.hidden_size);
  tensors["embeddings.position_embeddings.weight"] = positions;
  model.learned_positions = static_cast<int>(positions.shape[0]);
  head.max_tokens = token_limit(folder, model.learned_positions);
  return {.model = model,
          .weights = our_weights(folder, tensors, model, bert_tensor_names(model)),
          .text = codec_blobs(codec),
          .sentence_head = std::move(head)};
}

}  // namespace

Family sentence_encoder_family() {
  return {{"bert", "xlm-roberta"}, "", read_sentence_encoder};
}

}  // namespace onmt
