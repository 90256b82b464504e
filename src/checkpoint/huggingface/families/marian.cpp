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

void write_marian(const Checkpoint& checkpoint, const TextCodec& codec, FolderFiles& files) {
  const ModelConfig& model = checkpoint.model;
  files.generation["forced_eos_token_id"] = codec.special_ids().target_end;
  files.generation["renormalize_logits"] = true;

  Json& config = files.config =
      bart_config(checkpoint, "marian", "MarianMTModel", files.generation);
  config["decoder_vocab_size"] = model.tgt_vocab_size;
  config["max_position_embeddings"] =
      std::max(kMarianMaxLength, files.generation["max_length"].get<int>());
  config["share_encoder_decoder_embeddings"] = model.share_embeddings;
  require_exportable(checkpoint, marian_model({"config.json", config}));

  Json& tokenizer = files.tokenizer = tokenizer_settings(codec, "MarianTokenizer");
  tokenizer["model_max_length"] = kMarianMaxLength;
  tokenizer["separate_vocabs"] = !codec.shares_vocabulary();
  for (const Side side : kSides) {
    const std::string& code = codec.chosen_languages().codes[side];
    if (!code.empty()) tokenizer[side_name(side) + "_lang"] = code;
  }
  files.settings["vocab.json"] = token_ids(codec.vocabulary(Side::kSource));
  if (!codec.shares_vocabulary()) {
    files.settings["target_vocab.json"] = token_ids(codec.vocabulary(Side::kTarget));
  }
}

}  // namespace

// Some early OPUS-MT folders have the model_type "bart".
Family marian_family() {
  return {{"marian"}, "MarianMTModel", read_marian, bart_tensor_names, write_marian};
}

}  // namespace onmt
