// The tested recipes, and the choice among them.
#include "train/setup/presets.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "onmt/base/log.h"
#include "train/setup/vocabulary.h"
#include "train/step/optimizers/optimizer.h"

namespace onmt {
namespace {

constexpr std::int64_t kPairsForBase = 200'000;
constexpr std::int64_t kPairsForBig = 10'000'000;
constexpr double kFewTokens = 200e3;
constexpr int kAdamWarmUp = 400;
constexpr int kStepsToOverfit = 1000;
// No sentence count is this large in practice, and no token count smaller.
constexpr int kSmallestTokenBatch = 512;

// Validates and saves every `interval` updates.
void set_duration(TrainOptions& recipe, int train_steps, int interval) {
  recipe.run.train_steps = train_steps;
  recipe.run.valid_steps = recipe.run.save_checkpoint_steps = interval;
}

// What new models and fine-tuning share.
TrainOptions common_training() {
  TrainOptions recipe;
  recipe.optimizer.optim = Optimizer::kAdam;
  recipe.optimizer.adam_beta2 = 0.98;
  recipe.optimizer.decay_method = DecayMethod::kInverseSqrt;
  recipe.optimizer.max_grad_norm = 1;
  recipe.learning.label_smoothing = 0.1;
  recipe.learning.normalization = Normalization::kTokens;
  recipe.learning.attention_dropout = {0};
  recipe.learning.activation_dropout = {0};
  recipe.learning.average_decay = 0.0005;
  recipe.data.batch.batch_type = BatchType::kTokens;
  recipe.data.batch.batch_size = 4096;
  recipe.run.early_stopping = 10;
  recipe.run.early_stopping_criteria = {"ppl"};
  recipe.run.valid_metrics = {"BLEU", "chrF"};
  recipe.run.keep_checkpoint = 5;
  return recipe;
}

TrainOptions common_model() {
  TrainOptions recipe = common_training();
  recipe.model.position_encoding = true;
  recipe.model.add_qkvbias = true;
  recipe.model.add_ffnbias = true;
  recipe.model.share_embeddings = true;
  recipe.model.share_decoder_embeddings = true;
  recipe.data.vocabulary.share_vocab = true;
  recipe.data.vocabulary.split_digits = true;
  recipe.data.text.lessons = {.capitals = 0.02, .copying = 0.05, .terms = 0.1};
  recipe.learning.param_init = 0;
  recipe.learning.param_init_glorot = true;
  recipe.learning.param_init_scaled = true;
  return recipe;
}

// The shape of Wu et al. 2021. Dropout rises only once there is something to overfit. The average
// serves a run that is stopped before its rate has fallen.
TrainOptions tiny_recipe() {
  TrainOptions recipe = common_model();
  recipe.model.enc_layers = recipe.model.dec_layers = 4;
  recipe.model.hidden_size = 128;
  recipe.model.heads = 4;
  recipe.model.transformer_ff = 256;
  recipe.data.vocabulary.vocab_size = 6000;
  recipe.learning.dropout = {0.1, 0.2};
  recipe.learning.dropout_steps = {0, 2000};
  recipe.optimizer.optim = optim::optimizer_named("muon");
  recipe.optimizer.learning_rate = 0.008;
  recipe.optimizer.weight_decay = 0.15;
  recipe.optimizer.decay_method = DecayMethod::kConstant;
  recipe.optimizer.warmup_steps = 100;
  recipe.optimizer.cooldown = 0.8;
  recipe.data.batch.tokens_per_update = 2048;
  set_duration(recipe, 15000, 500);
  return recipe;
}

// Decoding costs by the decoder's layers, and quality comes from the encoder's (Kasai et al. 2021).
TrainOptions student_recipe() {
  TrainOptions recipe = tiny_recipe();
  recipe.model.enc_layers = 6;
  recipe.model.dec_layers = 2;
  recipe.model.hidden_size = 256;
  recipe.model.heads = 8;
  recipe.model.transformer_ff = 1024;
  recipe.optimizer.learning_rate = 0.005;
  return recipe;
}

// Vaswani et al. 2017, with pre-norm.
TrainOptions base_recipe() {
  TrainOptions recipe = common_model();
  recipe.model.enc_layers = recipe.model.dec_layers = 6;
  recipe.model.hidden_size = 512;
  recipe.model.heads = 8;
  recipe.model.transformer_ff = 2048;
  recipe.data.vocabulary.vocab_size = 32000;
  recipe.learning.dropout = {0.1};
  recipe.learning.average_every = 0;
  recipe.optimizer.learning_rate = 0.001;
  recipe.optimizer.warmup_steps = 4000;
  recipe.data.batch.tokens_per_update = 25000;
  set_duration(recipe, 100000, 2000);
  return recipe;
}

TrainOptions big_recipe() {
  TrainOptions recipe = base_recipe();
  recipe.model.hidden_size = 1024;
  recipe.model.heads = 16;
  recipe.model.transformer_ff = 4096;
  recipe.learning.dropout = {0.3};
  recipe.optimizer.learning_rate = 0.0007;
  recipe.run.train_steps = 300000;
  return recipe;
}

// Subwords with the end tokens. The second term is for scripts written without spaces.
double estimated_tokens(std::int64_t words, std::int64_t pairs) {
  return std::max(1.3 * static_cast<double>(words), 8 * static_cast<double>(pairs));
}

// Of a side, in subwords that are learned from both. A language of long words says as much in fewer
// of them, and they are cut into more pieces, so the side with more words is the better guide.
double corpus_tokens(const CorpusFacts& facts) {
  return estimated_tokens(std::max(facts.source_words, facts.target_words), facts.pairs);
}

int rounded(double value, int multiple, int low, int high) {
  return static_cast<int>(std::clamp<double>(std::round(value / multiple) * multiple, low, high));
}

// A positive rate as one would type it, so that the rate in the log can be given again.
double to_two_digits(double rate) {
  double scale = 1;
  while (rate * scale < 10) scale *= 10;
  return static_cast<double>(std::nearbyint(static_cast<long double>(rate) * scale)) / scale;
}

TrainOptions named_recipe(Preset preset) {
  switch (preset) {
    case Preset::kBase:
      return base_recipe();
    case Preset::kBig:
      return big_recipe();
    case Preset::kStudent:
      return student_recipe();
    default:
      return tiny_recipe();
  }
}

// Fits a named preset to the amount of text: less of it wants fewer subwords, smaller updates and
// more dropout.
TrainOptions fitted_to_corpus(Preset preset, const CorpusFacts& facts) {
  TrainOptions recipe = named_recipe(preset);
  LearningOptions& learning = recipe.learning;
  int& update = recipe.data.batch.tokens_per_update;
  const double tokens = corpus_tokens(facts);
  recipe.data.vocabulary.vocab_size =
      rounded(9.5 * std::sqrt(tokens), 1000, 1000, preset == Preset::kTiny ? 16000 : 32000);
  if (preset == Preset::kBase || preset == Preset::kBig) {
    const double heavy_dropout_below = preset == Preset::kBig ? 500e6 : 20e6;
    learning.dropout = {tokens < heavy_dropout_below ? 0.3 : 0.1};
    update = rounded(tokens / 1000, 1000, 8000, 25000);
    return recipe;
  }
  // Little text teaches rotary positions much better than sinusoids.
  recipe.model.position_encoding = false;
  recipe.model.max_relative_positions = kRotaryPositions;
  if (tokens > 3e6) {
    learning.dropout = {0.1};
    learning.dropout_steps = {0};
    recipe.optimizer.learning_rate /= 2;
    recipe.optimizer.weight_decay = 0.05;
    update = 8192;
    set_duration(recipe, 50000, 1000);
  } else if (tokens < kFewTokens) {
    update = rounded(tokens / 50, 512, 1024, 2048);
    const double updates_per_epoch = tokens / update;
    learning.dropout_steps = {0, rounded(12 * updates_per_epoch, 100, 200, 1200)};
    const int steps = rounded(100 * updates_per_epoch, 500, 1000, 12000);
    set_duration(recipe, steps, rounded(steps / 30.0, 100, 100, 500));
  }
  return recipe;
}

// A rate can fall to zero only towards a last update that is known.
bool may_cool_down(const TrainOptions& chosen, const OptionTable& table) {
  const BatchOptions& batch = chosen.data.batch;
  const bool endless =
      table.given("train_steps") && chosen.run.train_steps == 0 && chosen.run.train_time.empty();
  const bool declined = table.given("cooldown") && chosen.optimizer.cooldown == 0;
  return !endless && !batch.single_pass && batch.max_epochs == 0 && !declined &&
         !table.given("decay_method");
}

// Adam replaces Muon under a schedule of the user's, whose rate is meant for Adam, and where the
// optimiser's state is to be sharded. A run that saves for OpenNMT-py gets a recipe that it can go
// on with.
void fit_optimizer(OptimizerOptions& recipe, const TrainOptions& chosen, const OptionTable& table) {
  const bool for_opennmt = chosen.run.save_format == SaveFormat::kPytorch;
  if ((for_opennmt || !may_cool_down(chosen, table)) && recipe.cooldown > 0) {
    recipe.decay_method = DecayMethod::kInverseSqrt;
    recipe.cooldown = 0;
    recipe.warmup_steps = kAdamWarmUp;
  }
  const bool needs_adam =
      for_opennmt || table.given("decay_method") || chosen.run.shard_optimizer == Sharding::kAlways;
  const bool keeps_optimizer = table.source("optim") > OptionSource::kPreset
                                   ? chosen.optimizer.optim == recipe.optim
                                   : !needs_adam;
  if (recipe.uses_adam() || keeps_optimizer) return;
  recipe.optim = Optimizer::kAdam;
  recipe.learning_rate = to_two_digits(0.75 * recipe.learning_rate);
  recipe.warmup_steps = kAdamWarmUp;
  recipe.weight_decay = 0.05;
}

// While the rate falls, a new model grows overconfident on little text: its perplexity rises and
// its translations go on improving. A short run has not come to that, and its chrF is mostly noise.
void fit_stopping(RunOptions& recipe, const RunOptions& chosen, const OptionTable& table) {
  const bool brief =
      table.given("train_steps") && chosen.train_steps > 0 && chosen.train_steps < kStepsToOverfit;
  if (brief || table.given("valid_metrics") || table.given("early_stopping")) return;
  recipe.early_stopping_criteria = {"chrF", "ppl"};
  recipe.early_stopping = 20;
}

// Rotary positions turn pairs of a head's dimensions, and give way to any that the user asks for.
// CTranslate2's converter cannot read them from a .pt.
void fit_positions(ModelConfig& recipe, const TrainOptions& chosen, const OptionTable& table) {
  const int width = table.given("hidden_size") ? chosen.model.hidden_size : recipe.hidden_size;
  const int heads = table.given("heads") ? chosen.model.heads : recipe.heads;
  const bool sinusoids = table.given("position_encoding") ||
                         table.given("position_encoding_type") ||
                         table.given("max_relative_positions") || width / heads % 2 != 0 ||
                         chosen.run.save_format == SaveFormat::kPytorch;
  if (recipe.max_relative_positions == kRotaryPositions && sinusoids) {
    recipe.max_relative_positions = 0;
    recipe.position_encoding = true;
  }
  if (chosen.model.max_relative_positions != 0) recipe.position_encoding = false;
}

// Noam's schedule measures the rate on another scale, and a wider model wants a lower one.
void fit_learning_rate(TrainOptions& recipe, const TrainOptions& chosen, const OptionTable& table) {
  OptimizerOptions& optimizer = recipe.optimizer;
  const DecayMethod method = chosen.optimizer.decay_method;
  const double widening = static_cast<double>(chosen.model.hidden_size) / recipe.model.hidden_size;
  if (table.given("decay_method") &&
      (method == DecayMethod::kNoam || method == DecayMethod::kNoamWd)) {
    optimizer.learning_rate = 2;
    optimizer.warmup_steps = 4000;
  } else if (table.given("hidden_size") && widening > 1) {
    optimizer.learning_rate = to_two_digits(optimizer.learning_rate / std::sqrt(widening));
  }
}

void fit_batches(BatchOptions& recipe, const BatchOptions& chosen, const OptionTable& table) {
  if (table.given("batch_size") && !table.given("batch_type")) {
    const bool sentences = chosen.batch_size < kSmallestTokenBatch;
    recipe.batch_type = sentences ? BatchType::kSentences : BatchType::kTokens;
    log::info(fmt::format("-batch_size counts {}; -batch_type changes that",
                          sentences ? "sentences" : "tokens"));
  } else if (table.given("batch_type") && chosen.batch_type == BatchType::kSentences) {
    recipe.batch_size = BatchOptions().batch_size;
  }
}

OptionValues values_of(TrainOptions options) {
  OptionTable table;
  options.declare(table);
  return table.values();
}

}  // namespace

Preset choose_preset(const CorpusFacts& facts) {
  if (!facts.on_gpu || facts.pairs < kPairsForBase) return Preset::kTiny;
  const bool ample = facts.pairs >= kPairsForBig && facts.devices >= 4;
  return ample ? Preset::kBig : Preset::kBase;
}

TrainOptions preset_recipe(Preset requested, const CorpusFacts& facts) {
  if (requested == Preset::kAuto) return fitted_to_corpus(choose_preset(facts), facts);
  return requested == Preset::kStudent ? fitted_to_corpus(requested, facts)
                                       : named_recipe(requested);
}

// A small model ends its sentences too early, and the usual search lets it. With very little text,
// a longer search only adds repetitions.
OptionValues decoding_values(Preset requested, const CorpusFacts& facts) {
  const Preset preset = requested == Preset::kAuto ? choose_preset(facts) : requested;
  const bool small = preset == Preset::kTiny || preset == Preset::kStudent;
  if (!small || corpus_tokens(facts) < kFewTokens) return {};
  return {{"beam_patience", {"1"}}, {"alpha", {"1.25"}}};
}

TrainOptions fine_tuning_recipe(const TrainOptions& chosen, const OptionTable& table,
                                const CorpusFacts& facts) {
  // Our own models and OPUS-MT's are small, and have seen little but parallel text. The other
  // families take larger steps, and fewer of them unless they must learn a language.
  const std::string& family = chosen.model.family;
  const bool small = family.empty() || family == "marian";
  const bool t5 = family.ends_with("t5");
  const double rate_times_width = small ? 0.03 : t5 ? 0.25 : 0.1;
  const double epochs = chosen.run.update_vocab && !small ? 20 : small ? 8 : 3;
  const double tokens = estimated_tokens(facts.target_words, facts.pairs);
  const int update = rounded(tokens / (small ? 100 : 200), 512, 1024, 8192);
  const int given_steps = table.given("train_steps") ? chosen.run.train_steps : -1;
  const int steps =
      given_steps > 0 ? given_steps : rounded(epochs * tokens / update, 100, 200, 50000);

  TrainOptions recipe = common_training();
  recipe.optimizer.learning_rate = to_two_digits(rate_times_width / chosen.model.hidden_size);
  recipe.optimizer.warmup_steps = std::min(steps / 10, 500);
  recipe.learning.dropout = {0.1};
  // T5 was trained without smoothing. Adding it raises the perplexity while translations improve,
  // so that the model of step 0 would stay the best.
  if (t5) recipe.learning.label_smoothing = 0;
  recipe.data.batch.tokens_per_update = update;
  if (facts.on_gpu) recipe.learning.average_every = 0;
  recipe.run.early_stopping = 5;
  set_duration(recipe, steps, rounded(steps / (small ? 16.0 : 8.0), 25, 25, 1000));

  // A rate that falls to zero does the average's work without its copy of the weights.
  if (!small && may_cool_down(chosen, table)) {
    recipe.optimizer.decay_method = DecayMethod::kConstant;
    recipe.optimizer.cooldown = 1;
    recipe.learning.average_decay = 0;
  }
  return recipe;
}

void apply_recipe(TrainOptions recipe, const TrainOptions& chosen, OptionTable& table) {
  // These recipes' length is there to place the cool-down, which -max_epochs replaces.
  if (recipe.optimizer.cooldown > 0 && chosen.data.batch.max_epochs > 0 && !table.given("cooldown"))
    recipe.run.train_steps = 0;
  fit_optimizer(recipe.optimizer, chosen, table);
  fit_learning_rate(recipe, chosen, table);
  fit_batches(recipe.data.batch, chosen.data.batch, table);
  if (table.given("dropout") || table.given("dropout_steps")) {
    recipe.learning.dropout = {recipe.learning.dropout.back()};
    recipe.learning.dropout_steps = {0};
  }
  if (chosen.run.train_from.empty()) {
    fit_positions(recipe.model, chosen, table);
    if (recipe.optimizer.cooldown > 0) fit_stopping(recipe.run, chosen.run, table);
  }
  const bool learns = chosen.run.train_from.empty() && learns_vocabulary(chosen);
  if (!learns) recipe.data.vocabulary.split_digits = false;
  if (!learns && chosen.run.vocab_from.empty()) recipe.data.text.lessons = {};
  const Sided<SubwordOptions>& subwords = chosen.data.text.subwords;
  if (table.given("tgt_vocab") || subwords.source.model != subwords.target.model) {
    recipe.data.vocabulary.share_vocab = false;
  }
  const OptionValues defaults = values_of({});
  for (const auto& [name, words] : values_of(std::move(recipe))) {
    if (words != defaults.at(name)) table.offer(name, words, OptionSource::kPreset);
  }
}

}  // namespace onmt
