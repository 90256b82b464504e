// The options of train, check, bench and tune.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "onmt/base/options.h"
#include "onmt/comm/devices.h"
#include "onmt/data/options.h"
#include "onmt/data/samples.h"
#include "onmt/model/transformer.h"
#include "onmt/text/resize.h"

// The options of `train`, `check`, `bench` and `tune`. Fields are named after their options, and
// the defaults are OpenNMT-py's; a preset replaces them.
namespace onmt {

// A place in the list of optimisers, of which these are the first.
enum class Optimizer { kSgd, kAdam, kFusedAdam };
enum class DecayMethod { kNone, kNoam, kNoamWd, kRsqrt, kInverseSqrt, kConstant };
enum class Normalization { kSentences, kTokens };

// The values of the options that one optimiser or loss declares for itself, by name.
using MethodValues = std::map<std::string, double>;

struct OptimizerOptions {
  Optimizer optim = Optimizer::kSgd;
  double learning_rate = 1;
  DecayMethod decay_method = DecayMethod::kNone;
  int warmup_steps = 4000;
  double learning_rate_decay = 0.5;
  int start_decay_steps = 50000;
  int decay_steps = 10000;
  double adam_beta1 = 0.9;
  double adam_beta2 = 0.999;
  double adam_eps = 1e-8;
  double weight_decay = 0;
  double max_grad_norm = 5;
  MethodValues method;
  double cooldown = 0;

  void declare(OptionTable& table);
  bool uses_adam() const { return optim == Optimizer::kAdam || optim == Optimizer::kFusedAdam; }
};

struct LearningOptions {
  double label_smoothing = 0;
  double rdrop_alpha = 0;
  int rdrop_start_step = 0;
  Normalization normalization = Normalization::kSentences;
  std::vector<double> dropout = {0.3};
  std::vector<double> attention_dropout = {0.1};
  std::vector<double> activation_dropout;
  std::vector<int> dropout_steps = {0};
  double average_decay = 0;
  int average_every = 1;
  double param_init = 0.1;
  bool param_init_glorot = false;
  bool param_init_scaled = false;
  Frozen frozen;
  MethodValues method;

  void declare(OptionTable& table);
};

// Other ways to give the model's shape, which are folded into ModelConfig's options.
struct ShapeShorthands {
  std::string encoder_type = "transformer";
  std::string decoder_type = "transformer";
  int layers = -1;
  int widths[5] = {-1, -1, -1, -1, -1};  // by kWidthShorthands
  bool multiquery = false;

  void declare(OptionTable& table);
  // Sets the options that they stand for, as if the user had. Throws UserError if they disagree.
  void expand(OptionTable& table) const;
};

enum class Preset { kAuto, kTiny, kBase, kBig, kNone, kStudent };
enum class Resume { kAuto, kNever };
enum class ResetOptim { kNone, kAll, kStates, kKeepStates };
enum class Sharding { kAuto, kAlways, kNever };
enum class SaveFormat { kSafetensors, kPytorch };

struct RunOptions {
  Preset preset = Preset::kAuto;
  std::int64_t seed = -1;
  int train_steps = 100000;
  int valid_steps = 10000;
  Words valid_metrics;
  int valid_samples = 3;
  int early_stopping = 0;
  Words early_stopping_criteria;
  int max_rollbacks = 3;

  std::string save_model = "model";
  SaveFormat save_format = SaveFormat::kSafetensors;
  int save_checkpoint_steps = 5000;
  int keep_checkpoint = -1;
  std::string save_interval;
  std::string max_time;
  Resume resume = Resume::kAuto;

  std::string train_from;
  ResetOptim reset_optim = ResetOptim::kNone;
  bool update_vocab = false;
  bool override_opts = false;

  Precision model_dtype = Precision::kFp32;
  bool fp16 = false;
  double loss_scale = 0;
  int micro_batch_tokens = 0;

  int report_every = 50;
  bool tensorboard = false;
  std::string tensorboard_log_dir = "runs/onmt";

  std::string adapter;
  Sharding shard_optimizer = Sharding::kAuto;
  std::string train_time;
  Words early_stopping_sets;
  std::string valid_bleu_tokenizer = "auto";
  ExtensionOptions extension;
  TrimOptions trim;
  std::string vocab_from;

  void declare(OptionTable& table);
};

struct TrainOptions {
  RunOptions run;
  DataOptions data;
  SampleOptions samples;
  ModelConfig model;
  ShapeShorthands shorthands;
  OptimizerOptions optimizer;
  LearningOptions learning;
  DeviceOptions devices;

  void declare(OptionTable& table);
  // Call once the user's values are in `table`: folds shorthands, and refuses what is wrong
  // whatever the data.
  void normalize(OptionTable& table);
  // Call once presets and saved values are in too.
  void validate() const;
};

}  // namespace onmt
