// The command `onmt serve`, which is also `onmt_server`.
#include "onmt/serve/serve.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/command.h"
#include "cli/options/option_resolver.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

// The user's values in `table` of the options that each model has for itself.
OptionValues given_model_options(const OptionTable& table) {
  ServedModelOptions fields;
  OptionTable own;
  fields.declare(own);
  OptionValues given;
  for (const Option& option : own.options()) {
    const std::string& name = option.name();
    const bool is_the_servers =
        option.group() == own.at("gpuid").group() && name != "threads" && name != "precision";
    if (is_the_servers || table.find(name) == nullptr || !table.given(name)) continue;
    given[name] = table.at(name).value();
  }
  return given;
}

// Reads a model's "opt" as `translate` would read a config file. Returns its -gpu.
int resolve_opt(ServedModel& model) {
  Settings settings;
  for (const auto& [name, words] : model.options) settings.push_back({name, words, model.place});
  const auto translate = make_command("translate");
  OptionTable& table = translate->table;
  const OptionResolver resolver(*translate);
  for (const std::string& note : resolver.apply(settings, table)) {
    log::info(model.place + ": " + note);
  }
  table.warn_of_idle_options();
  const auto warn_of = [&](const std::string& name) {
    log::warning(
        fmt::format("{}: -{} has no effect in the \"opt\" of a served model", model.place, name));
  };
  // A config file may hold other commands' keys, and the resolver skips them.
  for (const Setting& setting : settings) {
    if (!resolver.find(setting.name)) warn_of(setting.name);
  }
  model.options = given_model_options(table);
  for (const Option& option : table.options()) {
    const std::string& name = option.name();
    if (table.given(name) && !model.options.contains(name) && name != "gpu") warn_of(name);
  }
  return std::stoi(table.at("gpu").value().front());
}

class ServeCommand final : public Command {
 public:
  ServeCommand() {
    summary = "Serve models over HTTP, with LibreTranslate's and OpenNMT-py's APIs and a web page";
    examples =
        "onmt serve -models run/ende -src_lang en -tgt_lang de\n"
        "onmt serve -models run/ende run/deen -gpuid 1 -host 0.0.0.0 -api_keys keys.txt\n"
        "onmt_server --model_config available_models/conf.json --port 5000";

    table.group("Models");
    table
        .add("models", &names_,
             "Checkpoints, runs' prefixes, OpenNMT-py .pt files or Hugging Face folders. Each is "
             "served by itself, with an id from 0")
        .alias("model")
        .keep_commas()
        .reads(FileKind::kModel);
    table
        .add("model_config", &model_config_,
             "OpenNMT-py's conf.json, instead of -models; onmt_server's default is "
             "./available_models/conf.json")
        .alias("m")
        .reads(FileKind::kConfig);
    shared_.declare(table);
    table.remove({"src_lang", "tgt_lang"});
    table.group("Languages");
    for (const Side side : kSides) {
      table.add(side_option(side, "lang"), &languages_[side],
                fmt::format("The {} language of all models, or one for each: a label for a model "
                            "that records none, and a multilingual model's default",
                            side_name(side)));
    }
    options_.declare(table);
  }

  ExitStatus run() override {
    if (names_.empty() && program == "onmt_server") {
      table.offer("model_config", {"./available_models/conf.json"}, OptionSource::kImplied);
    }
    if (names_.empty() == model_config_.empty()) {
      throw UserError("give either -models, with checkpoints or runs' prefixes, or -model_config");
    }
    // As from a variable that a script forgot to set.
    if (table.given("api_keys") && options_.api_keys.empty()) {
      throw UserError("-api_keys names no file; to serve without keys, leave it out");
    }
    std::vector<ServedModel> models;
    if (names_.empty()) models = configured_models();
    for (const std::string& name : names_) {
      models.push_back({.id = static_cast<int>(models.size()), .files = {name}});
    }
    for (std::size_t i = 0; i < models.size(); ++i) {
      for (const auto& [name, words] : given_model_options(table)) models[i].options[name] = words;
      add_languages(models, i);
    }
    describe_request(shared_.job.devices);
    table.warn_of_idle_options();
    run_server(options_, shared_.job.devices, std::move(models));
    return ExitStatus::kFinished;
  }

 private:
  // Each runs on its own "gpu", unless the server's options choose devices for all.
  std::vector<ServedModel> configured_models() {
    std::vector<ServedModel> models = read_model_config(model_config_);
    const bool chosen = table.given("gpuid") || table.given("gpu") || table.given("gpu_ranks");
    Words gpuid;
    for (ServedModel& model : models) {
      const int gpu = resolve_opt(model);
      if (chosen) continue;
      const std::string id = std::to_string(gpu + 1);
      if (gpu >= 0 && std::ranges::count(gpuid, id) == 0) gpuid.push_back(id);
      model.card = gpu < 0 ? -1 : static_cast<int>(std::ranges::find(gpuid, id) - gpuid.begin());
    }
    if (!gpuid.empty()) table.offer("gpuid", gpuid, OptionSource::kImplied);
    return models;
  }

  void add_languages(std::vector<ServedModel>& models, std::size_t index) const {
    for (const Side side : kSides) {
      const Words& codes = languages_[side];
      if (codes.empty()) continue;
      const std::string option = side_option(side, "lang");
      if (codes.size() != 1 && codes.size() != models.size()) {
        throw UserError(fmt::format("-{} has {} codes; give one, or one for each of the {} models",
                                    option, codes.size(), models.size()));
      }
      models[index].options[option] = {codes[codes.size() == 1 ? 0 : index]};
    }
  }

  Words names_;
  std::string model_config_;
  Sided<Words> languages_;
  ServedModelOptions shared_;
  ServeOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() {
  return std::make_unique<ServeCommand>();
}

}  // namespace onmt
