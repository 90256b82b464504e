// The steps from which each model family's tokeniser is read.
#include "text/codec/tokenizer_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "onmt/base/paths.h"

namespace onmt {
namespace {

constexpr std::uint64_t kMaxImportedTokens = 1 << 21;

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

void pad_with_fillers(Tokens& tokens, std::size_t size) {
  while (tokens.size() < size) tokens.push_back(filler_token(tokens.size()));
}

std::string& token_at(Tokens& tokens, const Json& id, const std::string& token) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= kMaxImportedTokens) {
    throw UserError(fmt::format("the token '{:.80}' has no usable id", token));
  }
  pad_with_fillers(tokens, id.get<std::size_t>() + 1);
  return tokens[id.get<std::size_t>()];
}

Tokens tokens_by_id(const Json& ids) {
  if (!ids.is_object()) throw UserError("the vocabulary does not map tokens to ids");
  Tokens tokens;
  for (const auto& entry : ids.items()) token_at(tokens, entry.value(), entry.key()) = entry.key();
  return tokens;
}

// Settings give a token as a text, or as an object with flags.
std::string token_text(const Json& token) {
  return (token.is_object() ? token.at("content") : token).get<std::string>();
}

// tokenizer.json lists the model's tokens, of which only the first are SentencePiece's.
void keep_own_pieces(SpmSpec& spec, const Json& added_tokens, PieceIds layout) {
  std::map<std::string, bool> added;
  for (const Json& token : added_tokens) added[token_text(token)] = token.value("special", false);
  std::vector<SpmSpec::Piece>& pieces = spec.pieces;
  while (!pieces.empty() && added.contains(pieces.back().text)) pieces.pop_back();
  for (SpmSpec::Piece& piece : pieces) {
    const auto found = added.find(piece.text);
    if (piece.type == SpmSpec::Type::kNormal && found != added.end() && found->second) {
      piece.type = SpmSpec::Type::kControl;
    }
  }
  if (layout == PieceIds::kFairseq && pieces.size() > 4) {
    pieces[1] = pieces[0];
    pieces[0] = pieces[3];
    pieces.erase(pieces.begin() + 3);
  }
}

TokenIds banned_ids(const ModelFolder& folder) {
  const Settings& generation = folder.generation();
  TokenIds ids;
  for (const Json& id : generation["suppress_tokens"]) ids.push_back(id.get<TokenId>());
  for (const Json& phrase : generation["bad_words_ids"]) {
    if (phrase.size() == 1) {
      ids.push_back(phrase.at(0).get<TokenId>());
    } else {
      folder.warn("bad_words_ids of several tokens are ignored");
    }
  }
  return ids;
}

}  // namespace

std::vector<Settings> tokenizer_stages(const Settings& tokenizer, const std::string& section,
                                       const std::string& list, const Words& supported) {
  if (!tokenizer.has(section)) return {};
  std::vector<Settings> stages = {tokenizer.part(section)};
  if (stages[0]["type"] == "Sequence") {
    const Settings sequence = std::exchange(stages, {})[0];
    for (const Json& stage : sequence[list]) stages.emplace_back("tokenizer.json", stage);
  }
  for (const Settings& stage : stages) {
    const std::string type = stage.text("type");
    // Collapsing spaces changes nothing, since the text is split on them.
    const bool harmless = type != "Replace" || stage.part("pattern")["Regex"] == " {2,}";
    if (!harmless || std::ranges::count(supported, type) == 0) {
      throw UserError(
          fmt::format("tokenizer.json has the stage '{:.40}', which is not supported", type));
    }
  }
  return stages;
}

TokenizerReader::TokenizerReader(const ModelFolder& folder, CodecKind kind)
    : folder_(folder), contents_{.kind = kind} {}

const Settings& TokenizerReader::tokenizer_json() {
  if (!tokenizer_json_) tokenizer_json_ = folder_.settings("tokenizer.json");
  return *tokenizer_json_;
}

std::string TokenizerReader::sentencepiece_file(const std::string& name) const {
  std::string model = folder_.bytes(name);
  if (!SpmSpec().parse(model)) {
    throw UserError(name + " is not a SentencePiece model; download it again");
  }
  return model;
}

SpmSpec TokenizerReader::pieces_of_tokenizer_json() {
  const Settings model = tokenizer_json().part("model");
  SpmSpec spec{.byte_fallback = model.flag("byte_fallback", false)};
  std::string unknown = model.text("unk_token");
  if (model["vocab"].is_array()) {
    for (const Json& entry : model["vocab"]) {
      spec.pieces.push_back({entry.at(0).get<std::string>(), entry.at(1).get<float>()});
    }
    unknown = token_text(model["vocab"].at(model.integer("unk_id")).at(0));
  } else {
    // SentencePiece numbers BPE's pieces in the order of their merges.
    spec.algorithm = SpmSpec::Algorithm::kBpe;
    for (std::string& token : tokens_by_id(model["vocab"])) {
      spec.pieces.push_back({std::move(token), -static_cast<float>(spec.pieces.size())});
    }
  }
  for (SpmSpec::Piece& piece : spec.pieces) {
    const bool is_byte = piece.text.size() == 6 && piece.text.starts_with("<0x");
    if (spec.byte_fallback && is_byte) piece.type = SpmSpec::Type::kByte;
    if (piece.text == unknown) piece.type = SpmSpec::Type::kUnknown;
  }
  tokenizer_stages(tokenizer_json(), "pre_tokenizer", "pretokenizers",
                   {"WhitespaceSplit", "Metaspace"});
  for (const Settings& stage : tokenizer_stages(tokenizer_json(), "normalizer", "normalizers",
                                                {"Precompiled", "Replace", "Strip", "Lowercase"})) {
    spec.character_map += decode_base64(stage.text("precompiled_charsmap"));
    if (stage["type"] == "Lowercase") contents_.imported.lowercase_input = true;
  }
  return spec;
}

void TokenizerReader::set_token_ids(const Json& ids) {
  tokens_ = tokens_by_id(ids);
}

void TokenizerReader::read_pieces(const std::string& name, PieceIds layout) {
  std::string& model = contents_.recipe.files.source.model;
  SpmSpec spec;
  if (folder_.has(name) || !folder_.has("tokenizer.json")) {
    model = sentencepiece_file(name);
    spec.parse(model);
  } else {
    spec = pieces_of_tokenizer_json();
    keep_own_pieces(spec, tokenizer_json()["added_tokens"], layout);
    model = spec.serialize();
  }
  has_pieces_ = true;
  constexpr std::size_t kOwnSpecials = 3;  // <unk>, <s> and </s>
  const bool fairseq = layout == PieceIds::kFairseq;
  tokens_ = fairseq ? Tokens{"<s>", "<pad>", "</s>", "<unk>"} : Tokens{};
  for (std::size_t id = fairseq ? kOwnSpecials : 0; id < spec.pieces.size(); ++id) {
    tokens_.push_back(std::move(spec.pieces[id].text));
  }
}

void TokenizerReader::keep_whole(const std::string& token, bool special) {
  const auto [entry, is_new] = whole_.try_emplace(token, false);
  if (is_new) contents_.imported.whole_tokens.push_back(token);
  const bool decodes =
      contents_.kind == CodecKind::kSentencePiece || contents_.kind == CodecKind::kMarian;
  if (special && !entry->second && decodes) {
    contents_.imported.special_tokens.push_back(token);
  }
  entry->second |= special;
  if (special) std::erase(contents_.imported.spaced_tokens, token);
}

void TokenizerReader::add_token(const Json& id, const std::string& token, bool special,
                                const std::string& file) {
  std::string& place = token_at(tokens_, id, token);
  if (place != token && !is_filler_token(place)) {
    folder_.warn(fmt::format(
        "its files disagree: {} gives the id {} to '{:.40}', and the vocabulary to '{:.40}'. As in "
        "transformers the first wins; if pieces were added, save the tokeniser again",
        file, id.dump(), token, place));
  }
  place = token;
  keep_whole(token, special);
}

// These families' default tokenisers are the `tokenizers` package's. It makes a token of the space
// before an added token, unless it first splits the text on spaces.
bool TokenizerReader::keeps_space_before_added_tokens() {
  if (!has_pieces_ || !folder_.has("tokenizer.json")) return has_pieces_;
  return tokenizer_json()["pre_tokenizer"].dump().find("WhitespaceSplit") == std::string::npos;
}

// `transformers` has kept them in three places over the years.
void TokenizerReader::read_added_tokens() {
  const auto add = [&](const Json& id, const Json& token, const std::string& file) {
    add_token(id, token_text(token), token.value("special", false), file);
    if (!token.value("special", false) && token.value("normalized", true) &&
        !token.value("lstrip", false) && keeps_space_before_added_tokens()) {
      contents_.imported.spaced_tokens.push_back(token_text(token));
    }
    if (token.value("single_word", false)) {
      folder_.warn(fmt::format("single_word of the token '{:.40}' is ignored", token_text(token)));
    }
  };
  const Settings by_id = folder_.tokenizer_config().part("added_tokens_decoder");
  if (tokenizer_json_ || (by_id.json().empty() && folder_.has("tokenizer.json"))) {
    for (const Json& token : tokenizer_json()["added_tokens"])
      add(token.at("id"), token, "tokenizer.json");
  } else {
    for (const auto& entry : by_id.json().items()) {
      add(Json::parse(entry.key().substr(0, 20)), entry.value(), "tokenizer_config.json");
    }
  }
  const Settings by_token = folder_.optional_settings("added_tokens.json");
  for (const auto& entry : by_token.json().items()) {
    if (!whole_.contains(entry.key()))
      add(entry.value(), {{"content", entry.key()}}, "added_tokens.json");
  }
}

void TokenizerReader::add_default_token(int id, const std::string& token) {
  if (!whole_.contains(token)) {
    std::string& place = token_at(tokens_, static_cast<unsigned>(id), token);
    if (place != token && !is_filler_token(place)) return;
    place = token;
  }
  keep_whole(token, true);
}

Tokens TokenizerReader::listed_special_tokens() const {
  Tokens tokens;
  // transformers 5 uses the second name.
  for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const Json& token : folder_.tokenizer_config()[key]) tokens.push_back(token_text(token));
  }
  return tokens;
}

void TokenizerReader::finish_vocabulary(int rows) {
  if (rows > 0 && size() > rows) {
    throw UserError(fmt::format(
        "its files disagree: the tokeniser has {} tokens, up to '{:.40}', but the weights have "
        "only {} rows. After adding tokens, call resize_token_embeddings and save both again",
        size(), tokens_.back(), rows));
  }
  if (rows > size() + kMostSpareRows) {
    folder_.warn(fmt::format(
        "its files disagree: the weights have {} rows, but the tokeniser has only {} tokens. Is it "
        "the one that the model was trained with?",
        rows, size()));
  }
  pad_with_fillers(tokens_, rows);
  const Vocabulary vocabulary(std::exchange(tokens_, {}));
  contents_.vocabularies = {vocabulary, vocabulary};
  for (const std::string& token : listed_special_tokens()) {
    if (vocabulary.find(token) != kNoToken) keep_whole(token, true);
  }
}

std::string TokenizerReader::special_name(const std::string& role, const std::string& usual) const {
  const Json& named = folder_.tokenizer_config()[role];
  return named.is_null() ? usual : token_text(named);
}

TokenId TokenizerReader::special_id(Side side, const std::string& role, const std::string& usual) {
  const std::string token = special_name(role, usual);
  const TokenId id = contents_.vocabularies[side].find(token);
  if (id == kNoToken) throw UserError(fmt::format("the vocabulary lacks '{:.80}'", token));
  keep_whole(token, true);
  return id;
}

void TokenizerReader::read_target_tags(std::string_view pattern) {
  Languages tags{.marks = LanguageMarks::kSourcePrefix, .pattern = std::string(pattern)};
  for (const std::string& token : contents_.vocabularies.source.tokens()) {
    const auto tag = tags.prefix_of(token);
    if (tag && tag->text == token) tags.add(Side::kTarget, tag->names.target, tag->names.target);
  }
  if (!tags.codes.target.empty()) contents_.languages = std::move(tags);
}

void TokenizerReader::read_translation_ids() {
  SpecialIds& ids = contents_.ids;
  for (const Side side : kSides) {
    ids.unknown[side] = special_id(side, "unk_token", "<unk>");
    ids.padding[side] = special_id(side, "pad_token", "<pad>");
  }
  ids.source_end = special_id(Side::kSource, "eos_token", "</s>");
  ids.target_end = special_id(Side::kTarget, "eos_token", "</s>");
  ids.decoder_start = folder_.config().integer(
      "decoder_start_token_id",
      folder_.generation().integer("decoder_start_token_id", ids.padding.target));
  if (const Json& end = folder_.generation()["eos_token_id"];
      !end.is_null() && end != ids.target_end && end != Json::array({ids.target_end})) {
    folder_.warn(fmt::format(
        "its files disagree: eos_token_id is {:.40}, but the tokeniser's end token has the id {}, "
        "which is used",
        end.dump(), ids.target_end));
  }
  ids.never_emit = banned_ids(folder_);
  std::erase(ids.never_emit, ids.target_end);
  if (contents_.kind == CodecKind::kSentencePiece) {
    contents_.imported.clean_up_spaces =
        folder_.tokenizer_config().flag("clean_up_tokenization_spaces", false);
  }
}

}  // namespace onmt
