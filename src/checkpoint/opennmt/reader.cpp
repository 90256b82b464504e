// Loads OpenNMT-py's .pt files.
#include <fmt/core.h>

#include <algorithm>

#include "checkpoint/native/safetensors.h"
#include "checkpoint/opennmt/layout.h"
#include "checkpoint/opennmt/options.h"
#include "checkpoint/other_formats.h"
#include "checkpoint/torch/torch_file.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/text/codec.h"

namespace onmt {
namespace {

constexpr std::size_t kMaxVocabularyBytes = std::size_t{64} << 20;
constexpr std::size_t kMaxTensorRecords = 20'000;

// In 3.x a list; in 2.x, torchtext objects around one.
Tokens vocabulary_tokens(const Value& side) {
  Value list = side;
  if (!side.is_sequence()) {
    const Value& fields = side.at("fields");
    if (fields.items().size() != 1) {
      throw Malformed("it is a model with word features, which onmt does not support");
    }
    list = fields.item(0).item(1).at("vocab").at("itos");
  }
  Tokens tokens;
  std::size_t bytes = 0;
  for (const Value& token : list.items()) {
    bytes += sizeof(std::string) + token.text().size();
    if (bytes > kMaxVocabularyBytes) throw Malformed("its vocabulary takes more than 64 MiB");
    tokens.push_back(token.text());
  }
  return tokens;
}

// Empty for a buffer that is no weight.
std::string current_weight_name(std::string name) {
  if (name.size() > 256) throw Malformed("a tensor's name is too long");
  if (name.ends_with(".pe.pe") || name.ends_with(".mask") || name.ends_with(".slopes")) return "";
  if (name.ends_with(".a_2")) return name.replace(name.size() - 3, 3, "weight");
  if (name.ends_with(".b_2")) return name.replace(name.size() - 3, 3, "bias");
  if (name.starts_with("generator.0.")) return name.erase(name.find('0'), 2);
  return name;
}

// `-save_format safetensors` puts the weights of NAME.pt in NAME.safetensors or NAME.*.safetensors.
TensorMap weights_beside(const std::string& path) {
  const std::string file = path.substr(path.rfind('/') + 1);
  const std::string stem = file.substr(0, file.rfind('.')) + ".";
  TensorMap weights;
  for (const std::string& name : list_folder(folder_of(path))) {
    if (!name.starts_with(stem) || !name.ends_with(".safetensors")) continue;
    for (const auto& [key, tensor] : SafetensorsFile(folder_of(path) + "/" + name).load_floats()) {
      if (!current_weight_name(key).empty()) weights[current_weight_name(key)] = tensor;
    }
  }
  if (weights.empty()) {
    throw Malformed(fmt::format("its weights belong in {}safetensors beside it", stem));
  }
  return weights;
}

class OpenNmtReader {
 public:
  explicit OpenNmtReader(const std::string& path) : file_(path) {
    checkpoint_.path = path;
    checkpoint_.origin = CheckpointOrigin::kOpenNmtPy;
  }

  Checkpoint read(LoadScope scope) {
    const Value& root = file_.root();
    if (root.kind() != Value::Kind::kDict || !root.has("opt") || !root.has("vocab")) {
      throw Malformed(
          "it is a PyTorch file but not an OpenNMT-py checkpoint (for a Hugging Face model, name "
          "its folder)");
    }
    checkpoint_.options = options_from_namespace(root.at("opt"));
    read_weights();
    checkpoint_.model = model_from_options(checkpoint_.options, checkpoint_.weights);
    checkpoint_.options["hidden_size"] = {std::to_string(checkpoint_.model.hidden_size)};
    read_text();
    for (const char* name : {kTargetEmbedding, kGeneratorWeight}) {
      if (stored_name(checkpoint_.model, name) != name) checkpoint_.weights.erase(name);
    }
    require_matching_tensors(checkpoint_);
    if (scope != LoadScope::kModel) read_training(scope);
    return std::move(checkpoint_);
  }

 private:
  void read_weights() {
    if (!file_.root().has("model")) {
      checkpoint_.weights = weights_beside(checkpoint_.path);
      return;
    }
    for (const std::string part : {"model", "generator"}) {
      const Value records = file_.root().get(part, Value::dict());
      if (records.entries().size() > kMaxTensorRecords) throw Malformed("it has too many tensors");
      for (const auto& [key, record] : records.entries()) {
        const std::string name =
            current_weight_name((part == "model" ? "" : part + ".") + key.text());
        if (name.empty()) continue;
        checkpoint_.weights[name] = file_.tensor(record);
        file_order_.push_back(name);
      }
    }
  }

  void read_text() {
    const Value& vocab = file_.root().at("vocab");
    if (vocab.kind() != Value::Kind::kDict) {
      throw Malformed("it is from an OpenNMT-py release before 1.0, which onmt cannot read");
    }
    Tokens source = vocabulary_tokens(vocab.at("src"));
    Tokens target = vocabulary_tokens(vocab.at("tgt"));
    OptionValues values = checkpoint_.model.to_values();
    values["src_vocab_size"] = {std::to_string(source.size())};
    values["tgt_vocab_size"] = {std::to_string(target.size())};
    checkpoint_.model = stored_model_config(values);

    const Blobs embedded = embedded_text();
    const std::string start = vocab.get("decoder_start_token", "<s>").text();
    try {
      TextCodec codec = TextCodec::from_vocabularies(std::move(source), std::move(target), start);
      if (!embedded.empty()) {
        // Someone who edits `vocab` in Python leaves our entry behind, and it must not win.
        const TextCodec ours = TextCodec::from_blobs(embedded);
        const auto same = [&](Side side) {
          return ours.vocabulary(side) == codec.vocabulary(side);
        };
        if (same(Side::kSource) && same(Side::kTarget)) codec = ours;
      }
      checkpoint_.text = codec.to_blobs();
    } catch (const UserError& fault) {
      throw Malformed(fault.what());
    }
  }

  Blobs embedded_text() {
    const Value records = file_.root().get(kEmbeddedText, Value::dict());
    Blobs blobs;
    std::size_t total = 0;
    for (const auto& [name, record] : records.entries()) {
      const std::string_view bytes = file_.bytes(record);
      total += name.text().size() + bytes.size();
      if (total > kMaxVocabularyBytes) throw Malformed("its subword models take more than 64 MiB");
      blobs[name.text()] = bytes;
    }
    return blobs;
  }

  void read_training(LoadScope scope) {
    const Value optim = file_.root().get("optim");
    if (optim.kind() != Value::Kind::kDict) return;
    const std::int64_t next_step = optim.at("training_step").integer();
    checkpoint_.training = {.step = std::max<std::int64_t>(next_step, 1) - 1};
    if (scope != LoadScope::kEverything) return;
    Value optimizer = optim.get("optimizer", Value::dict());
    optimizer = optimizer.get("optimizer_state_dict", optimizer);  // fusedadam in fp16
    if (optimizer.get("state").truthy() && !read_moments(optimizer, *checkpoint_.training)) {
      log::warning(fmt::format(
          "The optimiser state in {} is not Adam's, one entry per weight; only its step is kept",
          checkpoint_.path));
      checkpoint_.training = {.step = checkpoint_.training->step};
    }
  }

  // The file lists weights as the release that wrote it ordered its parameters.
  Words optimized_names() const {
    if (file_order_.empty())
      return optimized_parameters(parameter_order(checkpoint_.model), checkpoint_);
    Words names = file_order_;
    std::erase_if(names,
                  [&](const std::string& name) { return !checkpoint_.weights.contains(name); });
    return optimized_parameters(names, checkpoint_);
  }

  bool read_moments(const Value& optimizer, TrainingState& state) {
    const Words names = optimized_names();
    const Value& group = optimizer.at("param_groups").item(0);
    // No option records it, and 2.x used another value.
    if (group.has("eps"))
      checkpoint_.options["adam_eps"] = {fmt::format("{}", group.at("eps").real())};
    const std::vector<Value>& ids = group.at("params").items();
    if (ids.size() != names.size()) return false;
    std::map<std::int64_t, std::string> name_of;
    for (std::size_t index = 0; index < ids.size(); ++index) {
      name_of[ids[index].integer()] = names[index];
    }
    for (const auto& [id, entry] : optimizer.at("state").entries()) {
      const auto named = name_of.extract(id.integer());
      if (named.empty() || entry.entries().size() > 8 || !entry.has("exp_avg") ||
          !entry.has("exp_avg_sq")) {
        return false;
      }
      const std::string& name = named.mapped();
      for (const auto& [key, moments] : {std::pair("exp_avg", &state.first_moments),
                                         std::pair("exp_avg_sq", &state.second_moments)}) {
        if (TorchFile::shape_of(entry.at(key)) != checkpoint_.weights.at(name).shape) return false;
        (*moments)[name] = file_.tensor(entry.at(key));
      }
      state.adam_steps = std::max(state.adam_steps, adam_steps(entry.get("step", state.step)));
    }
    return true;
  }

  // An integer until PyTorch 1.11, then a tensor.
  std::int64_t adam_steps(const Value& step) {
    if (step.kind() == Value::Kind::kInteger) return step.integer();
    const HostTensor tensor = file_.tensor(step);
    const float count = tensor.elements() == 1 ? tensor.floats()[0] : -1;
    if (!(count >= 0 && count < 1e15F)) throw Malformed("its optimiser has a bad step count");
    return static_cast<std::int64_t>(count);
  }

  TorchFile file_;
  Checkpoint checkpoint_;
  Words file_order_;
};

}  // namespace

Checkpoint load_opennmt_py(const std::string& path, LoadScope scope) {
  return reading("cannot use " + path, [&] { return OpenNmtReader(path).read(scope); });
}

}  // namespace onmt
