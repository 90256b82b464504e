// T5 (Raffel et al. 2020) and the models built like it: mT5, Flan-T5 and MADLAD-400.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/huggingface/settings_files.h"
#include "checkpoint/mapped_tensor.h"
#include "checkpoint/weight_names.h"
#include "onmt/text/unicode.h"
#include "text/codec/tokenizer_reader.h"

namespace onmt {
namespace {

constexpr const char* kTaskPattern = "translate {src} to {tgt}:";
constexpr const char* kMadladPattern = "<2{tgt}>";
constexpr std::string_view kSentinelStart = "<extra_id_";

TensorNames t5_tensor_names(const ModelConfig& model) {
  TensorNames names{.shared_table = "shared.weight",
                    .encoder_table = "encoder.embed_tokens.weight",
                    .decoder_table = "decoder.embed_tokens.weight",
                    .output_table = "lm_head.weight",
                    .unused = {"EncDecAttention.relative_attention_bias"}};
  const auto add_attention = [&](const AttentionNames& ours, const std::string& sublayer,
                                 const char* kind) {
    names.modules.insert({{ours.query, sublayer + kind + ".q"},
                          {ours.keys, sublayer + kind + ".k"},
                          {ours.values, sublayer + kind + ".v"},
                          {ours.output, sublayer + kind + ".o"},
                          {ours.norm, sublayer + "layer_norm"}});
  };
  for (const bool decoder : {false, true}) {
    const StackNames stack(decoder);
    names.modules[stack.bucket_table] =
        stack.name + ".block.0.layer.0.SelfAttention.relative_attention_bias";
    names.modules[stack.final_norm] = stack.name + ".final_layer_norm";
    for (int index = 0; index < (decoder ? model.dec_layers : model.enc_layers); ++index) {
      const LayerNames ours = stack.layer(index);
      const std::string block = fmt::format("{}.block.{}.layer.", stack.name, index);
      add_attention(ours.self_attention, block + "0.", "SelfAttention");
      if (decoder) add_attention(ours.cross_attention, block + "1.", "EncDecAttention");
      const std::string last = block + (decoder ? "2." : "1.");
      names.modules.insert(
          {{ours.feed_forward.input, last + "DenseReluDense.wi" + (model.gated() ? "_0" : "")},
           {ours.feed_forward.gated_input, last + "DenseReluDense.wi_1"},
           {ours.feed_forward.output, last + "DenseReluDense.wo"},
           {ours.feed_forward.norm, last + "layer_norm"}});
    }
  }
  return names;
}

// `own_output` says that the files hold an output table besides the embedding. transformers 4
// scales the decoder's result when the tables are tied; version 5 calls all of them tied, and keeps
// that choice in scale_decoder_outputs.
ModelConfig t5_model(const Settings& config, bool own_output) {
  const bool mt5 = config["model_type"] == "mt5";
  const bool called_tied = config.flag("tie_word_embeddings", !mt5);
  const bool tied = called_tied && !own_output;
  const int layers = config.integer("num_layers");
  ModelConfig model{.enc_layers = layers,
                    .dec_layers = config.integer("num_decoder_layers", layers),
                    .hidden_size = config.integer("d_model"),
                    .heads = config.integer("num_heads"),
                    .transformer_ff = config.integer("d_ff"),
                    .layer_norm = NormKind::kRms,
                    .norm_eps = config.real("layer_norm_epsilon", 1e-6),
                    .share_embeddings = true,
                    .share_decoder_embeddings = tied,
                    .family = mt5 ? "mt5" : "t5",
                    .head_dim = config.integer("d_kv", 64),
                    .scale_attention = false,
                    .position_buckets = config.integer("relative_attention_num_buckets", 32),
                    .bucket_max_distance = config.integer("relative_attention_max_distance", 128),
                    .final_dropout = true,
                    .scale_output = config.flag("scale_decoder_outputs", mt5 ? tied : called_tied),
                    .train_output_bias = false,
                    .overflows_fp16 = true};
  const std::string kind = config.text("feed_forward_proj", mt5 ? "gated-gelu" : "relu");
  const bool gated = kind.starts_with("gated-");
  read_activation(
      config.text("dense_act_fn", kind == "gated-gelu" ? "gelu_new" : kind.substr(gated ? 6 : 0)),
      gated, model);
  return model;
}

// T5's languages are those of its tasks, such as translation_en_to_de. Returns the first such task.
Settings read_tasks(const ModelFolder& folder, Languages& languages) {
  const Languages form{.marks = LanguageMarks::kSourcePrefix, .pattern = kTaskPattern};
  const Settings tasks = folder.config().part("task_specific_params");
  Settings first;
  for (const auto& entry : tasks.json().items()) {
    const std::vector<std::string_view> words = split(entry.key(), "_");
    if (words.size() != 4 || words[0] != "translation") continue;
    const Settings task = tasks.part(entry.key());
    const std::string text = task.text("prefix");
    const auto prefix = form.prefix_of(text);
    if (!prefix || prefix->text != trim_end(text)) {
      folder.warn(fmt::format(
          "the task {:.60} is ignored, since its prefix is not like '{}'; give it as -src_prefix",
          entry.key(), form.prefix({"English", "German"})));
      continue;
    }
    if (languages.pattern.empty()) {
      languages = form;
      first = task;
    }
    languages.add(Side::kSource, std::string(words[1]), prefix->names.source);
    languages.add(Side::kTarget, std::string(words[3]), prefix->names.target);
  }
  return first;
}

CodecContents read_t5_tokenizer(const ModelFolder& folder, int rows) {
  TokenizerReader reader(folder, CodecKind::kSentencePiece);
  reader.read_pieces("spiece.model", PieceIds::kOwn);
  const int pieces = reader.size();
  reader.read_added_tokens();
  // Sentinels follow the pieces, counting down.
  const int sentinels = folder.tokenizer_config().integer("extra_ids", 100);
  for (int index = 0; index < std::min(sentinels, rows - pieces); ++index) {
    reader.add_default_token(pieces + index,
                             fmt::format("{}{}>", kSentinelStart, sentinels - 1 - index));
  }
  reader.finish_vocabulary(rows);
  reader.read_translation_ids();

  // MADLAD-400 has a piece for each target language.
  reader.read_target_tags(kMadladPattern);
  return std::move(reader.contents());
}

Checkpoint read_t5(const ModelFolder& folder) {
  const TensorMap tensors = folder_tensors(folder);
  const TensorNames names = t5_tensor_names({});
  CodecContents codec = read_t5_tokenizer(folder, table_rows(folder, tensors, names.tables()));
  const Settings task =
      codec.languages.pattern.empty() ? read_tasks(folder, codec.languages) : Settings();
  const ModelConfig model =
      checked_model(t5_model(folder.config(), has_own_output_table(tensors, names)), codec);
  const Words rate = {fmt::format("{}", folder.config().real("dropout_rate", 0.1))};
  return {.model = model,
          .weights = our_weights(folder, tensors, model, t5_tensor_names(model)),
          .text = codec_blobs(codec),
          .options = {{"dropout", rate}, {"attention_dropout", rate}, {"activation_dropout", rate}},
          .decoding_defaults = read_decoding(folder, codec, task)};
}

Json t5_tasks(const Languages& languages, const Json& generation) {
  Json tasks = Json::object();
  for (std::size_t from = 0; from < languages.codes.source.size(); ++from) {
    for (std::size_t to = 0; to < languages.codes.target.size(); ++to) {
      const Sided<std::string> codes = {languages.codes.source[from], languages.codes.target[to]};
      if (codes.source == codes.target) continue;
      tasks[fmt::format("translation_{}_to_{}", codes.source, codes.target)] = {
          {"prefix",
           languages.prefix({languages.names.source[from], languages.names.target[to]}) + " "},
          {"num_beams", generation["num_beams"]},
          {"max_length", generation["max_length"]}};
    }
  }
  return tasks;
}

// Every version of transformers agrees on an untied table that includes the decoder's scale.
HostTensor output_table_with_scale(const Checkpoint& checkpoint) {
  const HostTensor& table = checkpoint.weights.at(stored_name(checkpoint.model, kGeneratorWeight));
  if (!checkpoint.model.scale_output) return table;
  std::vector<float> values = table.floats();
  const float scale = 1 / std::sqrt(static_cast<float>(checkpoint.model.hidden_size));
  for (float& value : values) value *= scale;
  return converted(HostTensor::from_floats(table.shape, std::move(values)), table.dtype);
}

// `transformers` puts the sentinels that it is told of after the last piece. Once pieces have been
// added after them, they are only special tokens with ids of their own.
void describe_sentinels(const TextCodec& codec, Json& tokenizer) {
  const auto is_sentinel = [](const std::string& token) {
    return token.starts_with(kSentinelStart);
  };
  const bool among_pieces =
      codec.sentencepiece_model(Side::kSource).find(kSentinelStart) != std::string_view::npos;
  Tokens listed = tokenizer.value("additional_special_tokens", Tokens());
  if (among_pieces) {
    std::erase_if(listed, is_sentinel);
    tokenizer["additional_special_tokens"] = listed;
  }
  tokenizer["extra_ids"] = std::ranges::count_if(listed, is_sentinel);
}

void write_t5(const Checkpoint& checkpoint, const TextCodec& codec, FolderFiles& files) {
  const ModelConfig& model = checkpoint.model;
  const bool tied = model.share_decoder_embeddings && model.scale_output && model.family == "t5";
  if (!tied) files.tensors[t5_tensor_names({}).output_table] = output_table_with_scale(checkpoint);
  const std::string activation = activation_name(model);
  const bool usual_gelu = model.gated() && model.tanh_gelu;
  Json& config = files.config = {
      {"model_type", model.family},
      {"architectures", Json::array({model.family == "t5" ? "T5ForConditionalGeneration"
                                                          : "MT5ForConditionalGeneration"})},
      {"is_encoder_decoder", true},
      {"vocab_size", model.src_vocab_size},
      {"d_model", model.hidden_size},
      {"d_kv", model.head_size()},
      {"d_ff", model.transformer_ff},
      {"num_heads", model.heads},
      {"num_layers", model.enc_layers},
      {"num_decoder_layers", model.dec_layers},
      {"relative_attention_num_buckets", model.position_buckets},
      {"relative_attention_max_distance", model.bucket_max_distance},
      {"layer_norm_epsilon", model.norm_eps},
      {"feed_forward_proj", (model.gated() ? "gated-" : "") + (usual_gelu ? "gelu" : activation)},
      {"dense_act_fn", activation},
      {"dropout_rate", dropout_rate(checkpoint, "dropout", 0.1)},
      {"tie_word_embeddings", tied},
      {"scale_decoder_outputs", tied}};
  copy_token_ids(files.generation, config);
  if (codec.languages().pattern == kTaskPattern)
    config["task_specific_params"] = t5_tasks(codec.languages(), files.generation);
  ModelConfig reread = t5_model({"config.json", config}, !tied);
  reread.share_decoder_embeddings = model.share_decoder_embeddings;
  reread.scale_output = model.scale_output;
  require_exportable(checkpoint, reread);

  files.tokenizer = tokenizer_settings(codec, "T5Tokenizer");
  describe_sentinels(codec, files.tokenizer);
  files.bytes["spiece.model"] = codec.sentencepiece_model(Side::kSource);
}

}  // namespace

Family t5_family() {
  return {{"t5", "mt5"}, "T5ForConditionalGeneration", read_t5, t5_tensor_names, write_t5};
}

}  // namespace onmt
