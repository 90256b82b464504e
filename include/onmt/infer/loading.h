// Loads models for inference, with the search that each asks for.
#pragma once

#include "onmt/infer/jobs.h"

namespace onmt {

// Each name is what -model takes, and several are an ensemble. `text_options` (see
// given_text_options) override the first one's, and `adapter` is what -adapter takes. Throws
// UserError, also if vocabularies differ.
InferenceModel load_inference_model(const Words& names, const OptionValues& text_options = {},
                                    const std::string& adapter = "");

// Throws UserError for a model that can only embed.
void require_decoders(const InferenceModel& model);

// Gives the model's own values to those options of TranslateOptions in `table` that the user has
// not chosen. With `as_opennmt_py`, translations are as long as that program allows at most.
void offer_model_defaults(const InferenceModel& model, OptionTable& table,
                          bool as_opennmt_py = false);
// What `onmt translate` uses for this model when it is given no options.
TranslateOptions default_translate_options(const InferenceModel& model);

}  // namespace onmt
