// Reads a Hugging Face folder's tensors, and renames them to ours and back.
#include "checkpoint/huggingface/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "checkpoint/malformed.h"
#include "checkpoint/native/safetensors.h"
#include "checkpoint/torch/torch_file.h"
#include "checkpoint/weight_names.h"
#include "onmt/base/paths.h"
#include "onmt/model/transformer.h"
#include "text/codec/tokenizer_reader.h"

namespace onmt {
namespace {

TensorMap torch_state_dict(const std::string& path) {
  TorchFile file(path);
  TensorMap tensors;
  for (const auto& [name, record] : file.root().entries()) {
    if (name.text().size() > 256 || tensors.size() > 20'000) {
      throw Malformed("it is no model's list of tensors");
    }
    if (TorchFile::is_float_tensor(record)) tensors[name.text()] = file.tensor(record);
  }
  return tensors;
}

TensorMap sharded_tensors(const ModelFolder& folder, const std::string& prefix,
                          const std::string& index) {
  const Settings weight_map = folder.settings(prefix + index).part("weight_map");
  std::set<std::string> shards;
  for (const Json& shard : weight_map.json()) shards.insert(shard.get<std::string>());
  TensorMap tensors;
  for (const std::string& shard : shards) {
    if (shard.find('/') != std::string::npos || !folder.has(prefix + shard)) {
      throw UserError(fmt::format(
          "{} lists the shard {:.100}, which is not in the folder; download the whole model", index,
          shard));
    }
    TensorMap part = file_tensors(folder.path_of(prefix + shard));
    tensors.merge(part);
  }
  return tensors;
}

// Ours to theirs, for the tensors of `names.modules`; empty for another tensor.
std::string module_tensor(const TensorNames& names, const std::string& ours) {
  const std::size_t dot = ours.rfind('.');
  const auto module = names.modules.find(ours.substr(0, dot));
  return module == names.modules.end() ? "" : module->second + ours.substr(dot);
}

// The names under which a file may hold one of our token tables, likeliest first.
Words table_names(const ModelConfig& model, const TensorNames& names, const std::string& ours) {
  const std::pair<const char*, const std::string&> tables[] = {
      {kSourceEmbedding, model.share_embeddings ? names.shared_table : names.encoder_table},
      {kSourceEmbedding, model.share_embeddings ? names.encoder_table : names.shared_table},
      {kTargetEmbedding, names.decoder_table},
      {kGeneratorWeight, names.output_table}};
  Words found;
  for (const auto& [table, theirs] : tables) {
    if (stored_name(model, table) == ours) found.push_back(theirs);
  }
  return found;
}

std::string first_held(const TensorMap& tensors, const Words& names) {
  const auto held =
      std::ranges::find_if(names, [&](const auto& name) { return tensors.contains(name); });
  return held != names.end() ? *held : names.at(0);
}

// Zeros where the files have none. Marian's resize_token_embeddings pads the table but not the
// bias.
HostTensor output_bias(const TensorMap& tensors, const std::string& name, int tokens) {
  const auto found = tensors.find(name);
  std::vector<float> values =
      found == tensors.end() ? std::vector<float>(tokens) : found->second.floats();
  if (std::ssize(values) > tokens || std::ssize(values) + kMostSpareRows < tokens) {
    throw UserError(
        fmt::format("its files disagree: {} has {} values, but the output table has {} rows", name,
                    values.size(), tokens));
  }
  values.resize(tokens);
  return HostTensor::from_floats({tokens}, std::move(values));
}

void warn_of_leftovers(const ModelFolder& folder, TensorMap left, const TensorNames& names) {
  std::erase_if(left, [&](const auto& named) {
    const auto is_part = [&](const std::string& part) {
      return named.first.find(part) != std::string::npos;
    };
    return std::ranges::count(names.tables(), named.first) > 0 ||
           std::ranges::any_of(names.unused, is_part);
  });
  if (left.empty()) return;
  folder.warn(fmt::format(
      "its files disagree: {} tensors, such as {:.200}, are no part of the model that config.json "
      "describes, and are ignored",
      left.size(), left.begin()->first));
}

}  // namespace

TensorMap file_tensors(const std::string& path) {
  refuse_lfs_pointer(path);
  if (path.ends_with(".safetensors")) return SafetensorsFile(path).load_floats();
  return reading("cannot use " + path, [&] { return torch_state_dict(path); });
}

TensorMap folder_tensors(const ModelFolder& folder, const std::string& subfolder) {
  const std::string prefix = subfolder.empty() ? "" : subfolder + "/";
  for (const std::string name : {"model.safetensors", "pytorch_model.bin"}) {
    if (folder.has(prefix + name)) return file_tensors(folder.path_of(prefix + name));
    const std::string index = name + ".index.json";
    if (folder.has(prefix + index)) return sharded_tensors(folder, prefix, index);
  }
  throw UserError(fmt::format("there is no model.safetensors or pytorch_model.bin in {}",
                              folder.path_of(subfolder)));
}

const HostTensor& required_tensor(const TensorMap& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) throw UserError("its weights lack " + name);
  return found->second;
}

int table_rows(const ModelFolder& folder, const TensorMap& tensors, const Words& tables,
               const std::string& size_key) {
  constexpr std::int64_t kMostRows = 1 << 22;
  const std::string name = first_held(tensors, tables);
  const Shape& shape = required_tensor(tensors, name).shape;
  if (shape.size() != 2 || shape[0] > kMostRows)
    throw UserError(name + " is not a table of tokens");
  const auto rows = static_cast<int>(shape[0]);
  if (const int size = folder.config().integer(size_key, rows); size != rows) {
    folder.warn(fmt::format(
        "its files disagree: {} is {} in config.json, but {} has {} rows, which are used", size_key,
        size, name, rows));
  }
  return rows;
}

bool has_own_output_table(const TensorMap& tensors, const TensorNames& names) {
  const auto output = tensors.find(names.output_table);
  const auto input = tensors.find(first_held(tensors, {names.decoder_table, names.shared_table}));
  if (output == tensors.end() || input == tensors.end()) return false;
  const std::string_view ours = output->second.bytes();
  const std::string_view other = input->second.bytes();
  return ours.data() != other.data() && ours != other;
}

TensorMap our_weights(const ModelFolder& folder, const TensorMap& tensors, const ModelConfig& model,
                      const TensorNames& names) {
  TensorMap weights;
  TensorMap left = tensors;
  const Transformer transformer(model);
  for (const TensorSpec& spec : transformer.store().tensors()) {
    if (spec.name == kGeneratorBias) {
      weights[spec.name] = output_bias(tensors, names.output_bias, model.tgt_vocab_size);
      left.erase(names.output_bias);
      continue;
    }
    std::string theirs = module_tensor(names, spec.name);
    if (theirs.empty()) theirs = first_held(tensors, table_names(model, names, spec.name));
    const HostTensor& tensor = weights[spec.name] = required_tensor(tensors, theirs);
    if (tensor.shape != spec.shape()) {
      throw UserError(
          fmt::format("its files disagree: {} has shape [{}], but config.json implies [{}]", theirs,
                      fmt::join(tensor.shape, ", "), fmt::join(spec.shape(), ", ")));
    }
    left.erase(theirs);
  }
  warn_of_leftovers(folder, std::move(left), names);
  if (model.share_decoder_embeddings && has_own_output_table(tensors, names)) {
    folder.warn(fmt::format(
        "its files disagree: config.json ties the output layer to the embedding, so the different "
        "{} is ignored; set tie_word_embeddings to false to use it",
        names.output_table));
  }
  return weights;
}

TensorMap their_weights(const Checkpoint& checkpoint, const TensorNames& names) {
  TensorMap tensors;
  for (const auto& [ours, tensor] : checkpoint.weights) {
    if (ours != kGeneratorBias) {
      const std::string theirs = module_tensor(names, ours);
      tensors[theirs.empty() ? table_names(checkpoint.model, names, ours).at(0) : theirs] = tensor;
    } else if (!names.output_bias.empty()) {
      (tensors[names.output_bias] = tensor).shape = {1, checkpoint.model.tgt_vocab_size};
    }
  }
  return tensors;
}

}  // namespace onmt
