// The stored form of a codec (docs/reference/text.md). Every release reads every earlier format:
// add blobs, and never change the meaning of one.

#include <charconv>
#include <utility>

#include "onmt/base/error.h"
#include "onmt/base/strings.h"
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

// Settings that the first release did not know. They are stored only where they are used, so that
// it can read other models.
void declare_later_settings(OptionTable& table, CodecContents& contents) {
  table.add("special_tokens", &contents.imported.special_tokens, "").keep_commas();
  table.add("spaced_tokens", &contents.imported.spaced_tokens, "").keep_commas();
  table.add("clean_up_spaces", &contents.imported.clean_up_spaces, "");
  table.add("source_prefixes", &contents.source_prefixes, "").keep_commas();
  Languages& languages = contents.languages;
  table.add_enum("language_marks", &languages.marks,
                 {"none", "tokens", "token_at_end", "source_prefix"}, "");
  table.add("language_pattern", &languages.pattern, "");
  for (const Side side : kSides) {
    table.add(side_option(side, "language_codes"), &languages.codes[side], "").keep_commas();
    table.add(side_option(side, "language_names"), &languages.names[side], "").keep_commas();
  }
}

OptionValues unused_later_settings() {
  CodecContents defaults;
  OptionTable table;
  declare_later_settings(table, defaults);
  for (const Side side : kSides) {
    table.add(side_option(side, "lang"), &defaults.recipe.options.transforms.language[side], "");
  }
  defaults.recipe.options.transforms.settings.declare(table);
  return table.values();
}

// Binds everything but the vocabularies and files, so that one list serves reading and writing.
void declare_stored(OptionTable& table, CodecContents& contents) {
  contents.recipe.options.declare(table);
  table.add_enum("kind", &contents.kind,
                 {"opennmt", "marian", "wordpiece", "unigram", "sentencepiece"}, "");
  table.add("implicit_sentencepiece", &contents.recipe.implicit_sentencepiece, "");
  table.add("composes_source", &contents.recipe.composes_source, "");
  table.add("spells_space_mark", &contents.recipe.spells_space_mark, "");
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
  declare_later_settings(table, contents);
}

}  // namespace

Blobs TextCodec::to_blobs() const {
  return codec_blobs(contents());
}

Blobs codec_blobs(CodecContents contents) {
  const Sided<Vocabulary>& vocabularies = contents.vocabularies;
  Blobs blobs{{"format", std::string(kCodecFormat)}};
  for (const Side side : kSides) {
    const auto put = [&](const char* name, std::string bytes) {
      if (!bytes.empty()) blobs[side_option(side, name)] = std::move(bytes);
    };
    const SubwordFiles& files = contents.recipe.files[side];
    const bool is_source = side == Side::kSource;
    if (is_source || vocabularies.source != vocabularies.target) {
      put("tokens", pack_list(vocabularies[side].tokens()));
    }
    if (is_source || files.model != contents.recipe.files.source.model)
      put("subword_model", files.model);
    put("subword_vocab", files.vocab);
    SubwordOptions& paths = contents.recipe.options.subwords[side];
    paths.model = paths.vocab = "";
  }
  OptionTable table;
  declare_stored(table, contents);
  Words settings;
  const OptionValues unused = unused_later_settings();
  for (const auto& [name, words] : table.values()) {
    if (unused.contains(name) && unused.at(name) == words) continue;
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
  const Words settings = unpack_list(value_or_empty(blobs, "settings"), "settings");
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
    contents.recipe.files[side].model = value_or_empty(blobs, side_option(side, "subword_model"));
    contents.recipe.files[side].vocab = value_or_empty(blobs, side_option(side, "subword_vocab"));
  }
  return TextCodec(std::make_shared<State>(std::move(contents)));
}

}  // namespace onmt
