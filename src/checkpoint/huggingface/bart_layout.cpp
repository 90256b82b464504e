// What the descendants of BART share: Marian, mBART and M2M-100.
#include "checkpoint/huggingface/bart_layout.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "checkpoint/huggingface/settings_files.h"
#include "onmt/base/log.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

constexpr const char* kBartDropouts[] = {"dropout", "attention_dropout", "activation_dropout"};

// `token` if it is shaped like "deu_Latn" or "de_DE", else "".
std::string fairseq_language_code(const std::string& token) {
  const std::size_t bar = token.find('_');
  const auto is_allowed = [](unsigned char byte) { return std::isalnum(byte) != 0 || byte == '_'; };
  const bool shaped = (bar == 2 || bar == 3) && token.size() >= bar + 3 &&
                      std::islower(static_cast<unsigned char>(token[0])) != 0 &&
                      std::isupper(static_cast<unsigned char>(token[bar + 1])) != 0;
  return shaped && std::ranges::all_of(token, is_allowed) ? token : "";
}

}  // namespace

TensorNames bart_tensor_names(const ModelConfig& model) {
  TensorNames names{.shared_table = "model.shared.weight",
                    .encoder_table = "model.encoder.embed_tokens.weight",
                    .decoder_table = "model.decoder.embed_tokens.weight",
                    .output_table = "lm_head.weight",
                    .output_bias = "final_logits_bias",
                    .unused = {"embed_positions"}};  // sinusoids, which we compute
  const auto add_attention = [&](const AttentionNames& ours, const std::string& theirs) {
    names.modules.insert({{ours.query, theirs + ".q_proj"},
                          {ours.keys, theirs + ".k_proj"},
                          {ours.values, theirs + ".v_proj"},
                          {ours.output, theirs + ".out_proj"},
                          {ours.norm, theirs + "_layer_norm"}});
  };
  for (const bool decoder : {false, true}) {
    const StackNames stack(decoder);
    const std::string prefix = "model." + stack.name;
    names.modules.insert({{stack.positions, prefix + ".embed_positions"},
                          {stack.embedding_norm, prefix + ".layernorm_embedding"},
                          {stack.final_norm, prefix + ".layer_norm"}});
    for (int index = 0; index < (decoder ? model.dec_layers : model.enc_layers); ++index) {
      const LayerNames ours = stack.layer(index);
      const std::string layer = fmt::format("{}.layers.{}.", prefix, index);
      add_attention(ours.self_attention, layer + "self_attn");
      if (decoder) add_attention(ours.cross_attention, layer + "encoder_attn");
      names.modules.insert({{ours.feed_forward.input, layer + "fc1"},
                            {ours.feed_forward.output, layer + "fc2"},
                            {ours.feed_forward.norm, layer + "final_layer_norm"}});
    }
  }
  return names;
}

ModelConfig bart_model(const Settings& config, const std::string& usual_activation,
                       bool usually_scaled) {
  const auto of_both_stacks = [&](const std::string& size) {
    const int value = config.integer("encoder_" + size);
    if (value == config.integer("decoder_" + size)) return value;
    throw UserError(fmt::format("its encoder_{0} and decoder_{0} differ", size));
  };
  ModelConfig model{.enc_layers = config.integer("encoder_layers"),
                    .dec_layers = config.integer("decoder_layers"),
                    .hidden_size = config.integer("d_model"),
                    .heads = of_both_stacks("attention_heads"),
                    .transformer_ff = of_both_stacks("ffn_dim"),
                    .add_qkvbias = true,
                    .add_ffnbias = true,
                    .norm_eps = 1e-5,
                    .share_embeddings = true,
                    .share_decoder_embeddings = config.flag("tie_word_embeddings", true),
                    .position_encoding = true,
                    .scale_embeddings = config.flag("scale_embedding", usually_scaled)};
  read_activation(config.text("activation_function", usual_activation), false, model);
  return model;
}

Json bart_config(const Checkpoint& checkpoint, const std::string& model_type,
                 const std::string& architecture, const Json& generation) {
  const ModelConfig& model = checkpoint.model;
  Json config = {{"model_type", model_type},
                 {"architectures", Json::array({architecture})},
                 {"is_encoder_decoder", true},
                 {"vocab_size", model.src_vocab_size},
                 {"d_model", model.hidden_size},
                 {"activation_function", activation_name(model)},
                 {"scale_embedding", model.scale_embeddings},
                 {"tie_word_embeddings", model.share_decoder_embeddings}};
  for (const std::string stack : {"encoder", "decoder"}) {
    config[stack + "_layers"] = stack == "encoder" ? model.enc_layers : model.dec_layers;
    config[stack + "_attention_heads"] = model.heads;
    config[stack + "_ffn_dim"] = model.transformer_ff;
    config[stack + "_layerdrop"] = 0.0;
  }
  for (const char* name : kBartDropouts) {
    if (const double rate = dropout_rate(checkpoint, name, -1); rate >= 0) config[name] = rate;
  }
  copy_token_ids(generation, config);
  return config;
}

OptionValues bart_dropout(const Settings& config) {
  OptionValues options;
  for (const char* name : kBartDropouts) {
    if (config.has(name)) options[name] = {fmt::format("{}", config.real(name, 0))};
  }
  if (config.real("encoder_layerdrop", 0) > 0 || config.real("decoder_layerdrop", 0) > 0) {
    log::info(
        "The model's encoder_layerdrop and decoder_layerdrop are ignored: training skips no "
        "layers");
  }
  return options;
}

CodecContents finish_fairseq_tokenizer(const ModelFolder& folder, TokenizerReader& reader, int rows,
                                       std::string (*code_of)(const std::string&)) {
  reader.finish_vocabulary(rows);
  reader.read_translation_ids();
  reader.special_id(Side::kSource, "bos_token", std::string(kStartToken));
  SpecialIds& ids = reader.contents().ids;
  if (!folder.generation().has("decoder_start_token_id")) ids.decoder_start = ids.target_end;
  read_language_tokens(folder, reader.contents(), code_of);
  return std::move(reader.contents());
}

CodecContents read_fairseq_tokenizer(const ModelFolder& folder, int rows,
                                     std::string_view languages) {
  TokenizerReader reader(folder, CodecKind::kSentencePiece);
  reader.read_pieces(kFairseqPieces, PieceIds::kFairseq);
  int id = reader.size();
  reader.read_added_tokens();
  Tokens tokens = languages.empty() ? reader.listed_special_tokens() : Tokens();
  for (const std::string_view code : split_words(languages)) tokens.emplace_back(code);
  for (const std::string& token : tokens) reader.add_default_token(id++, token);
  if (id < rows) reader.add_default_token(id, "<mask>");
  return finish_fairseq_tokenizer(folder, reader, rows, fairseq_language_code);
}

std::string tokenizer_class(const ModelFolder& folder) {
  return folder.tokenizer_config().text("tokenizer_class", folder.config().text("tokenizer_class"));
}

}  // namespace onmt
