// Our checkpoint format. docs/reference/formats.md is its definition, and later releases must read
// it.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "checkpoint/malformed.h"
#include "checkpoint/native/checksum.h"
#include "checkpoint/native/safetensors.h"
#include "checkpoint/weight_names.h"
#include "onmt/checkpoint/checkpoint.h"

namespace onmt {
namespace {

// A file has version 2 only if it has an adapter, which a reader of version 1 would overlook.
constexpr int kFormatVersion = 2;
constexpr std::size_t kMaxTextBytes = std::size_t{256} << 20;
constexpr std::array<std::string_view, 3> kOriginNames = {"onmt", "opennmt-py", "huggingface"};

// Weights have bare names, and other tensors one of these prefixes.
constexpr const char* kTextSection = "text/";
constexpr const char* kShortlistTensor = "shortlist/table";
constexpr const char* kDenseSection = "dense/";
constexpr const char* kTrainingSections = "training/";

OptionValues parse_options(const std::string& json) {
  return read_json(json).get<OptionValues>();
}

Metadata describe(const Checkpoint& checkpoint) {
  Metadata metadata = {
      {"format", "onmt"},
      {"format_version", checkpoint.adapter ? "2" : "1"},
      {"origin", std::string(kOriginNames.at(static_cast<int>(checkpoint.origin)))},
      {"model", json_text(checkpoint.model.to_values())},
      {"options", json_text(checkpoint.options)},
      {"decoding", json_text(checkpoint.decoding_defaults)}};
  if (const auto& head = checkpoint.sentence_head) {
    const bool cls = head->pooling == SentenceHead::Pooling::kCls;
    Json settings = {{"pooling", cls ? "cls" : "mean"},
                     {"dense_tanh", head->dense_tanh},
                     {"normalize", head->normalize},
                     {"max_tokens", head->max_tokens}};
    if (head->kept_dims > 0) settings["kept_dims"] = head->kept_dims;
    metadata["sentence_head"] = json_text(settings);
  }
  if (checkpoint.adapter) metadata["lora_alpha"] = fmt::format("{}", checkpoint.adapter->alpha);
  if (const auto& state = checkpoint.training) {
    metadata["step"] = std::to_string(state->step);
    metadata["adam_steps"] = std::to_string(state->adam_steps);
    // Through JSON and back, so that the checksum is of the text that a reader gets.
    metadata["trainer"] = read_json(json_text(state->trainer_json)).get<std::string>();
  }
  return metadata;
}

const std::string& field(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) throw Malformed(fmt::format("its header has no '{}'", key));
  return found->second;
}

std::int64_t count_field(const Metadata& metadata, const std::string& key) {
  const std::int64_t count = whole_number(read_json(field(metadata, key)));
  if (count < 0) throw Malformed(fmt::format("its {} is negative", key));
  return count;
}

Checkpoint parse_description(const Metadata& metadata) {
  Checkpoint checkpoint;
  checkpoint.model = stored_model_config(parse_options(field(metadata, "model")));
  checkpoint.options = parse_options(field(metadata, "options"));
  checkpoint.decoding_defaults = parse_options(field(metadata, "decoding"));
  const auto origin =
      std::find(kOriginNames.begin(), kOriginNames.end(), field(metadata, "origin"));
  if (origin == kOriginNames.end()) throw Malformed("its origin is unknown");
  checkpoint.origin = static_cast<CheckpointOrigin>(origin - kOriginNames.begin());
  if (metadata.contains("sentence_head")) {
    const Json head = read_json(metadata.at("sentence_head"));
    const bool cls = head.at("pooling") == "cls";
    checkpoint.sentence_head = {
        .pooling = cls ? SentenceHead::Pooling::kCls : SentenceHead::Pooling::kMean,
        .dense_tanh = head.at("dense_tanh").get<bool>(),
        .normalize = head.at("normalize").get<bool>(),
        .max_tokens = static_cast<int>(whole_number(head.at("max_tokens"))),
        .kept_dims = static_cast<int>(whole_number(head.value("kept_dims", Json(0))))};
  }
  if (metadata.contains("lora_alpha")) {
    checkpoint.adapter = {.alpha = read_json(metadata.at("lora_alpha")).get<double>()};
  }
  if (metadata.contains("step")) {
    checkpoint.training = {.step = count_field(metadata, "step"),
                           .adam_steps = count_field(metadata, "adam_steps"),
                           .trainer_json = field(metadata, "trainer")};
  }
  return checkpoint;
}

std::string prefix_of(const std::string& section) {
  if (section == kWeightSection) return "";
  return (section == kAdapterSection ? "" : kTrainingSections) + section + "/";
}

TensorMap load_section(const SafetensorsFile& file, const std::string& prefix) {
  TensorMap tensors;
  for (const auto& [name, tensor] : file.tensors()) {
    if (name.starts_with(prefix) && name.find('/', prefix.size()) == std::string::npos) {
      tensors[name.substr(prefix.size())] = file.load(name);
    }
  }
  return tensors;
}

void load_training_sections(const SafetensorsFile& file, Checkpoint& checkpoint) {
  const std::size_t first = std::string_view(kTrainingSections).size();
  for (const auto& [name, tensor] : file.tensors()) {
    const std::size_t slash = name.find('/', first);
    if (!name.starts_with(kTrainingSections) || slash == std::string::npos) continue;
    const std::string section = name.substr(first, slash - first);
    if (prefix_of(section) != name.substr(0, slash + 1)) continue;
    checkpoint.section(section)[name.substr(slash + 1)] = file.load(name);
  }
}

std::map<std::string, std::string> load_text(const SafetensorsFile& file) {
  std::map<std::string, std::string> text;
  const std::string prefix = kTextSection;
  std::size_t total = 0;
  for (const auto& [name, tensor] : file.tensors()) {
    if (!name.starts_with(prefix)) continue;
    total += tensor.bytes.size();
    if (total > kMaxTextBytes) throw Malformed("its vocabularies take more than 256 MiB");
    text[name.substr(prefix.size())] = tensor.bytes;
  }
  return text;
}

// `part` is "model" or "training".
StoredTensors tensors_of_part(StoredTensors tensors, const std::string& part) {
  std::erase_if(tensors, [&](const auto& named) {
    return named.first.starts_with(kTrainingSections) != (part == "training");
  });
  return tensors;
}

// A file that someone edited on purpose has no checksums at all.
bool has_checksums(const Metadata& metadata) {
  return metadata.contains("checksum_header") || metadata.contains("checksum_model");
}

void verify_header(const SafetensorsFile& file, const std::string& path) {
  Metadata metadata = file.metadata();
  if (metadata["format"] != "onmt") {
    throw DamagedFile(fmt::format(
        "{} is a safetensors file but not an onmt checkpoint. For a Hugging Face model, name its "
        "folder; for weights that OpenNMT-py saved, name the .pt beside them",
        path));
  }
  reading<DamagedFile>(path + " is damaged", [&] {
    const std::int64_t version = count_field(metadata, "format_version");
    if (version > kFormatVersion) {
      throw UserError(fmt::format(
          "{} has format version {}, from a newer onmt; this one reads up to version {}, so "
          "upgrade it",
          path, version, kFormatVersion));
    }
    if (!has_checksums(metadata)) return;
    const std::string expected = field(metadata, "checksum_header");
    metadata.erase("checksum_header");
    if (header_checksum(metadata, file.tensors()) != expected) {
      throw Malformed("its header fails its checksum");
    }
  });
}

void verify_data(const SafetensorsFile& file, const std::string& part, const std::string& path) {
  if (has_checksums(file.metadata()) && data_checksum(tensors_of_part(file.tensors(), part)) !=
                                            field(file.metadata(), "checksum_" + part)) {
    throw DamagedFile(fmt::format("{} is damaged: its {} tensors fail their checksum", path, part));
  }
}

}  // namespace

void save_checkpoint(const Checkpoint& checkpoint, const std::string& path) {
  StoredTensors tensors;
  for (const auto& [name, section] : checkpoint.sections()) {
    tensors.merge(stored_tensors(*section, prefix_of(name)));
  }
  for (const auto& [name, bytes] : checkpoint.text) {
    tensors[kTextSection + name] = {"U8", {static_cast<std::int64_t>(bytes.size())}, bytes};
  }
  if (const std::string& table = checkpoint.shortlist; !table.empty()) {
    tensors[kShortlistTensor] = {"U8", {static_cast<std::int64_t>(table.size())}, table};
  }
  if (const auto& head = checkpoint.sentence_head) {
    tensors.merge(stored_tensors(head->dense, kDenseSection));
  }
  // The header is written last, but its length must be known first.
  Metadata metadata = describe(checkpoint);
  for (const std::string part : {"model", "training", "header"}) {
    metadata["checksum_" + part] = data_checksum({});
  }
  // In the model's own order, the CPU can use stacked projections where they lie.
  SafetensorsWriter writer(path, metadata, tensors, weight_names(checkpoint.model));
  DataChecksums checksums;
  const auto write = [&](const std::string& name, std::string_view piece) {
    checksums.add(name, piece);
    writer.write(name, piece);
  };
  // The feed comes first, since its source waits for it.
  while (const auto piece = checkpoint.feed ? checkpoint.feed() : std::nullopt) {
    write(prefix_of(piece->section) + piece->name,
          {reinterpret_cast<const char*>(piece->values.data()),
           piece->values.size() * sizeof(float)});
  }
  for (const auto& named : tensors) {
    named.second.read_pieces([&](std::string_view piece) { write(named.first, piece); });
  }
  for (const std::string part : {"model", "training"}) {
    metadata["checksum_" + part] = checksums.of(tensors_of_part(tensors, part));
  }
  metadata.erase("checksum_header");
  const std::string header = header_checksum(metadata, tensors);
  metadata["checksum_header"] = header;
  writer.commit(metadata);
}

Checkpoint load_checkpoint(const std::string& path, LoadScope scope) {
  const SafetensorsFile file(path);
  verify_header(file, path);
  return reading("cannot use " + path, [&] {
    Checkpoint checkpoint = parse_description(file.metadata());
    checkpoint.path = path;
    if (scope == LoadScope::kMetadata) return checkpoint;

    if (scope == LoadScope::kModel) checkpoint.training.reset();
    checkpoint.weights = load_section(file, "");
    if (auto& head = checkpoint.sentence_head) head->dense = load_section(file, kDenseSection);
    if (auto& adapter = checkpoint.adapter) {
      adapter->tensors = load_section(file, prefix_of(kAdapterSection));
    }
    if (checkpoint.training) load_training_sections(file, checkpoint);
    require_matching_tensors(checkpoint);
    checkpoint.text = load_text(file);
    if (const auto table = file.tensors().find(kShortlistTensor); table != file.tensors().end()) {
      checkpoint.shortlist = table->second.bytes;
    }
    verify_data(file, "model", path);
    if (checkpoint.training) verify_data(file, "training", path);
    if (scope == LoadScope::kModel) merge_adapter(checkpoint);
    return checkpoint;
  });
}

}  // namespace onmt
