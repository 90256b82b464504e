// The command `onmt shortlist`.
#include "onmt/infer/shortlist.h"

#include "cli/command.h"
#include "cli/pair_input.h"
#include "onmt/checkpoint/export.h"
#include "onmt/text/idle_transforms.h"

namespace onmt {
namespace {

class ShortlistCommand final : public Command {
 public:
  ShortlistCommand() {
    summary = "Add a table of likely words to a model, which makes translation faster";
    examples =
        "onmt shortlist -model run/ende -src train.en -tgt train.de -output ende.safetensors\n"
        "onmt translate -model ende.safetensors -src test.en -output test.de";

    table.group("Shortlist");
    declare_model(table, &model_);
    table.add("output", &output_, "The file for the model with its shortlist")
        .writes(FileKind::kModel);
    options_.declare(table);
    pairs_.declare(table);
    text_.declare(table);
  }

  ExitStatus run() override {
    if (output_.empty()) throw UserError("-output is required");
    if (output_.ends_with(".pt")) {
      throw UserError("-output " + output_ + ": a .pt cannot hold a shortlist; use .safetensors");
    }
    Checkpoint checkpoint = load_model("model", model_);
    if (checkpoint.model.dec_layers == 0) {
      throw UserError("-model " + model_ + " is a sentence encoder, with no output layer");
    }
    const TextCodec codec =
        TextCodec::from_blobs(checkpoint.text).overridden(given_text_options(table));
    codec.require_languages();
    declare_idle_transforms(table, codec.recipe());
    table.warn_of_idle_options();
    pairs_.open(table, codec.chosen_languages().codes, options_.src, options_.tgt);
    options_.pair_file = pairs_.path();
    checkpoint.text = codec.to_blobs();
    checkpoint.shortlist = Shortlist::learn(codec, options_).to_bytes();
    export_model(std::move(checkpoint), {.output = output_});
    return ExitStatus::kFinished;
  }

 private:
  std::string model_;
  std::string output_;
  ShortlistOptions options_;
  PairInput pairs_;
  TextOptions text_;
};

}  // namespace

std::unique_ptr<Command> make_shortlist_command() {
  return std::make_unique<ShortlistCommand>();
}

}  // namespace onmt
