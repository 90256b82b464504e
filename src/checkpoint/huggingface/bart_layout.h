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

inline constexpr const char* kFairseqPieces = "sentencepiece.bpe.model";

// Completes a tokeniser from fairseq, whose pieces and language tokens `reader` holds. `code_of`
// gives a language token's code, and "" for any other token.
CodecContents finish_fairseq_tokenizer(const ModelFolder& folder, TokenizerReader& reader, int rows,
                                       std::string (*code_of)(const std::string&));
// That of NLLB and mBART-50: the pieces, then languages like "deu_Latn" or "de_DE", then <mask>.
// Without `languages`, they are the special tokens that the folder lists.
CodecContents read_fairseq_tokenizer(const ModelFolder& folder, int rows,
                                     std::string_view languages = "");

// From the tokeniser's settings, or else from config.json; empty if neither names one.
std::string tokenizer_class(const ModelFolder& folder);

}  // namespace onmt
