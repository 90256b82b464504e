// mBART-50 (Tang et al. 2020).
#include "checkpoint/huggingface/bart_layout.h"
#include "checkpoint/huggingface/settings_files.h"
#include "checkpoint/mapped_tensor.h"

namespace onmt {
namespace {

// In the order of their ids. The published folders need not list them.
constexpr std::string_view kMbartLanguages =
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT "
    "lv_LV my_MM ne_NP nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN af_ZA az_AZ bn_IN fa_IR he_IL "
    "hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE ta_IN te_IN "
    "th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI";
// Their position tables start with rows that are never read.
constexpr int kUnreadPositionRows = 2;
constexpr const char* kPositionTables[] = {"model.encoder.embed_positions.weight",
                                           "model.decoder.embed_positions.weight"};

ModelConfig mbart_model(const Settings& config) {
  ModelConfig model = bart_model(config, "gelu", false);
  model.family = "mbart";
  model.embedding_norm = true;
  model.position_encoding_type = PositionTable::kLearned;
  model.learned_positions = config.integer("max_position_embeddings", 1024);
  model.train_positions = true;
  model.train_output_bias = false;
  return model;
}

CodecContents read_mbart_tokenizer(const ModelFolder& folder, int rows) {
  if (tokenizer_class(folder).starts_with("MBartTokenizer")) {
    throw UserError(
        "its tokeniser is that of mBART-25, which marks languages in another way; onmt imports "
        "mBART-50");
  }
  return read_fairseq_tokenizer(folder, rows, kMbartLanguages);
}

HostTensor without_unread_rows(HostTensor table) {
  if (table.shape.size() != 2 || table.shape[0] < kUnreadPositionRows) return table;
  const std::size_t skipped = kUnreadPositionRows * table.shape[1] * size_of(table.dtype);
  table.data = {table.data, table.bytes().data() + skipped};
  table.shape[0] -= kUnreadPositionRows;
  return table;
}

HostTensor with_unread_rows(const HostTensor& table) {
  std::string bytes(kUnreadPositionRows * table.shape[1] * size_of(table.dtype), '\0');
  return owned_tensor(std::move(bytes.append(table.bytes())),
                      {table.shape[0] + kUnreadPositionRows, table.shape[1]}, table.dtype);
}

Checkpoint read_mbart(const ModelFolder& folder) {
  TensorMap tensors = folder_tensors(folder);
  for (const char* name : kPositionTables)
    tensors[name] = without_unread_rows(required_tensor(tensors, name));
  const TensorNames names = bart_tensor_names({});
  const CodecContents codec =
      read_mbart_tokenizer(folder, table_rows(folder, tensors, names.tables()));
  const ModelConfig model = checked_model(mbart_model(folder.config()), codec);
  return {.model = model,
          .weights = our_weights(folder, tensors, model, bart_tensor_names(model)),
          .text = codec_blobs(codec),
          .options = bart_dropout(folder.config()),
          .decoding_defaults = read_decoding(folder, codec)};
}

void write_mbart(const Checkpoint& checkpoint, const TextCodec& codec, FolderFiles& files) {
  for (const char* name : kPositionTables)
    files.tensors[name] = with_unread_rows(files.tensors.at(name));
  files.config =
      bart_config(checkpoint, "mbart", "MBartForConditionalGeneration", files.generation);
  files.config["max_position_embeddings"] = checkpoint.model.learned_positions;
  // CTranslate2's converter reads these.
  files.config["normalize_before"] = files.config["normalize_embedding"] = true;
  require_exportable(checkpoint, mbart_model({"config.json", files.config}));
  files.tokenizer = tokenizer_settings(codec, "MBart50Tokenizer");
  keep_built_in_languages(files.tokenizer, kMbartLanguages);
  files.bytes[kFairseqPieces] = codec.sentencepiece_model(Side::kSource);
}

}  // namespace

Family mbart_family() {
  return {{"mbart"}, "MBartForConditionalGeneration", read_mbart, bart_tensor_names, write_mbart};
}

}  // namespace onmt
