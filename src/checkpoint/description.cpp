// What `onmt info` says about a model.
#include "onmt/checkpoint/description.h"

#include <fmt/core.h>

#include <array>

#include "checkpoint/malformed.h"
#include "onmt/checkpoint/checkpoint.h"
#include "onmt/model/spec.h"
#include "onmt/text/codec.h"
#include "onmt/text/unicode.h"

namespace onmt {
namespace {

using Description = nlohmann::ordered_json;

// A number or a flag, where the option's text spells one.
Description typed_value(const Words& words) {
  const std::string text = join(words, " ");
  const Description parsed = Description::parse(text.substr(0, 32), nullptr, false);
  return text.size() < 32 && (parsed.is_number() || parsed.is_boolean()) ? parsed
                                                                         : Description(text);
}

Description shape_of(const ModelConfig& model) {
  constexpr std::array<const char*, std::variant_size_v<Positions>> kPositionNames = {
      "none", "sinusoids", "learned", "shaw", "rotary", "alibi", "buckets"};
  const OptionValues values = model.to_values();
  Description shape;
  for (const char* name : {"enc_layers", "dec_layers", "hidden_size", "transformer_ff", "heads",
                           "pos_ffn_activation_fn", "layer_norm", "post_norm", "share_embeddings",
                           "share_decoder_embeddings", "src_vocab_size", "tgt_vocab_size"}) {
    shape[name] = typed_value(values.at(name));
  }
  shape["head_size"] = model.head_size();
  shape["key_heads"] = model.key_heads();
  shape["positions"] = kPositionNames.at(ModelSpec::of(model).positions.index());
  if (model.learned_positions > 0) shape["most_tokens"] = model.learned_positions;
  shape["overflows_fp16"] = model.overflows_fp16;
  return shape;
}

Description tokenizer_of(const TextCodec& codec) {
  constexpr std::array kKindNames = {"transforms", "marian", "wordpiece", "unigram",
                                     "sentencepiece"};
  const CorpusTransforms& transforms = codec.recipe().options.transforms;
  Description tokenizer = {{"kind", codec.recipe().implicit_sentencepiece
                                        ? "sentencepiece"
                                        : kKindNames.at(static_cast<int>(codec.kind()))},
                           {"transforms", transforms.names},
                           {"shared_vocabulary", codec.shares_vocabulary()}};
  for (const Side side : kSides) {
    tokenizer[side_option(side, "subword_model")] = !codec.recipe().subword_model(side).empty();
    for (const auto& [name, text] : {std::pair("lang", codec.chosen_languages().codes[side]),
                                     {"prefix", transforms.prefix[side]},
                                     {"suffix", transforms.suffix[side]}}) {
      if (!text.empty()) tokenizer[side_option(side, name)] = text;
    }
  }
  if (!codec.languages().pattern.empty()) tokenizer["language_prefix"] = codec.languages().pattern;
  return tokenizer;
}

// A model without a list of languages may have a label.
Words languages_of(const TextCodec& codec, Side side) {
  const std::string& label = codec.chosen_languages().codes[side];
  const Words& codes = codec.languages().codes[side];
  return codes.empty() && !label.empty() ? Words{label} : codes;
}

std::string family_name(const Checkpoint& checkpoint, const TextCodec& codec) {
  if (!checkpoint.model.family.empty()) return checkpoint.model.family;
  if (checkpoint.model.dec_layers == 0) return "sentence_encoder";
  return codec.kind() == CodecKind::kMarian ? "marian" : "opennmt";
}

std::string value_text(const Description& value) {
  if (value.is_null() || value.empty()) return "none";
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_array()) return value.dump();
  return join(value.get<Words>(), " ");
}

std::string as_lines(const Description& description, const std::string& indent) {
  std::string text;
  for (const auto& entry : description.items()) {
    const bool nested = entry.value().is_object() && !entry.value().empty();
    text += nested ? entry.key() + ":\n" + as_lines(entry.value(), "  ")
                   : fmt::format("{}{}: {}\n", indent, entry.key(), value_text(entry.value()));
  }
  return text;
}

}  // namespace

std::string describe_model(const std::string& option, const std::string& name, bool as_json) {
  Checkpoint checkpoint = load_model(option, name);
  // Only this scope gives the step without reading the optimiser's state. A folder has neither.
  if (checkpoint.origin != CheckpointOrigin::kHuggingFace) {
    checkpoint.training = load_model(option, checkpoint.path, LoadScope::kMetadata).training;
  }
  const TextCodec codec = TextCodec::from_blobs(checkpoint.text);
  std::size_t parameters = 0;
  for (const auto& [tensor_name, tensor] : checkpoint.weights) parameters += tensor.elements();
  if (!checkpoint.model.train_output_bias) parameters -= checkpoint.model.tgt_vocab_size;
  Description search = Description::object();
  for (const auto& [key, words] : checkpoint.decoding_defaults) search[key] = typed_value(words);
  const Description description = {
      {"path", checkpoint.path},
      {"family", family_name(checkpoint, codec)},
      {"parameters", parameters},
      {"step", checkpoint.training ? Description(checkpoint.training->step) : Description()},
      {"shape", shape_of(checkpoint.model)},
      {"tokenizer", tokenizer_of(codec)},
      {"search", search},
      {"shortlist", !checkpoint.shortlist.empty()},
      {"source_languages", languages_of(codec, Side::kSource)},
      {"target_languages", languages_of(codec, Side::kTarget)}};
  if (!as_json) return as_lines(description, "");
  return description.dump(2, ' ', false, Description::error_handler_t::replace) + "\n";
}

}  // namespace onmt
