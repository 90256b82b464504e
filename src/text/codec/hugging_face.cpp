// Reads the tokenisers of MarianMT, BERT and XLM-R folders.
#include <algorithm>
#include <utility>

#include "onmt/text/line_reader.h"
#include "onmt/text/unicode.h"
#include "text/codec/tokenizer_reader.h"

namespace onmt {
namespace {

// Only the settings of a model for one pair hold two ISO codes. Others name groups or series.
void read_marian_labels(const ModelFolder& folder, CodecContents& contents) {
  const Settings& settings = folder.tokenizer_config();
  const Sided<std::string> codes = {settings.text("source_lang"), settings.text("target_lang")};
  if (codes.source.size() != 2 || codes.target.size() != 2) return;
  Sided<std::string>& labels = contents.recipe.options.transforms.language;
  labels = {codes.source, contents.languages.is_marked(Side::kTarget) ? "" : codes.target};
}

// As in `transformers`, tokenizer_config.json wins over tokenizer.json.
void configure_wordpiece(const ModelFolder& folder, const Settings& normalizer,
                         CodecContents& contents) {
  contents.kind = CodecKind::kWordPiece;
  const auto flag = [&](const char* setting, const char* in_normalizer, bool usual) {
    return folder.tokenizer_config().flag(setting, normalizer.flag(in_normalizer, usual));
  };
  ImportedSettings& imported = contents.imported;
  imported.lowercase = flag("do_lower_case", "lowercase", true);
  imported.strip_accents = flag("strip_accents", "strip_accents", imported.lowercase);
  imported.split_ideographs = flag("tokenize_chinese_chars", "handle_chinese_chars", true);
}

void configure_unigram(const SpmSpec& spec, TokenizerReader& reader) {
  if (spec.algorithm != SpmSpec::Algorithm::kUnigram || spec.byte_fallback) {
    throw UserError("only a unigram model without byte fallback, as XLM-R's, is supported");
  }
  reader.contents().recipe.files.source.model = spec.serialize();
  Tokens tokens;
  for (const SpmSpec::Piece& piece : spec.pieces) tokens.push_back(piece.text);
  reader.set_tokens(std::move(tokens));
}

void read_encoder_tokenizer_json(const ModelFolder& folder, TokenizerReader& reader) {
  const Settings& tokenizer = reader.tokenizer_json();
  const Settings model = tokenizer.part("model");
  if (model["vocab"].is_array()) {
    configure_unigram(reader.pieces_of_tokenizer_json(), reader);
    return;
  }
  if (model["continuing_subword_prefix"] != "##" || !tokenizer.has("normalizer") ||
      model["max_input_chars_per_word"] != kMaxWordPieceCharacters) {
    throw UserError("tokenizer.json is neither BERT's WordPiece nor XLM-R's unigram model");
  }
  tokenizer_stages(tokenizer, "pre_tokenizer", "pretokenizers", {"BertPreTokenizer"});
  reader.set_token_ids(model["vocab"]);
  Settings normalizer;
  for (const Settings& stage :
       tokenizer_stages(tokenizer, "normalizer", "normalizers", {"BertNormalizer", "Lowercase"})) {
    if (stage["type"] == "Lowercase") {
      reader.contents().imported.lowercase_input = true;
    } else {
      normalizer = stage;
    }
  }
  configure_wordpiece(folder, normalizer, reader.contents());
}

void read_vocab_txt(const ModelFolder& folder, TokenizerReader& reader) {
  LineReader lines(folder.path_of("vocab.txt"));
  Tokens tokens;
  for (std::string_view line; lines.next(line);) tokens.emplace_back(trim_end(line));
  reader.set_tokens(std::move(tokens));
  configure_wordpiece(folder, {}, reader.contents());
}

// fairseq puts <s> and <pad> in front of </s> and <unk>, and <mask> last.
void read_fairseq_unigram(TokenizerReader& reader) {
  SpmSpec spec;
  spec.parse(reader.sentencepiece_file("sentencepiece.bpe.model"));
  if (spec.pieces.size() < 3) throw UserError("its special tokens are not in its vocabulary");
  spec.pieces[2] = {"<unk>", 0, SpmSpec::Type::kUnknown};
  spec.pieces[1] = {"</s>", 0, SpmSpec::Type::kControl};
  spec.pieces[0] = {"<pad>", 0, SpmSpec::Type::kControl};
  spec.pieces.insert(spec.pieces.begin(), {"<s>", 0, SpmSpec::Type::kControl});
  spec.pieces.push_back({"<mask>", 0, SpmSpec::Type::kControl});
  configure_unigram(spec, reader);
}

}  // namespace

CodecContents read_marian_tokenizer(const ModelFolder& folder, Sided<int> rows) {
  TokenizerReader reader(folder, CodecKind::kMarian);
  CodecContents& contents = reader.contents();
  contents.recipe.files.source.model = reader.sentencepiece_file("source.spm");
  contents.recipe.files.target.model = reader.sentencepiece_file("target.spm");
  reader.set_token_ids(folder.json("vocab.json"));
  reader.read_added_tokens();
  reader.finish_vocabulary(rows.source);
  if (folder.tokenizer_config().flag("separate_vocabs", false)) {
    const Vocabulary source = contents.vocabularies.source;
    reader.set_token_ids(folder.json("target_vocab.json"));
    reader.finish_vocabulary(rows.target);
    contents.vocabularies.source = source;
  }
  reader.read_translation_ids();
  const Vocabulary& target = contents.vocabularies.target;
  TokenIds& banned = contents.ids.never_emit;
  for (TokenId id = 0; id < target.size(); ++id) {
    const bool unwanted = id == contents.ids.padding.target || is_filler_token(target.token(id));
    if (unwanted && std::ranges::count(banned, id) == 0) banned.push_back(id);
  }
  reader.read_target_tags(kMarianTagPattern);
  read_marian_labels(folder, contents);
  return std::move(contents);
}

CodecContents read_encoder_tokenizer(const ModelFolder& folder) {
  TokenizerReader reader(folder, CodecKind::kUnigram);
  if (folder.has("tokenizer.json")) {
    read_encoder_tokenizer_json(folder, reader);
  } else if (folder.has("vocab.txt")) {
    read_vocab_txt(folder, reader);
  } else if (folder.has("sentencepiece.bpe.model")) {
    read_fairseq_unigram(reader);
  } else {
    throw UserError("it has no tokenizer.json, vocab.txt, sentencepiece.bpe.model or source.spm");
  }
  reader.read_added_tokens();
  reader.finish_vocabulary(0);
  CodecContents& contents = reader.contents();
  const bool bert = contents.kind == CodecKind::kWordPiece;
  SpecialIds& ids = contents.ids;
  for (const Side side : kSides) {
    ids.unknown[side] = reader.special_id(side, "unk_token", bert ? "[UNK]" : "<unk>");
    ids.padding[side] = reader.special_id(side, "pad_token", bert ? "[PAD]" : "<pad>");
  }
  ids.source_start = reader.special_id(Side::kSource, "cls_token", bert ? "[CLS]" : "<s>");
  ids.source_end = reader.special_id(Side::kSource, "sep_token", bert ? "[SEP]" : "</s>");
  const std::string mask = reader.special_name("mask_token", bert ? "[MASK]" : "<mask>");
  if (contents.vocabularies.source.find(mask) != kNoToken) {
    reader.special_id(Side::kSource, "mask_token", mask);
  }
  contents.imported.lowercase_input |=
      folder.optional_settings("sentence_bert_config.json").flag("do_lower_case", false);
  return std::move(contents);
}

TextCodec TextCodec::from_hugging_face(const std::string& folder) {
  const auto refusal = [&](const std::string& problem) {
    return UserError("cannot use the tokeniser of " + folder + ": " + problem);
  };
  try {
    const ModelFolder files(folder);
    const bool marian = files.config()["model_type"] == "marian" || files.has("source.spm");
    return from_contents(marian ? read_marian_tokenizer(files, {}) : read_encoder_tokenizer(files));
  } catch (const UserError& error) {
    throw refusal(error.what());
  } catch (const Json::exception& error) {
    throw refusal(std::string("a field is malformed: ") + error.what());
  }
}

}  // namespace onmt
