// What the descendants of BART share: Marian, mBART and M2M-100.
#pragma once

#include "checkpoint/huggingface/family.h"
#include "text/codec/tokenizer_reader.h"

namespace onmt {

// The layers and token tables, and the norms and position tables that some of these families have.
TensorNames bart_tensor_names(const ModelConfig& model);

// The sizes of config.json, with biases everywhere, absolute positions and tied tables. The family
// adds where the norms stand and what the positions are.
ModelConfig bart_model(const Settings& config, const std::string& usual_activation,
                       bool usually_scaled);
Json bart_config(const Checkpoint& checkpoint, const std::string& model_type,
                 const std::string& architecture, const Json& generation);

// The dropout rates of config.json as training options.
OptionValues bart_dropout(const Settings& config);

// Completes a tokeniser from fairseq, whose pieces and language tokens `reader` holds.
CodecContents finish_fairseq_tokenizer(const ModelFolder& folder, TokenizerReader& reader,
                                       int rows);
// `token` if it is shaped like "deu_Latn" or "de_DE", else "".
std::string fairseq_language_code(const std::string& token);

}  // namespace onmt
