// The files that make up a model, and whether they still hold what was loaded.
#include "onmt/checkpoint/model_files.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "onmt/base/error.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

// 0 if the file system does not answer.
std::int64_t modified_nanoseconds(const Descriptor& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return 0;
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

// Two models differ nearly everywhere, so a few places tell them apart.
std::string sample_of(const Descriptor& file) {
  constexpr int kPlaces = 32;
  const std::int64_t size = file.file_size();
  std::string sample = std::to_string(size);
  std::array<char, 256> bytes{};
  for (int place = 0; place < kPlaces; ++place) {
    const ssize_t count = pread(file.get(), bytes.data(), bytes.size(), size * place / kPlaces);
    sample.append(bytes.data(), std::max<ssize_t>(count, 0));
  }
  return sample;
}

}  // namespace

bool is_model_part(const std::string& name) {
  constexpr std::array kPatterns = {
      "config.json",        "*_config.json",    "modules.json",
      "model.safetensors",  "model.bin",        "model-*-of-*.safetensors",
      "pytorch_model*.bin", "*.index.json",     "adapter_model.safetensors",
      "adapter_model.bin",  "tokenizer.json",   "special_tokens_map.json",
      "added_tokens.json",  "spiece.model",     "sentencepiece*.model",
      "tokenizer.model",    "vocab.json",       "vocab.txt",
      "target_vocab.json",  "merges.txt",       "source.spm",
      "target.spm",         "source.bpe",       "target.bpe",
      "*_vocabulary.json",  "*_vocabulary.txt", "config_sentence_transformers.json"};
  return std::ranges::any_of(
      kPatterns, [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

std::vector<std::string> files_of_model(const std::string& path) {
  if (!is_folder(path)) return {path};
  std::vector<std::string> files;
  for (const std::string& name : list_folder(path)) {
    if (is_model_part(name)) files.push_back(fmt::format("{}/{}", path, name));
  }
  return files;
}

void OverwriteWatch::add(const std::string& path) {
  for (const std::string& part : files_of_model(path)) {
    // Settings and vocabularies are copied when they are read.
    const bool is_mapped = part == path || part.ends_with(".safetensors") || part.ends_with(".bin");
    if (!is_mapped || !is_file(part)) continue;
    File file{part, Descriptor::for_reading(part)};
    if (!file.descriptor) continue;
    file.modified = modified_nanoseconds(file.descriptor);
    file.sample = sample_of(file.descriptor);
    files_.push_back(std::move(file));
  }
}

void OverwriteWatch::check() const {
  for (const File& file : files_) {
    const std::int64_t now = modified_nanoseconds(file.descriptor);
    if (now == file.modified || now == 0 || sample_of(file.descriptor) == file.sample) continue;
    throw RunError(fmt::format(
        "{} was overwritten while it was in use. To replace a model that is in use, copy the new "
        "one beside it and `mv` that into place",
        file.path));
  }
}

}  // namespace onmt
