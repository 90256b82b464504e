// The options and model loading that translate, score and embed share.
#include "cli/inference_setup.h"

#include "onmt/checkpoint/adapter.h"
#include "onmt/text/idle_transforms.h"

namespace onmt {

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

InferenceModel InferenceSetup::load(OptionTable& table) const {
  describe_request(job.devices);
  InferenceModel model = load_inference_model(models, given_text_options(table), adapter);
  declare_idle_transforms(table, model.codec.recipe());
  return model;
}

}  // namespace onmt
