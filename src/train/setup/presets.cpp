// The tested recipes, and the choice among them.
#include "train/setup/presets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "onmt/base/log.h"

namespace onmt {
namespace {

constexpr std::int64_t kPairsForBase = 200'000;
constexpr std::int64_t kPairsForBig = 10'000'000;
constexpr double kFewTokens = 200e3;
// No sentence count is this large in practice, and no token count smaller.
constexpr int kSmallestTokenBatch = 512;

template <typename Number>
Words word(Number number) {
  return {fmt::format("{}", number)};
}

// Later entries win.
OptionValues merged(OptionValues base, const OptionValues& changes) {
  for (const auto& [name, words] : changes) base[name] = words;
  return base;
}

OptionValues common_training() {
  return {{"optim", {"adam"}},
          {"adam_beta2", {"0.98"}},
          {"decay_method", {"inverse_sqrt"}},
          {"max_grad_norm", {"1"}},
          {"label_smoothing", {"0.1"}},
          {"normalization", {"tokens"}},
          {"attention_dropout", {"0"}},
          {"activation_dropout", {"0"}},
          {"average_decay", {"0.0005"}},
          {"batch_type", {"tokens"}},
          {"batch_size", {"4096"}},
          {"early_stopping", {"10"}},
          {"early_stopping_criteria", {"ppl"}},
          {"keep_checkpoint", {"5"}}};
}

OptionValues common_model() {
  return merged(common_training(), {{"position_encoding", {"true"}},
                                    {"add_qkvbias", {"true"}},
                                    {"add_ffnbias", {"true"}},
                                    {"share_vocab", {"true"}},
                                    {"share_embeddings", {"true"}},
                                    {"share_decoder_embeddings", {"true"}},
                                    {"param_init", {"0"}},
                                    {"param_init_glorot", {"true"}},
                                    {"param_init_scaled", {"true"}}});
}

// The shape of Wu et al. 2021. Dropout rises only once there is something to overfit.
OptionValues tiny_values() {
  return merged(common_model(), {{"enc_layers", {"4"}},
                                 {"dec_layers", {"4"}},
                                 {"hidden_size", {"128"}},
                                 {"heads", {"4"}},
                                 {"transformer_ff", {"256"}},
                                 {"vocab_size", {"6000"}},
                                 {"dropout", {"0.1", "0.3"}},
                                 {"dropout_steps", {"0", "1200"}},
                                 {"learning_rate", {"0.006"}},
                                 {"weight_decay", {"0.05"}},
                                 {"warmup_steps", {"400"}},
                                 {"tokens_per_update", {"4096"}},
                                 {"train_steps", {"15000"}},
                                 {"valid_steps", {"250"}},
                                 {"save_checkpoint_steps", {"250"}}});
}

// Vaswani et al. 2017, with pre-norm.
OptionValues base_values() {
  return merged(common_model(), {{"enc_layers", {"6"}},
                                 {"dec_layers", {"6"}},
                                 {"hidden_size", {"512"}},
                                 {"heads", {"8"}},
                                 {"transformer_ff", {"2048"}},
                                 {"vocab_size", {"32000"}},
                                 {"dropout", {"0.1"}},
                                 {"learning_rate", {"0.001"}},
                                 {"warmup_steps", {"4000"}},
                                 {"tokens_per_update", {"25000"}},
                                 {"train_steps", {"100000"}},
                                 {"valid_steps", {"2000"}},
                                 {"save_checkpoint_steps", {"2000"}}});
}

OptionValues big_values() {
  return merged(base_values(), {{"hidden_size", {"1024"}},
                                {"heads", {"16"}},
                                {"transformer_ff", {"4096"}},
                                {"dropout", {"0.3"}},
                                {"learning_rate", {"0.0007"}},
                                {"train_steps", {"300000"}}});
}

// Subwords with the end tokens. The second term is for scripts written without spaces.
double estimated_tokens(const CorpusFacts& facts) {
  return std::max(1.3 * static_cast<double>(facts.target_words),
                  8 * static_cast<double>(facts.pairs));
}

int rounded(double value, int multiple, int low, int high) {
  return static_cast<int>(std::clamp<double>(std::round(value / multiple) * multiple, low, high));
}

// Fits a named preset to the amount of text: less of it wants fewer subwords, smaller updates and
// more dropout.
OptionValues fitted_to_corpus(Preset preset, const CorpusFacts& facts) {
  const double tokens = estimated_tokens(facts);
  const bool tiny = preset == Preset::kTiny;
  OptionValues values = {
      {"vocab_size", word(rounded(9.5 * std::sqrt(tokens), 1000, 1000, tiny ? 16000 : 32000))}};
  if (!tiny) {
    const double heavy_dropout_below = preset == Preset::kBig ? 500e6 : 20e6;
    values["dropout"] = {tokens < heavy_dropout_below ? "0.3" : "0.1"};
    values["tokens_per_update"] = word(rounded(tokens / 1000, 1000, 8000, 25000));
  } else if (tokens > 3e6) {
    values["dropout"] = {"0.1"};
    values["dropout_steps"] = {"0"};
    values["tokens_per_update"] = {"8192"};
    values["train_steps"] = {"50000"};
    values["valid_steps"] = values["save_checkpoint_steps"] = {"1000"};
  } else if (tokens < kFewTokens) {
    const int update = rounded(tokens / 50, 512, 1024, 4096);
    const double updates_per_epoch = tokens / update;
    values["tokens_per_update"] = word(update);
    values["learning_rate"] = {"0.003"};
    values["warmup_steps"] = {"200"};
    values["dropout_steps"] = {"0", word(rounded(12 * updates_per_epoch, 100, 200, 1200))[0]};
    values["train_steps"] = word(rounded(150 * updates_per_epoch, 500, 1000, 12000));
    values["valid_steps"] = values["save_checkpoint_steps"] = {"100"};
  }
  return values;
}

double number_in(const OptionTable& table, const std::string& name) {
  return std::stod(table.find(name)->value().at(0));
}

void scale_learning_rate(OptionValues& values, const OptionTable& table) {
  const Words method = table.find("decay_method")->value();
  if (table.given("decay_method") && method[0].starts_with("noam")) {
    values["learning_rate"] = {"2"};
    values["warmup_steps"] = {"4000"};
  } else if (table.given("hidden_size") && values.contains("hidden_size")) {
    const double widening = number_in(table, "hidden_size") / std::stod(values["hidden_size"][0]);
    const double rate = std::stod(values["learning_rate"][0]) / std::sqrt(std::max(widening, 1.0));
    values["learning_rate"] = {fmt::format("{:.2g}", rate)};
  }
}

}  // namespace

Preset choose_preset(const CorpusFacts& facts) {
  if (!facts.on_gpu || facts.pairs < kPairsForBase) return Preset::kTiny;
  const bool ample = facts.pairs >= kPairsForBig && facts.devices >= 4;
  return ample ? Preset::kBig : Preset::kBase;
}

OptionValues preset_values(Preset requested, const CorpusFacts& facts) {
  switch (requested) {
    case Preset::kTiny:
      return tiny_values();
    case Preset::kBase:
      return base_values();
    case Preset::kBig:
      return big_values();
    default:
      const Preset chosen = choose_preset(facts);
      return merged(preset_values(chosen, facts), fitted_to_corpus(chosen, facts));
  }
}

// A small model ends its sentences too early, and the usual search lets it. With very little text,
// a longer search only adds repetitions.
OptionValues decoding_values(Preset requested, const CorpusFacts& facts) {
  const Preset preset = requested == Preset::kAuto ? choose_preset(facts) : requested;
  if (preset != Preset::kTiny || estimated_tokens(facts) < kFewTokens) return {};
  return {{"beam_patience", {"1"}}, {"alpha", {"1.25"}}};
}

OptionValues fine_tuning_values(int hidden_size, int given_steps, const CorpusFacts& facts) {
  const double tokens = estimated_tokens(facts);
  const int update = rounded(tokens / 100, 512, 1024, 8192);
  const int steps = given_steps > 0 ? given_steps : rounded(8 * tokens / update, 100, 200, 50000);
  const Words interval = word(rounded(steps / 16.0, 25, 25, 1000));
  return merged(common_training(), {{"learning_rate", {fmt::format("{:.2g}", 0.03 / hidden_size)}},
                                    {"warmup_steps", word(std::min(steps / 10, 500))},
                                    {"dropout", {"0.1"}},
                                    {"tokens_per_update", word(update)},
                                    {"train_steps", word(steps)},
                                    {"valid_steps", interval},
                                    {"save_checkpoint_steps", interval},
                                    {"early_stopping", {"5"}}});
}

void apply_preset(OptionValues values, OptionTable& table) {
  scale_learning_rate(values, table);
  if (table.given("dropout") || table.given("dropout_steps")) {
    values["dropout"] = {values["dropout"].back()};
    values.erase("dropout_steps");
  }
  if (number_in(table, "max_relative_positions") != 0) values.erase("position_encoding");
  if (table.given("tgt_vocab") ||
      table.find("src_subword_model")->value() != table.find("tgt_subword_model")->value()) {
    values.erase("share_vocab");
  }
  if (table.given("batch_size") && !table.given("batch_type")) {
    const bool sentences = number_in(table, "batch_size") < kSmallestTokenBatch;
    values["batch_type"] = {sentences ? "sents" : "tokens"};
    log::info(fmt::format("-batch_size counts {}; -batch_type changes that",
                          sentences ? "sentences" : "tokens"));
  } else if (table.given("batch_type") && table.find("batch_type")->value() == Words{"sents"}) {
    values.erase("batch_size");
  }
  for (const auto& [name, words] : values) table.set_default(name, words);
}

}  // namespace onmt
