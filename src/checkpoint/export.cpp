// Writes a model in another program's format.
#include "onmt/checkpoint/export.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/mapped_tensor.h"
#include "checkpoint/other_formats.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/checkpoint/adapter.h"

namespace onmt {
namespace {

constexpr float kLargestHalf = 65504;

void require_usable_output(const Checkpoint& checkpoint, const ExportOptions& options) {
  if (options.output.empty()) throw UserError("-output is required");
  const bool folder = options.format >= ModelFormat::kCTranslate2;
  if (path_exists(options.output) && is_folder(options.output) != folder) {
    throw UserError(fmt::format("-output {} is {}a folder, but this format is {}", options.output,
                                folder ? "not " : "", folder ? "one" : "a single file"));
  }
  require_separate_output(checkpoint.path, options.output);
}

void require_half_range(const TensorMap& weights) {
  for (const auto& [name, tensor] : weights) {
    if (std::ranges::any_of(tensor.floats(),
                            [](float value) { return std::abs(value) > kLargestHalf; })) {
      throw UserError(fmt::format("-quantization: {} has values too large for float16", name));
    }
  }
}

void convert_weights(TensorMap& weights, Quantization quantization) {
  if (quantization == Quantization::kUnchanged) return;
  if (quantization != Quantization::kFloat16 && quantization != Quantization::kFloat32) {
    throw UserError(
        "-quantization to integers is for -format ctranslate2. To translate in int8 here, use "
        "translate -precision int8; for a smaller file, -quantization float16");
  }
  const DType dtype = quantization == Quantization::kFloat16 ? DType::kF16 : DType::kF32;
  for (auto& [name, tensor] : weights) tensor = converted(tensor, dtype);
}

}  // namespace

void ExportOptions::declare(OptionTable& table) {
  table
      .add("output", &output,
           "The file to write, or the folder for ctranslate2, huggingface and peft.")
      .alias("o")
      .writes(FileKind::kModel);
  table.add_enum("format", &format, {"onmt", "pytorch", "ctranslate2", "huggingface", "peft"},
                 "Ours, without training state; OpenNMT-py's .pt; CTranslate2's; the Hugging Face "
                 "folder of an imported model; or a LoRA adapter alone, which all others merge.");
  table
      .add_enum("quantization", &quantization,
                {"none", "int8", "int16", "float16", "int8_float16", "float32"},
                "Type of the written weights. The integer types are for ctranslate2.")
      .alias("q");
}

bool write_subword_models(const TextCodec& codec, const std::string& folder) {
  bool written = false;
  for (const Side side : kSides) {
    const std::string stem = folder + "/" + side_name(side);
    const std::string_view pieces = codec.sentencepiece_model(side);
    const std::string_view bytes = pieces.empty() ? codec.recipe().subword_model(side) : pieces;
    if (bytes.empty()) continue;
    write_file_atomically(stem + (pieces.empty() ? ".bpe" : ".spm"), bytes);
    written = true;
  }
  return written;
}

void require_separate_output(const std::string& model_path, const std::string& output) {
  if (is_same_file(model_path, output)) {
    throw UserError(fmt::format("-output {} would replace the model {}; choose another name",
                                output, model_path));
  }
}

void export_model(Checkpoint checkpoint, const ExportOptions& options) {
  require_usable_output(checkpoint, options);
  if (options.format != ModelFormat::kPeft) merge_adapter(checkpoint);
  TensorMap& written = checkpoint.adapter ? checkpoint.adapter->tensors : checkpoint.weights;
  if (options.quantization == Quantization::kFloat16 ||
      options.quantization == Quantization::kInt8Float16) {
    require_half_range(written);
    if (checkpoint.model.overflows_fp16) {
      log::warning(
          "Models of this family overflow float16 arithmetic; compute in float32 or bfloat16");
    }
  }
  if (options.format != ModelFormat::kCTranslate2) {
    convert_weights(written, options.quantization);
  }
  switch (options.format) {
    case ModelFormat::kOnmt:
      checkpoint.training.reset();
      make_folder(folder_of(options.output));
      save_checkpoint(checkpoint, options.output);
      break;
    case ModelFormat::kPytorch:
      require_pytorch_can_express(checkpoint.model);
      if (checkpoint.model.max_relative_positions == kRotaryPositions) {
        log::warning(
            "OpenNMT-py reads this model's rotary positions, but CTranslate2's converter does not; "
            "-format ctranslate2 exports it directly");
      }
      make_folder(folder_of(options.output));
      save_pytorch(checkpoint, options.output);
      break;
    case ModelFormat::kCTranslate2:
      export_ctranslate2(checkpoint, options);
      break;
    case ModelFormat::kPeft:
      export_adapter(checkpoint, options.output);
      break;
    case ModelFormat::kHuggingFace:
      export_hugging_face(checkpoint, options.output);
      break;
  }
  log::info(fmt::format("Wrote {}", options.output));
}

}  // namespace onmt
