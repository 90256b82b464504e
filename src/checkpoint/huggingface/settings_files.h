// A translation model's generation_config.json and tokenizer_config.json, in both directions.
#pragma once

#include <functional>
#include <string>

#include "checkpoint/huggingface/family.h"

namespace onmt {

// The `translate` options that the folder's search settings stand for. Those of `task` come first.
// Warns of each setting that would change the output and that has no such option.
OptionValues read_decoding(const ModelFolder& folder, const CodecContents& codec,
                           const Settings& task = {});
Json generation_settings(const Checkpoint& checkpoint, const TextCodec& codec);
// Copies the ids of special tokens, which config.json repeats.
void copy_token_ids(const Json& generation, Json& config);

// Makes languages of the whole tokens for which `code_of` gives a code, and chooses those that the
// folder's settings choose.
void read_language_tokens(const ModelFolder& folder, CodecContents& codec,
                          const std::function<std::string(const std::string&)>& code_of);
// The special and added tokens with their ids, and the chosen language tokens.
Json tokenizer_settings(const TextCodec& codec, const std::string& tokenizer_class);
// vocab.json.
Json token_ids(const Vocabulary& vocabulary);

// For a tokeniser that loads only with a language of its own list: removes any other from
// `settings`.
void keep_built_in_languages(Json& settings, std::string_view built_in);

}  // namespace onmt
