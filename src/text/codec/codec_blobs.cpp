// The stored form of a codec (docs/reference/text.md). Every release reads every earlier format:
// add blobs, and never change the meaning of one.

#include <charconv>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/text/codec.h"
#include "text/codec/codec_state.h"

namespace onmt {
namespace {

constexpr std::string_view kCodecFormat = "1";

UserError damaged_blob(const std::string& name) {
  return UserError("the model's stored text settings are damaged ('" + name + "')");
}

// Each item is its length in decimal, a colon, its bytes and an LF.
std::string pack_list(const Words& items) {
  std::string packed;
  for (const std::string& item : items) {
    packed.append(std::to_string(item.size())).append(":").append(item).append("\n");
  }
  return packed;
}

Words unpack_list(std::string_view packed, const std::string& name) {
  Words items;
  while (!packed.empty()) {
    std::size_t length = 0;
    const auto [colon, status] = std::from_chars(packed.begin(), packed.end(), length);
    packed = {colon, packed.end()};
    if (status != std::errc() || packed.size() < 2 || length > packed.size() - 2 ||
        packed.front() != ':' || packed[length + 1] != '\n') {
      throw damaged_blob(name);
    }
    items.emplace_back(packed.substr(1, length));
    packed.remove_prefix(length + 2);
  }
  return items;
}

// Binds everything but the vocabularies and files, so that one list serves reading and writing.
void declare_stored(OptionTable& table, CodecContents& contents) {
  contents.recipe.options.declare(table);
  table.add_enum("kind", &contents.kind, {"opennmt", "marian", "wordpiece", "unigram"}, "");
  table.add("implicit_sentencepiece", &contents.recipe.implicit_sentencepiece, "");
  SpecialIds& ids = contents.ids;
  for (const Side side : kSides) {
    table.add(side_option(side, "unknown_id"), &ids.unknown[side], "");
    table.add(side_option(side, "padding_id"), &ids.padding[side], "");
  }
  table.add("src_start_id", &ids.source_start, "");
  table.add("src_end_id", &ids.source_end, "");
  table.add("tgt_start_id", &ids.decoder_start, "");
  table.add("tgt_end_id", &ids.target_end, "");
  table.add("never_emit_ids", &ids.never_emit, "");
  table.add("whole_tokens", &contents.imported.whole_tokens, "").keep_commas();
  table.add("lowercase_input", &contents.imported.lowercase_input, "");
  table.add("lowercase", &contents.imported.lowercase, "");
  table.add("strip_accents", &contents.imported.strip_accents, "");
  table.add("split_ideographs", &contents.imported.split_ideographs, "");
}

std::string_view blob_or_empty(const Blobs& blobs, const std::string& name) {
  const auto found = blobs.find(name);
  return found == blobs.end() ? std::string_view() : found->second;
}

}  // namespace

Blobs TextCodec::to_blobs() const {
  CodecContents contents = state_->contents;
  Blobs blobs{{"format", std::string(kCodecFormat)}};
  for (const Side side : kSides) {
    const auto put = [&](const char* name, std::string bytes) {
      if (!bytes.empty()) blobs[side_option(side, name)] = std::move(bytes);
    };
    const SubwordFiles& files = recipe().files[side];
    const bool is_source = side == Side::kSource;
    if (is_source || !shares_vocabulary()) put("tokens", pack_list(vocabulary(side).tokens()));
    if (is_source || files.model != recipe().files.source.model) put("subword_model", files.model);
    put("subword_vocab", files.vocab);
    SubwordOptions& paths = contents.recipe.options.subwords[side];
    paths.model = paths.vocab = "";
  }
  OptionTable table;
  declare_stored(table, contents);
  Words settings;
  for (const auto& [name, words] : table.values()) {
    settings.push_back(name);
    settings.push_back(pack_list(words));
  }
  blobs["settings"] = pack_list(settings);
  return blobs;
}

TextCodec TextCodec::from_blobs(const Blobs& blobs) {
  if (!blobs.contains("format")) throw damaged_blob("format");
  if (blobs.at("format") != kCodecFormat) {
    throw UserError("the model's text settings were written by a newer release; upgrade onmt");
  }
  CodecContents contents;
  OptionTable table;
  declare_stored(table, contents);
  const Words settings = unpack_list(blob_or_empty(blobs, "settings"), "settings");
  if (settings.size() % 2 != 0) throw damaged_blob("settings");
  for (std::size_t index = 0; index < settings.size(); index += 2) {
    if (table.find(settings[index]) == nullptr) throw damaged_blob(settings[index]);
    table.set(settings[index], unpack_list(settings[index + 1], settings[index]));
  }
  for (const Side side : kSides) {
    const std::string tokens = side_option(side, "tokens");
    contents.vocabularies[side] = blobs.contains(tokens)
                                      ? Vocabulary(unpack_list(blobs.at(tokens), tokens))
                                      : contents.vocabularies.source;
    contents.recipe.files[side].model = blob_or_empty(blobs, side_option(side, "subword_model"));
    contents.recipe.files[side].vocab = blob_or_empty(blobs, side_option(side, "subword_vocab"));
  }
  return TextCodec(std::make_shared<State>(std::move(contents)));
}

}  // namespace onmt
