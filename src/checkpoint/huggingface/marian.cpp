// Hugging Face MarianMT folders, in both directions.
#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/exporters.h"
#include "checkpoint/huggingface/folder.h"
#include "checkpoint/native/safetensors.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/files.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

constexpr int kMarianMaxLength = 512;
constexpr const char* kSharedTable = "model.shared.weight";
constexpr const char* kEncoderTable = "model.encoder.embed_tokens.weight";
constexpr const char* kDecoderTable = "model.decoder.embed_tokens.weight";
constexpr const char* kOutputTable = "lm_head.weight";
constexpr const char* kOutputBias = "final_logits_bias";

// What every MarianMT model has in common.
OptionValues marian_architecture() {
  return {{"post_norm", {"true"}},         {"add_qkvbias", {"true"}},
          {"add_ffnbias", {"true"}},       {"norm_eps", {"1e-05"}},
          {"position_encoding", {"true"}}, {"position_encoding_type", {"SinusoidalMarian"}}};
}

// Ours to theirs, for all the layers' tensors.
std::map<std::string, std::string> marian_layer_names(const ModelConfig& model) {
  std::map<std::string, std::string> names;
  std::string ours;
  std::string theirs;
  const auto module = [&](const std::string& our_name, const std::string& their_name) {
    for (const char* part : {".weight", ".bias"}) {
      names[fmt::format("{}{}{}", ours, our_name, part)] =
          fmt::format("{}{}{}", theirs, their_name, part);
    }
  };
  const auto attention = [&](const std::string& name, const std::string& norm,
                             const std::string& their_name) {
    module(name + ".linear_query", their_name + ".q_proj");
    module(name + ".linear_keys", their_name + ".k_proj");
    module(name + ".linear_values", their_name + ".v_proj");
    module(name + ".final_linear", their_name + ".out_proj");
    module(norm, their_name + "_layer_norm");
  };
  for (const bool decoder : {false, true}) {
    for (int layer = 0; layer < (decoder ? model.dec_layers : model.enc_layers); ++layer) {
      ours = decoder ? decoder_layer_prefix(layer) : encoder_layer_prefix(layer);
      theirs = fmt::format("model.{}.layers.{}.", decoder ? "decoder" : "encoder", layer);
      attention("self_attn", decoder ? "layer_norm_1" : "layer_norm", "self_attn");
      if (decoder) attention("context_attn", "layer_norm_2", "encoder_attn");
      module("feed_forward.w_1", "fc1");
      module("feed_forward.w_2", "fc2");
      module("feed_forward.layer_norm", "final_layer_norm");
    }
  }
  return names;
}

ModelConfig marian_model(const Value& config, const TextCodec& codec) {
  for (const char* size : {"attention_heads", "ffn_dim"}) {
    if (size_setting(config, fmt::format("encoder_{}", size)) !=
        size_setting(config, fmt::format("decoder_{}", size))) {
      throw Malformed(fmt::format("its encoder_{0} and decoder_{0} differ", size));
    }
  }
  const auto flag = [&](const char* key, bool fallback) {
    return Words{config.get(key, fallback).truthy() ? "true" : "false"};
  };
  OptionValues values = marian_architecture();
  values.insert({{"src_vocab_size", {std::to_string(codec.vocabulary(Side::kSource).size())}},
                 {"tgt_vocab_size", {std::to_string(codec.vocabulary(Side::kTarget).size())}},
                 {"enc_layers", size_setting(config, "encoder_layers")},
                 {"dec_layers", size_setting(config, "decoder_layers")},
                 {"hidden_size", size_setting(config, "d_model")},
                 {"heads", size_setting(config, "encoder_attention_heads")},
                 {"transformer_ff", size_setting(config, "encoder_ffn_dim")},
                 {"pos_ffn_activation_fn",
                  activation_setting(config.get("activation_function", "gelu").text())},
                 {"scale_embeddings", flag("scale_embedding", false)},
                 {"share_embeddings", flag("share_encoder_decoder_embeddings", true)},
                 {"share_decoder_embeddings", flag("tie_word_embeddings", true)}});
  return stored_model_config(values);
}

TensorMap marian_weights(const TensorMap& tensors, const ModelConfig& model) {
  TensorMap weights;
  for (const auto& [ours, theirs] : marian_layer_names(model)) {
    weights[ours] = required_tensor(tensors, theirs);
  }
  // A file may keep a tied table under any one of its names.
  const std::pair<const char*, const char*> tables[] = {{kOutputTable, kGeneratorWeight},
                                                        {kSharedTable, kSourceEmbedding},
                                                        {kEncoderTable, kSourceEmbedding},
                                                        {kDecoderTable, kTargetEmbedding}};
  for (const auto& [theirs, ours] : tables) {
    if (tensors.contains(theirs)) weights[stored_name(model, ours)] = tensors.at(theirs);
  }
  if (!weights.contains(kSourceEmbedding))
    throw Malformed(fmt::format("its weights lack {}", kSharedTable));
  HostTensor bias = tensors.contains(kOutputBias)
                        ? tensors.at(kOutputBias)
                        : HostTensor::from_floats({model.tgt_vocab_size},
                                                  std::vector<float>(model.tgt_vocab_size));
  bias.shape = {static_cast<std::int64_t>(bias.elements())};
  weights[kGeneratorBias] = bias;
  return weights;
}

// Their max_length counts the start token, and they have no limit that depends on the source.
OptionValues marian_decoding(const Value& config, const Value& generation) {
  const auto setting = [&](const char* key, const Value& fallback) {
    return generation.get(key, config.get(key, fallback));
  };
  const std::int64_t length =
      std::max<std::int64_t>(setting("max_length", kMarianMaxLength).integer(), 2);
  return {{"beam_size", {std::to_string(setting("num_beams", 1).integer())}},
          {"max_length", {std::to_string(length - 1)}},
          {"max_length_ratio", {"0"}},
          {"alpha", {fmt::format("{}", setting("length_penalty", 1).real())}}};
}

Value marian_generation(const Checkpoint& checkpoint, const SpecialIds& ids) {
  const auto setting = [&](const std::string& name, const Value& fallback) {
    const auto found = checkpoint.decoding_defaults.find(name);
    const bool stored = found != checkpoint.decoding_defaults.end() && found->second.size() == 1;
    return stored ? parse_json(found->second[0]) : fallback;
  };
  const Value banned = Value::list();
  for (const TokenId id : ids.never_emit) banned.items().push_back(Value::list({id}));
  return Value::dict({{"bad_words_ids", banned.truthy() ? banned : Value()},
                      {"decoder_start_token_id", ids.decoder_start},
                      {"eos_token_id", ids.target_end},
                      {"forced_eos_token_id", ids.target_end},
                      {"pad_token_id", ids.padding.target},
                      {"length_penalty", setting("alpha", 1).real()},
                      {"max_length", setting("max_length", kMarianMaxLength - 1).integer() + 1},
                      {"num_beams", setting("beam_size", 4)},
                      {"renormalize_logits", true}});
}

Value marian_config(const ModelConfig& model, const Value& generation) {
  Value config = Value::dict(
      {{"model_type", "marian"},
       {"architectures", Value::list({"MarianMTModel"})},
       {"is_encoder_decoder", true},
       {"vocab_size", model.src_vocab_size},
       {"decoder_vocab_size", model.tgt_vocab_size},
       {"d_model", model.hidden_size},
       {"encoder_layers", model.enc_layers},
       {"decoder_layers", model.dec_layers},
       {"encoder_attention_heads", model.heads},
       {"decoder_attention_heads", model.heads},
       {"encoder_ffn_dim", model.transformer_ff},
       {"decoder_ffn_dim", model.transformer_ff},
       {"activation_function", model.to_values().at("pos_ffn_activation_fn").at(0)},
       {"max_position_embeddings",
        std::max<std::int64_t>(kMarianMaxLength, generation.at("max_length").integer())},
       {"scale_embedding", model.scale_embeddings},
       {"share_encoder_decoder_embeddings", model.share_embeddings},
       {"tie_word_embeddings", model.share_decoder_embeddings}});
  for (const auto& [key, value] : generation.entries()) {
    if (key.text().ends_with("_token_id")) config.set(key.text(), value);
  }
  return config;
}

void write_marian_weights(const Checkpoint& checkpoint, const std::string& path) {
  const ModelConfig& model = checkpoint.model;
  std::map<std::string, std::string> names = marian_layer_names(model);
  names.insert({{kSourceEmbedding, model.share_embeddings ? kSharedTable : kEncoderTable},
                {kTargetEmbedding, kDecoderTable},
                {kGeneratorWeight, kOutputTable},
                {kGeneratorBias, kOutputBias}});
  StoredTensors tensors;
  for (const auto& [name, tensor] : checkpoint.weights) {
    tensors[names.at(name)] = StoredTensor::of(tensor);
  }
  tensors.at(kOutputBias).shape = {1, model.tgt_vocab_size};
  write_safetensors(path, {{"format", "pt"}}, tensors);
}

Value token_ids(const Vocabulary& vocabulary) {
  Value ids = Value::dict();
  for (const std::string& token : vocabulary.tokens()) {
    ids.entries().emplace_back(token, ids.entries().size());
  }
  return ids;
}

}  // namespace

Checkpoint import_marian(const std::string& folder, const Value& config) {
  const TensorMap tensors = folder_tensors(folder);
  const TextCodec codec = TextCodec::from_hugging_face(folder);
  Checkpoint checkpoint;
  checkpoint.text = codec.to_blobs();
  checkpoint.model = marian_model(config, codec);
  checkpoint.weights = marian_weights(tensors, checkpoint.model);
  checkpoint.decoding_defaults =
      marian_decoding(config, optional_settings(folder, "generation_config.json"));
  return checkpoint;
}

void export_marian(const Checkpoint& checkpoint, const std::string& folder) {
  const TextCodec codec = TextCodec::from_blobs(checkpoint.text);
  OptionValues settings = checkpoint.model.to_values();
  for (const auto& [name, words] : marian_architecture()) settings[name] = words;
  if (codec.kind() != CodecKind::kMarian || settings != checkpoint.model.to_values()) {
    throw UserError(fmt::format(
        "-format huggingface writes MarianMT models, imported or fine-tuned from a folder, and {} "
        "is not one; use -format ctranslate2 or pytorch",
        checkpoint.path));
  }
  const auto write_settings = [&](const char* name, const Value& document) {
    write_file_atomically(fmt::format("{}/{}", folder, name), to_json(document, 2) + "\n");
  };
  const Value generation = marian_generation(checkpoint, codec.special_ids());
  const bool separate = !codec.shares_vocabulary();
  make_folder(folder);
  write_marian_weights(checkpoint, folder + "/model.safetensors");
  write_subword_models(codec, folder);
  write_settings("vocab.json", token_ids(codec.vocabulary(Side::kSource)));
  if (separate) write_settings("target_vocab.json", token_ids(codec.vocabulary(Side::kTarget)));
  write_settings("tokenizer_config.json", Value::dict({{"tokenizer_class", "MarianTokenizer"},
                                                       {"model_max_length", kMarianMaxLength},
                                                       {"separate_vocabs", separate}}));
  write_settings("generation_config.json", generation);
  write_settings("config.json", marian_config(checkpoint.model, generation));
}

}  // namespace onmt
