// The command `onmt convert`.
#include "cli/command.h"
#include "onmt/base/log.h"
#include "onmt/checkpoint/adapter.h"
#include "onmt/checkpoint/export.h"
#include "onmt/checkpoint/token_rows.h"
#include "onmt/text/codec.h"
#include "onmt/text/idle_transforms.h"

namespace onmt {
namespace {

class ConvertCommand final : public Command {
 public:
  ConvertCommand() {
    summary = "Write a model for inference, OpenNMT-py, CTranslate2 or Hugging Face";
    examples =
        "onmt convert -model run/ende -output ende.safetensors\n"
        "onmt convert -model run/ende -output ende_ct2 -format ctranslate2 -quantization int8\n"
        "onmt convert -model old.pt -output new.safetensors -transforms sentencepiece \\\n"
        "             -src_subword_model spm.model -tgt_subword_model spm.model";

    table.group("Conversion");
    declare_model(table, &model_).alias("m");
    declare_adapter(table, &adapter_);
    export_.declare(table);
    text_.declare(table);
    trim_.declare(table);
  }

  ExitStatus run() override {
    if (!table.given("format") && export_.output.ends_with(".pt")) {
      export_.format = ModelFormat::kPytorch;
    }
    // A .pt file keeps the optimiser's state, and a PEFT folder needs the adapter unmerged.
    const bool whole =
        export_.format == ModelFormat::kPytorch || export_.format == ModelFormat::kPeft;
    Checkpoint checkpoint =
        load_adapted_model(model_, adapter_, whole ? LoadScope::kEverything : LoadScope::kModel);
    if (const OptionValues given = given_text_options(table); !given.empty()) {
      const TextCodec codec = TextCodec::from_blobs(checkpoint.text).overridden(given);
      for (const auto& option : given) {
        table.at(option.first)
            .idle_if([this] { return export_.format == ModelFormat::kPeft; },
                     "with -format peft, which writes no text settings");
      }
      declare_idle_transforms(table, codec.recipe());
      checkpoint.text = codec.to_blobs();
    }
    if (trim_.wanted() && export_.format == ModelFormat::kPeft) {
      throw UserError("-format peft writes no vocabulary; leave out -trim_vocab and -trim_text");
    }
    if (trim_.wanted()) trim_model(checkpoint, trim_);
    if (!checkpoint.shortlist.empty() && export_.format != ModelFormat::kOnmt) {
      log::warning("The model's shortlist is left out: only -format onmt holds one");
    }
    export_model(std::move(checkpoint), export_);
    return ExitStatus::kFinished;
  }

 private:
  std::string model_;
  std::string adapter_;
  ExportOptions export_;
  TextOptions text_;
  TrimOptions trim_;
};

}  // namespace

std::unique_ptr<Command> make_convert_command() {
  return std::make_unique<ConvertCommand>();
}

}  // namespace onmt
