// The LoRA options, and what a new run does with the adapter of the model that it begins from.
#include "train/setup/adapters.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "onmt/base/log.h"
#include "onmt/checkpoint/adapter.h"
#include "train/setup/vocabulary.h"

namespace onmt {
namespace {

constexpr int kRecipeLoraRank = 16;
// B starts at zero and has few columns, so an adapter needs far larger steps than its weight does.
constexpr double kLoraRateFactor = 10;

bool continues_adapter(const TrainOptions& options, const LoraAdapter& adapter) {
  const Transformer model(options.model, options.learning.frozen);
  const auto kept = std::ranges::count_if(model.store().tensors(), [&](const TensorSpec& spec) {
    const auto found = adapter.tensors.find(spec.name);
    return found != adapter.tensors.end() && found->second.shape == spec.shape();
  });
  return kept == std::ssize(adapter.tensors) && adapter.alpha == options.learning.frozen.lora.alpha;
}

}  // namespace

void declare_lora(OptionTable& table, LoraOptions& lora) {
  table.group("LoRA", OptionClass::kModel);
  table.add("lora_layers", &lora.layers,
            "Freeze the model, and train low-rank adapters on these layers: all, or names such as "
            "linear_query linear_values.");
  table.add("lora_rank", &lora.rank, "The adapters' rank.").range(1, 4096);
  table.add("lora_alpha", &lora.alpha, "An adapter is scaled by this over its rank.")
      .range(1e-9, 1e9);
  table.add("lora_dropout", &lora.dropout, "Dropout of the adapters' inputs.")
      .range(0, 0.9999999)
      .of_class(OptionClass::kTrajectory);
  table.add("lora_train_embeddings", &lora.train_embeddings,
            "Also train the whole embedding and output tables, as new tokens need.");
  for (const char* name : {"lora_rank", "lora_alpha", "lora_dropout", "lora_train_embeddings"}) {
    table.at(name).idle_if([&lora] { return lora.layers.empty(); }, "without -lora_layers");
  }
}

void adopt_adapter(SetupDraft& setup, Checkpoint& origin) {
  OptionTable& table = setup.table;
  const RunOptions& run = setup.options.run;
  if (!run.adapter.empty()) attach_adapter(origin, run.adapter);
  if (origin.adapter) {
    OptionValues values = origin.options;
    values.try_emplace("lora_layers", origin.adapter->modules());
    values["lora_rank"] = {std::to_string(origin.adapter->rank())};
    values["lora_alpha"] = {fmt::format("{}", origin.adapter->alpha)};
    for (const auto& [name, words] : values) {
      if (name.starts_with("lora_") && table.find(name) != nullptr) {
        table.offer(name, words, OptionSource::kCheckpoint);
      }
    }
  }
  if (adds_tokens(run) && !setup.options.learning.frozen.lora.layers.empty()) {
    table.offer("lora_train_embeddings", {"true"}, OptionSource::kImplied);
  }
}

void keep_or_merge_adapter(SetupDraft& setup, Checkpoint& origin) {
  if (!origin.adapter) return;
  if (continues_adapter(setup.options, *origin.adapter)) {
    log::info(
        "Training goes on with the model's adapter. To train all of its weights instead, merge "
        "the adapter with `onmt convert` first");
    return;
  }
  log::warning(
      "The -lora options describe another adapter than the model's, so that one is merged "
      "into the weights and a new one begins");
  merge_adapter(origin);
  setup.start.weights = origin.weights;
  setup.start.training.clear_optimizer_states();
  setup.start.training.raw_weights.clear();
}

void fit_recipe_to_lora(TrainOptions& recipe, const SetupDraft& setup) {
  const LoraOptions& chosen = setup.options.learning.frozen.lora;
  if (chosen.layers.empty()) return;
  LoraOptions& lora = recipe.learning.frozen.lora;
  lora.rank = setup.table.given("lora_rank") ? chosen.rank : kRecipeLoraRank;
  lora.alpha = 2 * lora.rank;
  // Rounded, so that the log shows it as one would type it.
  const double rate = kLoraRateFactor * recipe.optimizer.learning_rate;
  if (setup.options.run.preset == Preset::kAuto) {
    recipe.optimizer.learning_rate = std::round(rate * 1e6) / 1e6;
  }
}

std::string merged_fingerprint(Checkpoint model) {
  merge_adapter(model);
  return fingerprint(model.weights);
}

}  // namespace onmt
