// Loads models for inference, with the search that each asks for.
#include "onmt/infer/loading.h"

#include <fmt/core.h>

#include "onmt/checkpoint/adapter.h"
#include "onmt/infer/shortlist.h"

namespace onmt {
namespace {

// High enough that -max_length_ratio, and not this, limits a translation.
constexpr int kSafeMaxLength = 1024;

VectorHead vector_head(const Checkpoint& checkpoint) {
  const SentenceHead head = checkpoint.sentence_head.value_or(SentenceHead{});
  return {head.pooling == SentenceHead::Pooling::kCls,
          head.dense,
          head.dense_tanh,
          head.normalize,
          head.max_tokens,
          head.kept_dims};
}

// All but the weights come from the first model of an ensemble.
InferenceModel without_members(const Checkpoint& first) {
  InferenceModel model{.codec = TextCodec::from_blobs(first.text),
                       .defaults = first.decoding_defaults,
                       .from_opennmt_py = first.origin == CheckpointOrigin::kOpenNmtPy,
                       .head = vector_head(first)};
  for (const char* name : {"alignment_layer", "alignment_heads"}) {
    if (first.options.contains(name)) model.defaults[name] = first.options.at(name);
  }
  if (first.shortlist.empty()) return model;
  try {
    model.shortlist =
        std::make_shared<Shortlist>(Shortlist::from_bytes(first.shortlist, model.codec));
  } catch (const UserError& error) {
    throw UserError(fmt::format("-model {}: {}", first.path, error.what()));
  }
  return model;
}

bool was_trained_in_bf16(const Checkpoint& checkpoint) {
  const auto dtype = checkpoint.options.find("model_dtype");
  return dtype != checkpoint.options.end() && dtype->second == Words{"bf16"};
}

}  // namespace

InferenceModel load_inference_model(const Words& names, const OptionValues& text_options,
                                    const std::string& adapter) {
  if (names.empty()) throw UserError("-model is missing: name a checkpoint or a run's prefix");
  InferenceModel model;
  for (const std::string& name : names) {
    Checkpoint checkpoint = load_adapted_model(name, adapter);
    if (model.members.empty()) {
      model = without_members(checkpoint);
    } else {
      const TextCodec other = TextCodec::from_blobs(checkpoint.text);
      for (const Side side : kSides) {
        if (other.vocabulary(side) == model.codec.vocabulary(side)) continue;
        throw UserError(fmt::format(
            "-model: an ensemble needs equal vocabularies, but those of {} and {} differ",
            model.members.front().path, checkpoint.path));
      }
    }
    model.trained_in_bf16 = model.trained_in_bf16 || was_trained_in_bf16(checkpoint);
    model.members.push_back({checkpoint.model, std::move(checkpoint.weights), checkpoint.path});
  }
  model.codec = model.codec.overridden(text_options);
  return model;
}

void require_decoders(const InferenceModel& model) {
  for (const ModelTensors& member : model.members) {
    if (member.config.dec_layers > 0) continue;
    throw UserError(fmt::format("-model {} is a sentence encoder with no decoder; use `onmt embed`",
                                member.path));
  }
}

// OpenNMT-py's ratio of 1.25 applies to the longest source of a batch. Here each sentence has its
// own limit, which at that ratio would cut short lines that OpenNMT-py finishes.
void offer_model_defaults(const InferenceModel& model, OptionTable& table, bool as_opennmt_py) {
  if (!as_opennmt_py && !model.from_opennmt_py && !table.given("max_length_ratio")) {
    table.offer("max_length", {std::to_string(kSafeMaxLength)}, OptionSource::kPreset);
  }
  table.offer("max_length_ratio", {fmt::format("{}", kSafeLengthRatio)}, OptionSource::kPreset);
  for (const auto& [name, value] : model.defaults) {
    if (table.find(name) != nullptr) table.offer(name, value, OptionSource::kCheckpoint);
  }
}

TranslateOptions default_translate_options(const InferenceModel& model) {
  TranslateOptions options;
  OptionTable table;
  options.declare(table);
  offer_model_defaults(model, table);
  return options;
}

}  // namespace onmt
