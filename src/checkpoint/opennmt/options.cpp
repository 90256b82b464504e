// Between our options and those in an OpenNMT-py checkpoint.
#include "checkpoint/opennmt/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "checkpoint/weight_names.h"
#include "onmt/base/strings.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxOptionBytes = std::size_t{4} << 20;

// An option that changes the computation, and the values with which this program matches it.
struct SupportedValues {
  std::string name;
  Words allowed;
  const char* otherwise;
};

void require_supported(const OptionValues& options) {
  const SupportedValues rules[] = {
      {"model_task", {"seq2seq"}, "a language model"},
      {"encoder_type", {"transformer"}, "not a Transformer"},
      {"decoder_type", {"transformer"}, "not a Transformer"},
      {"self_attn_type", {"scaled-dot", "scaled-dot-flash"}, "an average-attention model"},
      {"copy_attn", {"false"}, "a model with copy attention"},
      {"generator_function", {"softmax"}, "a sparsemax model"},
      {"n_src_feats", {"0"}, "a model with source features"},
      {"parallel_residual", {"false"}, "a model with parallel residuals"},
      {"relative_positions_buckets", {"0"}, "a model with bucketed positions"},
      {"sliding_window", {"0"}, "a model with windowed attention"},
      {"num_experts", {"0"}, "a mixture of experts"},
      {"lora_layers", {}, "a LoRA adapter (merge it with OpenNMT-py's lora_weights.py first)"},
      {"lora_embedding", {"false"}, "a LoRA adapter"},
  };
  for (const SupportedValues& rule : rules) {
    const Words words = value_or_empty(options, rule.name);
    if (words.empty() || std::ranges::count(rule.allowed, words[0]) > 0) continue;
    throw Malformed(fmt::format("it is {} ({}: {:.40}), which onmt does not support",
                                rule.otherwise, rule.name, words[0]));
  }
}

std::optional<std::string> scalar_word(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::kFlag:
      return value.truthy() ? "true" : "false";
    case Value::Kind::kInteger:
      return fmt::to_string(value.integer());
    case Value::Kind::kReal:
      return fmt::to_string(value.real());
    case Value::Kind::kText:
      return value.text();
    default:
      return std::nullopt;
  }
}

// The Python value of an option of ours.
Value python_value(const Option& option) {
  const Value items = Value::list();
  for (const std::string& word : option.value()) {
    if (option.type_name() == "text") {
      items.items().emplace_back(word);
    } else {
      const Json parsed = read_json(word);
      items.items().push_back(option.is_flag()                ? Value(parsed.get<bool>())
                              : option.type_name() == "float" ? Value(parsed.get<double>())
                                                              : Value(parsed.get<std::int64_t>()));
    }
  }
  return option.is_list() ? items : items.item(0);
}

// The training options that OpenNMT-py reads from a checkpoint, with its defaults.
struct UpstreamTrainingOptions {
  std::string optim = "sgd", decay_method = "none", tensorboard_log_dir = "runs/onmt";
  double learning_rate = 1, learning_rate_decay = 0.5, max_grad_norm = 5, label_smoothing = 0;
  double adam_beta1 = 0.9, adam_beta2 = 0.999, adam_eps = 1e-8, param_init = 0.1;
  int warmup_steps = 4000, start_decay_steps = 50000, decay_steps = 10000;
  std::vector<double> dropout = {0.3}, attention_dropout = {0.1};
  std::vector<int> dropout_steps = {0};
  bool param_init_glorot = false, freeze_encoder = false, freeze_decoder = false;
  bool freeze_word_vecs_enc = false, freeze_word_vecs_dec = false;

  void declare(OptionTable& table) {
    const std::pair<const char*, Option::Field> fields[] = {
        {"optim", &optim},
        {"decay_method", &decay_method},
        {"tensorboard_log_dir", &tensorboard_log_dir},
        {"learning_rate", &learning_rate},
        {"learning_rate_decay", &learning_rate_decay},
        {"max_grad_norm", &max_grad_norm},
        {"label_smoothing", &label_smoothing},
        {"adam_beta1", &adam_beta1},
        {"adam_beta2", &adam_beta2},
        {"adam_eps", &adam_eps},
        {"param_init", &param_init},
        {"warmup_steps", &warmup_steps},
        {"start_decay_steps", &start_decay_steps},
        {"decay_steps", &decay_steps},
        {"dropout", &dropout},
        {"attention_dropout", &attention_dropout},
        {"dropout_steps", &dropout_steps},
        {"param_init_glorot", &param_init_glorot},
        {"freeze_encoder", &freeze_encoder},
        {"freeze_decoder", &freeze_decoder},
        {"freeze_word_vecs_enc", &freeze_word_vecs_enc},
        {"freeze_word_vecs_dec", &freeze_word_vecs_dec}};
    for (const auto& [name, field] : fields) table.add(name, field, "");
  }

  // The nearest updates, in names that any installation of OpenNMT-py knows. It would take an
  // unknown schedule for a constant rate, which is too high for a model that has cooled down.
  void canonicalize(int hidden_size, bool cools_down) {
    if (optim == "fusedadam" || optim == "muon") optim = "adam";
    if (decay_method != "inverse_sqrt" && !(decay_method == "constant" && cools_down)) return;
    decay_method = "noam";
    warmup_steps = std::max(warmup_steps, 1);
    learning_rate *= std::sqrt(static_cast<double>(warmup_steps) * hidden_size);
  }
};

}  // namespace

OptionValues options_from_namespace(const Value& opt) {
  OptionValues options;
  std::size_t total_bytes = 0;
  const auto count = [&](const std::string& text) {
    total_bytes += sizeof(std::string) + text.size();
    if (total_bytes > kMaxOptionBytes) throw Malformed("its options take more than 4 MiB");
  };
  for (const auto& [name, value] : opt.entries()) {
    count(name.text());
    if (!value.is_sequence() && !scalar_word(value)) continue;
    Words words;
    for (const Value& item : value.is_sequence() ? value.items() : std::vector{value}) {
      const std::optional<std::string> word = scalar_word(item);
      count(word.value_or(""));
      if (word) words.push_back(*word);
    }
    options[name.text()] = std::move(words);
  }
  if (!options.contains("encoder_type")) throw Malformed("its options name no encoder_type");
  require_supported(options);
  return options;
}

ModelConfig model_from_options(const OptionValues& options, const TensorMap& weights) {
  OptionValues values = ModelConfig().to_values();
  for (auto& [name, words] : values) {
    if (options.contains(name) && !name.ends_with("_vocab_size")) words = options.at(name);
  }
  const auto is = [&](const std::string& name, const std::string& word) {
    return value_or_empty(options, name) == Words{word};
  };
  if (options.contains("layers") && !is("layers", "-1") && !is("layers", "0")) {
    values["enc_layers"] = values["dec_layers"] = options.at("layers");
  }
  if (is("multiquery", "true") && values["num_kv"] == Words{"0"}) values["num_kv"] = {"1"};
  // Rotary pairs were neighbours before the option existed.
  if (!options.contains("rotary_interleave") && is("max_relative_positions", "-1")) {
    values["rotary_interleave"] = {"true"};
  }

  const auto embedding = weights.find(kSourceEmbedding);
  if (embedding == weights.end() || embedding->second.shape.size() != 2) {
    throw Malformed("it has no source embedding");
  }
  values["hidden_size"] = {fmt::to_string(embedding->second.shape[1])};
  const LayerNames layer = StackNames(false).layer(0);
  values["add_qkvbias"] = {fmt::to_string(weights.contains(layer.self_attention.query + ".bias"))};
  values["add_ffnbias"] = {fmt::to_string(weights.contains(layer.feed_forward.input + ".bias"))};
  return stored_model_config(values);
}

Value namespace_of(const Checkpoint& checkpoint) {
  OptionTable table;
  UpstreamTrainingOptions training;
  training.declare(table);
  for (const auto& [name, words] : checkpoint.options) {
    if (table.find(name) != nullptr && !words.empty()) table.set(name, words);
  }
  ModelConfig model = checkpoint.model;
  model.declare(table);
  const Words cooldown = value_or_empty(checkpoint.options, "cooldown");
  training.canonicalize(model.hidden_size, !cooldown.empty() && std::stod(cooldown[0]) > 0);

  Value opt = Value::object("argparse.Namespace");
  for (const Option& option : table.options()) opt.set(option.name(), python_value(option));
  for (const char* width : {"word_vec_size", "src_word_vec_size", "tgt_word_vec_size",
                            "enc_hid_size", "dec_hid_size"}) {
    opt.set(width, model.hidden_size);
  }
  opt.set("encoder_type", "transformer");
  opt.set("decoder_type", "transformer");
  opt.set("model_task", "seq2seq");
  opt.set("model_dtype", "fp32");
  opt.set("pre_word_vecs_enc", Value());  // read under -update_vocab
  opt.set("pre_word_vecs_dec", Value());
  opt.set("multiquery", model.num_kv == 1);
  // CTranslate2's own converter refuses the default, scaled-dot-flash, and reads lambda_align.
  opt.set("self_attn_type", "scaled-dot");
  opt.set("lambda_align", 0.0);
  return opt;
}

}  // namespace onmt
