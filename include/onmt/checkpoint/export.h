// Writes a model in another program's format.
#pragma once

#include <string>

#include "onmt/checkpoint/checkpoint.h"

namespace onmt {

enum class ModelFormat { kOnmt, kPytorch, kCTranslate2, kHuggingFace, kPeft };

// The type of exported weights. The integer ones exist only in CTranslate2's format.
enum class Quantization { kUnchanged, kInt8, kInt16, kFloat16, kInt8Float16, kFloat32 };

struct ExportOptions {
  std::string output;  // a file, or a folder for CTranslate2, Hugging Face and PEFT
  ModelFormat format = ModelFormat::kOnmt;
  Quantization quantization = Quantization::kUnchanged;

  // Declares -output, -format and -quantization.
  void declare(OptionTable& table);
};

// Throws UserError if writing `output` would destroy the file or folder `model_path`.
void require_separate_output(const std::string& model_path, const std::string& output);

// Writes `checkpoint`, with training state only in the pytorch format. Throws UserError, before
// writing anything, if the format cannot hold the model or the output is the model itself.
void export_model(Checkpoint checkpoint, const ExportOptions& options);

// The mean of the models' weights, in fp32, with the rest of the first model and no training
// state. Models are loaded one at a time. Throws UserError if their shapes or vocabularies differ.
Checkpoint average_models(const std::string& option, const Words& names);

}  // namespace onmt
