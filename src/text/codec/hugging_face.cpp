// Reads the tokeniser files of a Hugging Face folder.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/base/files.h"
#include "onmt/text/line_reader.h"
#include "text/codec/codec_contents.h"
#include "text/subword/spm_spec.h"
#include "text/unicode.h"

namespace onmt {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxTokenizerFileBytes = std::size_t{1} << 26;
constexpr int kMaxTokenizerNesting = 16;
constexpr int kMaxImportedTokens = 1 << 21;

// Null if `object` has no such member.
const Json& member(const Json& object, const char* name) {
  static const Json kAbsent;
  return object.is_object() && object.contains(name) ? object[name] : kAbsent;
}

template <typename T>
T member_or(const Json& object, const char* name, T fallback) {
  const Json& value = member(object, name);
  return value.is_null() ? fallback : value.get<T>();
}

std::string decode_base64(std::string_view text) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  std::uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    if (kDigits.find(digit) == std::string_view::npos) throw UserError("invalid base64");
    bits = bits << 6 | static_cast<std::uint32_t>(kDigits.find(digit));
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

// Checked on the text: the parser's own hook for this takes quadratic time on long lists.
bool nests_too_deeply(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < json.size() && depth <= kMaxTokenizerNesting; ++at) {
    const char symbol = json[at];
    if (symbol == '\\') ++at;
    if (symbol == '"') in_string = !in_string;
    if (!in_string && (symbol == '[' || symbol == '{')) ++depth;
    if (!in_string && (symbol == ']' || symbol == '}')) --depth;
  }
  return depth > kMaxTokenizerNesting;
}

// An id that no token has gets a name that no text can spell.
void place_token(Tokens& tokens, const Json& id, const std::string& token) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= kMaxImportedTokens) {
    throw UserError("the token '" + token + "' has no usable id");
  }
  const auto index = id.get<std::size_t>();
  while (tokens.size() <= index) tokens.push_back(fmt::format("<unused {}>", tokens.size()));
  tokens[index] = token;
}

Tokens tokens_by_id(const Json& ids) {
  if (!ids.is_object()) throw UserError("the vocabulary does not map tokens to ids");
  Tokens tokens;
  for (const auto& entry : ids.items()) place_token(tokens, entry.value(), entry.key());
  return tokens;
}

// The stages of a tokenizer.json section, which may be one or a sequence.
std::vector<const Json*> stages_of(const Json& section, const char* list) {
  if (section.is_null()) return {};
  if (member(section, "type") != "Sequence") return {&section};
  std::vector<const Json*> stages;
  for (const Json& stage : member(section, list)) stages.push_back(&stage);
  return stages;
}

void check_stages(const std::vector<const Json*>& stages, const Words& supported) {
  for (const Json* stage : stages) {
    const auto type = member_or<std::string>(*stage, "type", "");
    // Collapsing spaces changes nothing, since the text is split on them.
    const bool harmless =
        type != "Replace" || member(member(*stage, "pattern"), "Regex") == " {2,}";
    if (!harmless || std::ranges::count(supported, type) == 0) {
      throw UserError("tokenizer.json has the stage '" + type + "', which is not supported");
    }
  }
}

class TokenizerFolder {
 public:
  explicit TokenizerFolder(std::string path)
      : path_(std::move(path)),
        config_(optional_json("config.json")),
        settings_(optional_json("tokenizer_config.json")) {}

  CodecContents read() {
    if (member(config_, "model_type") == "marian" || has("source.spm")) {
      read_marian();
      return std::move(contents_);
    }
    if (has("tokenizer.json")) {
      read_tokenizer_json(json("tokenizer.json"));
    } else if (has("vocab.txt")) {
      read_vocab_txt();
    } else if (has("sentencepiece.bpe.model")) {
      read_fairseq_sentencepiece();
    } else {
      throw UserError("it has no tokenizer.json, vocab.txt, sentencepiece.bpe.model or source.spm");
    }
    finish_encoder();
    return std::move(contents_);
  }

 private:
  bool has(const std::string& name) const { return access(file(name).c_str(), F_OK) == 0; }
  std::string file(const std::string& name) const { return path_ + "/" + name; }

  std::string bytes(const std::string& name) const {
    if (!has(name)) throw UserError(name + " is missing; download the whole model");
    return read_file(file(name), kMaxTokenizerFileBytes);
  }

  Json json(const std::string& name) const {
    const std::string text = bytes(name);
    Json parsed = Json::parse(nests_too_deeply(text) ? "" : text, nullptr, false);
    if (!parsed.is_object()) throw UserError(name + " is not a JSON object; download it again");
    return parsed;
  }

  Json optional_json(const std::string& name) const { return has(name) ? json(name) : Json(); }

  std::string sentencepiece_bytes(const std::string& name) const {
    std::string model = bytes(name);
    if (!SpmSpec().parse(model)) {
      throw UserError(name + " is not a SentencePiece model; download it again");
    }
    return model;
  }

  std::string special_name(const char* role, const char* usual) const {
    const Json& named = member(settings_, role);
    return named.is_string() ? named.get<std::string>()
                             : member_or<std::string>(named, "content", usual);
  }

  TokenId special_id(Side side, const char* role, const char* usual) {
    const std::string token = special_name(role, usual);
    const TokenId id = contents_.vocabularies[side].find(token);
    if (id == kNoToken) throw UserError("the vocabulary lacks '" + token + "'");
    Tokens& whole = contents_.imported.whole_tokens;
    if (std::ranges::count(whole, token) == 0) whole.push_back(token);
    return id;
  }

  void add_whole_token(Tokens& tokens, const Json& id, const std::string& token) {
    place_token(tokens, id, token);
    contents_.imported.whole_tokens.push_back(token);
  }

  // Where there is no tokenizer.json to list them.
  void read_added_tokens(Tokens& tokens) {
    const Json added = optional_json("added_tokens.json");
    for (const auto& entry : added.items()) add_whole_token(tokens, entry.value(), entry.key());
  }

  void read_marian() {
    contents_.kind = CodecKind::kMarian;
    contents_.recipe.files = {{sentencepiece_bytes("source.spm")},
                              {sentencepiece_bytes("target.spm")}};
    Tokens source = tokens_by_id(json("vocab.json"));
    read_added_tokens(source);
    contents_.vocabularies.source = Vocabulary(std::move(source));
    contents_.vocabularies.target = member_or(settings_, "separate_vocabs", false)
                                        ? Vocabulary(tokens_by_id(json("target_vocab.json")))
                                        : contents_.vocabularies.source;
    SpecialIds& ids = contents_.ids;
    for (const Side side : kSides) {
      ids.unknown[side] = special_id(side, "unk_token", "<unk>");
      ids.padding[side] = special_id(side, "pad_token", "<pad>");
    }
    ids.source_end = special_id(Side::kSource, "eos_token", "</s>");
    ids.target_end = special_id(Side::kTarget, "eos_token", "</s>");
    ids.decoder_start = member_or(config_, "decoder_start_token_id", ids.padding.target);
    ids.never_emit = {ids.padding.target};
    const Json generation = optional_json("generation_config.json");
    for (const Json& banned :
         member(generation.is_null() ? config_ : generation, "bad_words_ids")) {
      const auto phrase = banned.get<TokenIds>();
      if (phrase.size() != 1) throw UserError("bad_words_ids of several tokens are not supported");
      if (phrase[0] != ids.target_end && phrase[0] != ids.padding.target) {
        ids.never_emit.push_back(phrase[0]);
      }
    }
  }

  void read_tokenizer_json(const Json& tokenizer) {
    const Json& model = member(tokenizer, "model");
    const auto normalizers = stages_of(member(tokenizer, "normalizer"), "normalizers");
    const auto splitters = stages_of(member(tokenizer, "pre_tokenizer"), "pretokenizers");
    if (member(model, "vocab").is_array()) {
      check_stages(normalizers, {"Precompiled", "Replace", "Strip"});
      check_stages(splitters, {"WhitespaceSplit", "Metaspace"});
      read_unigram_json(model, normalizers);
    } else if (member(model, "continuing_subword_prefix") == "##" && normalizers.size() == 1 &&
               member(model, "max_input_chars_per_word") == kMaxWordPieceCharacters) {
      check_stages(normalizers, {"BertNormalizer"});
      check_stages(splitters, {"BertPreTokenizer"});
      tokens_ = tokens_by_id(member(model, "vocab"));
      configure_wordpiece(*normalizers[0]);
    } else {
      throw UserError("tokenizer.json is neither BERT's WordPiece nor XLM-R's unigram model");
    }
    for (const Json& added : member(tokenizer, "added_tokens")) {
      add_whole_token(tokens_, member(added, "id"), member(added, "content").get<std::string>());
    }
  }

  void read_unigram_json(const Json& model, const std::vector<const Json*>& normalizers) {
    SpmSpec spec{.byte_fallback = member_or(model, "byte_fallback", false)};
    for (const Json& entry : member(model, "vocab")) {
      spec.pieces.push_back({entry.at(0).get<std::string>(), entry.at(1).get<float>()});
    }
    spec.pieces.at(member(model, "unk_id").get<std::size_t>()).type = SpmSpec::Type::kUnknown;
    for (const Json* stage : normalizers) {
      spec.character_map +=
          decode_base64(member_or<std::string>(*stage, "precompiled_charsmap", ""));
    }
    configure_unigram(spec);
  }

  void read_vocab_txt() {
    LineReader reader(file("vocab.txt"));
    for (std::string_view line; reader.next(line);) tokens_.emplace_back(trim_end(line));
    read_added_tokens(tokens_);
    configure_wordpiece({});
  }

  // fairseq puts <s> and <pad> in front of </s> and <unk>, and <mask> last.
  void read_fairseq_sentencepiece() {
    SpmSpec spec;
    spec.parse(sentencepiece_bytes("sentencepiece.bpe.model"));
    spec.pieces.at(2) = {"<unk>", 0, SpmSpec::Type::kUnknown};
    spec.pieces[1] = {"</s>", 0, SpmSpec::Type::kControl};
    spec.pieces[0] = {"<pad>", 0, SpmSpec::Type::kControl};
    spec.pieces.insert(spec.pieces.begin(), {"<s>", 0, SpmSpec::Type::kControl});
    spec.pieces.push_back({"<mask>", 0, SpmSpec::Type::kControl});
    configure_unigram(spec);
    read_added_tokens(tokens_);
  }

  // As in `transformers`, tokenizer_config.json wins over tokenizer.json.
  void configure_wordpiece(const Json& normalizer) {
    contents_.kind = CodecKind::kWordPiece;
    const auto flag = [&](const char* setting, const char* in_normalizer, bool usual) {
      return member_or(settings_, setting, member_or(normalizer, in_normalizer, usual));
    };
    ImportedSettings& imported = contents_.imported;
    imported.lowercase = flag("do_lower_case", "lowercase", true);
    imported.strip_accents = flag("strip_accents", "strip_accents", imported.lowercase);
    imported.split_ideographs = flag("tokenize_chinese_chars", "handle_chinese_chars", true);
  }

  void configure_unigram(const SpmSpec& spec) {
    if (spec.algorithm != SpmSpec::Algorithm::kUnigram || spec.byte_fallback) {
      throw UserError("only a unigram model without byte fallback, as XLM-R's, is supported");
    }
    contents_.kind = CodecKind::kUnigram;
    contents_.recipe.files.source.model = spec.serialize();
    for (const SpmSpec::Piece& piece : spec.pieces) tokens_.push_back(piece.text);
  }

  void finish_encoder() {
    const bool bert = contents_.kind == CodecKind::kWordPiece;
    contents_.vocabularies.target = contents_.vocabularies.source = Vocabulary(std::move(tokens_));
    SpecialIds& ids = contents_.ids;
    for (const Side side : kSides) {
      ids.unknown[side] = special_id(side, "unk_token", bert ? "[UNK]" : "<unk>");
      ids.padding[side] = special_id(side, "pad_token", bert ? "[PAD]" : "<pad>");
    }
    ids.source_start = special_id(Side::kSource, "cls_token", bert ? "[CLS]" : "<s>");
    ids.source_end = special_id(Side::kSource, "sep_token", bert ? "[SEP]" : "</s>");
    const std::string mask = special_name("mask_token", bert ? "[MASK]" : "<mask>");
    if (contents_.vocabularies.source.find(mask) != kNoToken) {
      special_id(Side::kSource, "mask_token", mask.c_str());
    }
    contents_.imported.lowercase_input =
        member_or(optional_json("sentence_bert_config.json"), "do_lower_case", false);
  }

  std::string path_;
  Json config_;
  Json settings_;
  Tokens tokens_;  // an encoder's, while they are being read
  CodecContents contents_;
};

}  // namespace

CodecContents read_hugging_face_tokenizer(const std::string& folder) {
  const auto refusal = [&](const std::string& problem) {
    return UserError("cannot use the tokeniser of " + folder + ": " + problem);
  };
  try {
    return TokenizerFolder(folder).read();
  } catch (const UserError& error) {
    throw refusal(error.what());
  } catch (const Json::exception& error) {
    throw refusal(std::string("a field is malformed: ") + error.what());
  } catch (const std::out_of_range&) {
    throw refusal("its special tokens are not in its vocabulary");
  }
}

}  // namespace onmt
