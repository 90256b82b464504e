// M2M-100 (Fan et al. 2021) and NLLB-200 (NLLB Team 2022): one architecture with two tokenisers.
#include "checkpoint/huggingface/bart_layout.h"
#include "checkpoint/huggingface/settings_files.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// In the order of their ids, for each `language_codes` of the tokeniser's settings.
constexpr std::string_view kM2mLanguages =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu "
    "ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms "
    "my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur "
    "uz vi wo xh yi yo zh zu";
constexpr std::string_view kWmt21Languages = "en ha is ja cs ru zh de";

ModelConfig m2m_model(const Settings& config) {
  ModelConfig model = bart_model(config, "relu", true);
  model.family = "m2m_100";
  model.position_encoding_type = PositionTable::kConcat;
  model.first_position = config.integer("pad_token_id", 1) + 1;
  model.train_output_bias = false;
  return model;
}

TensorNames m2m_tensor_names(const ModelConfig& model) {
  TensorNames names = bart_tensor_names(model);
  names.output_bias = "";
  return names;
}

// "de" for "__de__".
std::string m2m_language_code(const std::string& token) {
  const bool shaped = token.size() > 4 && token.starts_with("__") && token.ends_with("__");
  return shaped ? token.substr(2, token.size() - 4) : "";
}

// SentencePiece cuts the text, and vocab.json gives the ids.
CodecContents read_m2m_tokenizer(const ModelFolder& folder, int rows) {
  TokenizerReader reader(folder, CodecKind::kSentencePiece);
  reader.contents().recipe.files.source.model = reader.sentencepiece_file(kFairseqPieces);
  reader.set_token_ids(folder.json("vocab.json"));
  int id = reader.size();
  reader.read_added_tokens();
  const bool wmt21 = folder.tokenizer_config()["language_codes"] == "wmt21";
  for (const std::string_view code : split_words(wmt21 ? kWmt21Languages : kM2mLanguages)) {
    reader.add_default_token(id++, "__" + std::string(code) + "__");
  }
  return finish_fairseq_tokenizer(folder, reader, rows, m2m_language_code);
}

CodecContents read_nllb_tokenizer(const ModelFolder& folder, int rows) {
  CodecContents codec = read_fairseq_tokenizer(folder, rows);
  if (folder.tokenizer_config().flag("legacy_behaviour", false)) {
    codec.languages.marks = LanguageMarks::kTokenAtEnd;
  }
  return codec;
}

Checkpoint read_m2m(const ModelFolder& folder) {
  const TensorMap tensors = folder_tensors(folder);
  const int rows = table_rows(folder, tensors, m2m_tensor_names({}).tables());
  const std::string tokenizer = tokenizer_class(folder);
  const bool nllb = tokenizer.empty() ? !folder.has("vocab.json") : tokenizer.starts_with("Nllb");
  const CodecContents codec =
      nllb ? read_nllb_tokenizer(folder, rows) : read_m2m_tokenizer(folder, rows);
  const ModelConfig model = checked_model(m2m_model(folder.config()), codec);
  return {.model = model,
          .weights = our_weights(folder, tensors, model, m2m_tensor_names(model)),
          .text = codec_blobs(codec),
          .options = bart_dropout(folder.config()),
          .decoding_defaults = read_decoding(folder, codec)};
}

void write_m2m(const Checkpoint& checkpoint, const TextCodec& codec, FolderFiles& files) {
  files.config =
      bart_config(checkpoint, "m2m_100", "M2M100ForConditionalGeneration", files.generation);
  require_exportable(checkpoint, m2m_model({"config.json", files.config}));
  files.bytes[kFairseqPieces] = codec.sentencepiece_model(Side::kSource);

  const Languages& languages = codec.languages();
  const std::string& first_language = languages.names.source.at(0);
  const bool nllb = m2m_language_code(first_language).empty();
  files.tokenizer = tokenizer_settings(codec, nllb ? "NllbTokenizer" : "M2M100Tokenizer");
  if (nllb) {
    files.tokenizer["legacy_behaviour"] = languages.marks == LanguageMarks::kTokenAtEnd;
    return;
  }
  const bool wmt21 = first_language == "__en__";
  files.tokenizer["language_codes"] = wmt21 ? "wmt21" : "m2m100";
  keep_built_in_languages(files.tokenizer, wmt21 ? kWmt21Languages : kM2mLanguages);
  // Their languages' ids start where vocab.json ends.
  Tokens pieces = codec.vocabulary(Side::kSource).tokens();
  pieces.resize(codec.vocabulary(Side::kSource).find(first_language));
  files.settings["vocab.json"] = token_ids(Vocabulary(std::move(pieces)));
}

}  // namespace

Family m2m_100_family() {
  return {{"m2m_100"}, "M2M100ForConditionalGeneration", read_m2m, m2m_tensor_names, write_m2m};
}

}  // namespace onmt
