// A translation model's generation_config.json and tokenizer_config.json, in both directions.
#include "checkpoint/huggingface/settings_files.h"

#include <fmt/format.h>

#include <algorithm>

#include "onmt/text/unicode.h"

namespace onmt {
namespace {

// Settings that are honoured, or that change nothing but speed, or that matter only with do_sample.
constexpr std::string_view kHarmlessGenerationKeys =
    "num_beams length_penalty max_length max_new_tokens min_length min_new_tokens "
    "no_repeat_ngram_size bad_words_ids suppress_tokens bos_token_id eos_token_id pad_token_id "
    "decoder_start_token_id forced_eos_token_id early_stopping renormalize_logits use_cache "
    "cache_implementation output_attentions output_hidden_states output_scores output_logits "
    "return_dict_in_generate remove_invalid_values temperature top_k top_p typical_p min_p "
    "epsilon_cutoff eta_cutoff num_assistant_tokens num_assistant_tokens_schedule "
    "assistant_confidence_threshold assistant_lookbehind target_lookbehind transformers_version";

// Settings that we lack, with the value at which each does nothing.
Json neutral_generation_values() {
  return {{"do_sample", false},        {"repetition_penalty", 1},
          {"num_beam_groups", 1},      {"encoder_repetition_penalty", 1},
          {"diversity_penalty", 0},    {"encoder_no_repeat_ngram_size", 0},
          {"num_return_sequences", 1}, {"forced_bos_token_id", nullptr}};
}

bool has_language_tokens(const Languages& languages) {
  return languages.marks == LanguageMarks::kTokens || languages.marks == LanguageMarks::kTokenAtEnd;
}

void warn_of_ignored_settings(const ModelFolder& folder, const CodecContents& codec) {
  Json neutral = neutral_generation_values();

  const Settings own_file = folder.optional_settings("generation_config.json");
  for (const auto& entry : own_file.json().items()) {
    const std::string& key = entry.key();
    if (!key.starts_with('_') && !is_listed(key, kHarmlessGenerationKeys))
      neutral.emplace(key, nullptr);
  }
  if (has_language_tokens(codec.languages)) neutral.erase("forced_bos_token_id");
  for (const auto& entry : neutral.items()) {
    const Json& value = folder.generation()[entry.key()];
    if (value.is_null() || value == entry.value() || value == false || value.empty()) continue;
    folder.warn(fmt::format("the generation setting {:.60} = {:.40} is ignored{}", entry.key(),
                            value.dump(),
                            entry.key() == "do_sample" ? "; -random_sampling_topk samples" : ""));
  }
}

}  // namespace

// Their lengths count the start token and any forced one, and none depends on the source.
OptionValues read_decoding(const ModelFolder& folder, const CodecContents& codec,
                           const Settings& task) {
  warn_of_ignored_settings(folder, codec);
  const auto source_of = [&](const char* key) -> const Settings& {
    return task.has(key) ? task : folder.generation();
  };
  const auto integer = [&](const char* key, int fallback) {
    return source_of(key).integer(key, fallback);
  };
  const int forced = has_language_tokens(codec.languages) ? 1 : 0;
  OptionValues values = {
      {"beam_size", {std::to_string(integer("num_beams", 1))}},
      {"alpha", {fmt::format("{}", source_of("length_penalty").real("length_penalty", 1))}}};
  if (const int most = integer("max_new_tokens", integer("max_length", 0) - 1); most >= 0) {
    values["max_length"] = {std::to_string(std::max(most - forced, 1))};
    values["max_length_ratio"] = {"0"};
  }
  if (const int least = integer("min_new_tokens", integer("min_length", 0) - 1) - forced;
      least > 0) {
    values["min_length"] = {std::to_string(least)};
  }
  if (const int order = integer("no_repeat_ngram_size", 0); order > 0) {
    values["block_ngram_repeat"] = {std::to_string(order)};
  }
  return values;
}

Json generation_settings(const Checkpoint& checkpoint, const TextCodec& codec) {
  constexpr int kUsualMaxLength = 512;
  const auto setting = [&](const std::string& name, const Json& fallback) {
    const Words stored = value_or_empty(checkpoint.decoding_defaults, name);
    return stored.size() == 1 ? read_json(stored[0]) : fallback;
  };
  const SpecialIds& ids = codec.special_ids();
  const int uncounted = has_language_tokens(codec.languages()) ? 2 : 1;
  Json settings = {
      {"decoder_start_token_id", ids.decoder_start},
      {"eos_token_id", ids.target_end},
      {"pad_token_id", ids.padding.target},
      {"length_penalty", setting("alpha", 1).get<double>()},
      {"max_length", setting("max_length", kUsualMaxLength - uncounted).get<int>() + uncounted},
      {"num_beams", setting("beam_size", 4)}};
  for (const TokenId id : ids.never_emit) settings["bad_words_ids"].push_back(Json::array({id}));
  if (const int least = setting("min_length", 0).get<int>(); least > 0)
    settings["min_length"] = least + uncounted;
  if (const Json order = setting("block_ngram_repeat", 0); order != 0)
    settings["no_repeat_ngram_size"] = order;
  if (!codec.chosen_languages().marks.target.empty()) {
    settings["forced_bos_token_id"] = codec.target_start().at(0);
  }
  return settings;
}

void copy_token_ids(const Json& generation, Json& config) {
  for (const auto& entry : generation.items()) {
    if (entry.key().ends_with("_token_id") && entry.key() != "forced_bos_token_id") {
      config[entry.key()] = entry.value();
    }
  }
}

void read_language_tokens(const ModelFolder& folder, CodecContents& codec,
                          const std::function<std::string(const std::string&)>& code_of) {
  const Vocabulary& vocabulary = codec.vocabularies.source;
  Languages& languages = codec.languages;
  Tokens tokens = codec.imported.whole_tokens;
  std::ranges::sort(tokens, {}, [&](const std::string& token) { return vocabulary.find(token); });
  for (const std::string& token : tokens) {
    const std::string code = code_of(token);
    if (code.empty()) continue;
    for (const Side side : kSides) languages.add(side, code, token);
    Tokens& special = codec.imported.special_tokens;
    if (std::ranges::count(special, token) == 0) special.push_back(token);
  }
  if (languages.codes.source.empty()) {
    throw UserError(
        "its tokeniser lists no language tokens; tokenizer_config.json or special_tokens_map.json "
        "is missing or incomplete");
  }
  languages.marks = LanguageMarks::kTokens;

  const auto choose = [&](Side side, const std::string& code, const std::string& setting) {
    if (std::ranges::count(languages.codes[side], code) > 0) {
      codec.recipe.options.transforms.language[side] = code;
    } else {
      folder.warn(setting + " is none of the model's languages, and is ignored");
    }
  };
  for (const Side side : kSides) {
    const std::string key = side_option(side, "lang");
    const std::string code = folder.tokenizer_config().text(key);
    if (!code.empty())
      choose(side, code, fmt::format("{} '{:.40}' of tokenizer_config.json", key, code));
  }
  if (const int id = folder.generation().integer("forced_bos_token_id", -1); id >= 0) {
    choose(Side::kTarget, id < vocabulary.size() ? code_of(vocabulary.token(id)) : "",
           fmt::format("forced_bos_token_id {}", id));
  }
}

Json tokenizer_settings(const TextCodec& codec, const std::string& tokenizer_class) {
  const ImportedSettings& imported = codec.contents().imported;
  const Vocabulary& vocabulary = codec.vocabulary(Side::kSource);
  const SpecialIds& ids = codec.special_ids();
  Json settings = {{"tokenizer_class", tokenizer_class},
                   {"unk_token", vocabulary.token(ids.unknown.source)},
                   {"pad_token", vocabulary.token(ids.padding.source)},
                   {"eos_token", vocabulary.token(ids.source_end)},
                   {"clean_up_tokenization_spaces", imported.clean_up_spaces}};
  std::map<TokenId, std::string> whole;
  for (const std::string& token : imported.whole_tokens) whole[vocabulary.find(token)] = token;
  whole.erase(kNoToken);
  for (const auto& [id, token] : whole) {
    const bool has_role =
        id == ids.unknown.source || id == ids.padding.source || id == ids.source_end;
    const bool special = has_role || std::ranges::count(imported.special_tokens, token) > 0;
    const bool drops_space = !special && std::ranges::count(imported.spaced_tokens, token) == 0;
    settings["added_tokens_decoder"][std::to_string(id)] = {
        {"content", token},      {"special", special}, {"normalized", !special},
        {"lstrip", drops_space}, {"rstrip", false},    {"single_word", false}};
    if (special && !has_role && token != kStartToken && token != "<mask>") {
      settings["additional_special_tokens"].push_back(token);
    }
  }
  for (const Side side : kSides) {
    const std::string& code = codec.chosen_languages().codes[side];
    if (has_language_tokens(codec.languages()) && !codec.chosen_languages().marks[side].empty())
      settings[side_option(side, "lang")] = code;
  }
  return settings;
}

void keep_built_in_languages(Json& settings, std::string_view built_in) {
  for (const Side side : kSides) {
    const std::string key = side_option(side, "lang");
    if (!is_listed(settings.value(key, ""), built_in)) settings.erase(key);
  }
}

Json token_ids(const Vocabulary& vocabulary) {
  Json ids = Json::object();
  for (TokenId id = 0; id < vocabulary.size(); ++id) ids.emplace(vocabulary.token(id), id);
  return ids;
}

}  // namespace onmt
