// MarianMT, the layout of the OPUS-MT models.
#include <algorithm>

#include "checkpoint/huggingface/bart_layout.h"
#include "checkpoint/huggingface/settings_files.h"

namespace onmt {
namespace {

constexpr int kMarianMaxLength = 512;

ModelConfig marian_model(const Settings& config) {
  ModelConfig model = bart_model(config, "gelu", false);
  model.post_norm = true;
  model.position_encoding_type = PositionTable::kMarian;
  model.share_embeddings = config.flag("share_encoder_decoder_embeddings", true);
  return model;
}

Checkpoint read_marian(const ModelFolder& folder) {
  const TensorMap tensors = folder_tensors(folder);
  const ModelConfig model = marian_model(folder.config());
  const TensorNames names = bart_tensor_names({});
  Sided<int> rows;
  rows.source = table_rows(folder, tensors, names.tables());
  rows.target = model.share_embeddings
                    ? rows.source
                    : table_rows(folder, tensors, {names.decoder_table, names.output_table},
                                 "decoder_vocab_size");
  const CodecContents codec = read_marian_tokenizer(folder, rows);
  Checkpoint checkpoint{.model = checked_model(model, codec), .text = codec_blobs(codec)};
  checkpoint.weights =
      our_weights(folder, tensors, checkpoint.model, bart_tensor_names(checkpoint.model));
  checkpoint.decoding_defaults = read_decoding(folder, codec);
  checkpoint.decoding_defaults.insert(
      {{"max_length", {std::to_string(kMarianMaxLength - 1)}}, {"max_length_ratio", {"0"}}});
  return checkpoint;
}

FolderFiles write_marian(const Checkpoint& checkpoint, const TextCodec& codec) {
  const ModelConfig& model = checkpoint.model;
  FolderFiles files{.tensors = their_weights(checkpoint, bart_tensor_names(model))};
  Json& generation = files.settings["generation_config.json"] =
      generation_settings(checkpoint, codec);
  generation["forced_eos_token_id"] = codec.special_ids().target_end;
  generation["renormalize_logits"] = true;

  Json& config = files.settings["config.json"] =
      bart_config(checkpoint, "marian", "MarianMTModel", generation);
  config["decoder_vocab_size"] = model.tgt_vocab_size;
  config["max_position_embeddings"] =
      std::max(kMarianMaxLength, generation["max_length"].get<int>());
  config["share_encoder_decoder_embeddings"] = model.share_embeddings;
  require_exportable(checkpoint, marian_model({"config.json", config}));

  Json& tokenizer = files.settings["tokenizer_config.json"] =
      tokenizer_settings(codec, "MarianTokenizer");
  tokenizer["model_max_length"] = kMarianMaxLength;
  tokenizer["separate_vocabs"] = !codec.shares_vocabulary();
  for (const Side side : kSides) {
    const std::string name = side == Side::kSource ? "source" : "target";
    const std::string& code = codec.chosen_languages().codes[side];
    if (!code.empty()) tokenizer[name + "_lang"] = code;
  }
  files.settings["vocab.json"] = token_ids(codec.vocabulary(Side::kSource));
  if (!codec.shares_vocabulary()) {
    files.settings["target_vocab.json"] = token_ids(codec.vocabulary(Side::kTarget));
  }
  return files;
}

}  // namespace

// Some early OPUS-MT folders have the model_type "bart".
Family marian_family() {
  return {{"marian"}, "MarianMTModel", read_marian, bart_tensor_names, write_marian};
}

}  // namespace onmt
