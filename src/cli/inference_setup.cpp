// The options and model loading that translate, score and embed share.
#include "cli/inference_setup.h"

#include <fmt/core.h>

#include "onmt/checkpoint/adapter.h"
#include "onmt/checkpoint/export.h"

namespace onmt {
namespace {

// Such a name is a slip, which would leave a mislabelled file or replace a model.
void refuse_misleading_output(const std::string& output) {
  for (const char* ending : {".gz", ".zst", ".xz", ".bz2"}) {
    if (!output.ends_with(ending)) continue;
    throw UserError(fmt::format(
        "-output {}: results are not compressed; leave -output out and pipe them to a compressor",
        output));
  }
  if (output.ends_with(".safetensors") || output.ends_with(".pt")) {
    throw UserError(fmt::format("-output {} is named like a model; choose another name", output));
  }
}

}  // namespace

void InferenceSetup::declare(OptionTable& table, const std::string& tgt_help) {
  table.group("Model");
  table
      .add("model", &models,
           "A checkpoint, a run's prefix, an OpenNMT-py .pt or a Hugging Face folder; several "
           "translation models form an ensemble")
      .keep_commas()
      .reads(FileKind::kModel);
  declare_adapter(table, &adapter);
  job.declare(table, tgt_help);
  text.declare(table);
}

std::vector<Checkpoint> InferenceSetup::load() const {
  if (models.empty()) throw UserError("-model is missing: name a checkpoint or a run's prefix");
  refuse_misleading_output(job.output);
  describe_request(job.devices);
  std::vector<Checkpoint> checkpoints;
  for (const std::string& name : models) {
    checkpoints.push_back(load_adapted_model(name, adapter));
    require_separate_output(checkpoints.back().path, job.output);
  }
  return checkpoints;
}

void require_decoders(const std::vector<Checkpoint>& checkpoints) {
  for (const Checkpoint& checkpoint : checkpoints) {
    if (checkpoint.model.dec_layers > 0) continue;
    throw UserError(fmt::format("-model {} is a sentence encoder with no decoder; use `onmt embed`",
                                checkpoint.path));
  }
}

InferenceModel combine(std::vector<Checkpoint> checkpoints, const OptionTable& table) {
  InferenceModel model{.codec = TextCodec::from_blobs(checkpoints.front().text)};
  for (Checkpoint& checkpoint : checkpoints) {
    if (checkpoint.text != checkpoints.front().text) {
      const TextCodec other = TextCodec::from_blobs(checkpoint.text);
      for (const Side side : kSides) {
        if (other.vocabulary(side) == model.codec.vocabulary(side)) continue;
        throw UserError(
            fmt::format("-model: an ensemble needs equal vocabularies, but those of {} "
                        "and {} differ",
                        checkpoints.front().path, checkpoint.path));
      }
    }
    model.members.push_back({checkpoint.model, std::move(checkpoint.weights)});
  }
  model.codec = model.codec.overridden(given_text_options(table));
  return model;
}

}  // namespace onmt
