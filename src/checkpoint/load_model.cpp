// Finds and loads a model in any format.
#include <fmt/core.h>

#include "checkpoint/other_formats.h"
#include "checkpoint/torch/torch_file.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/checkpoint/run_files.h"

namespace onmt {
namespace {

constexpr std::string_view kPytorchExtension = ".pt";

// A run's files, best first.
Words run_candidates(const RunFiles& run) {
  Words paths = {run.best_path(), run.last_path()};
  const std::vector<std::int64_t> steps = run.steps();
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    paths.push_back(run.step_path(*step));
  }
  std::erase_if(paths, [](const std::string& path) { return !is_file(path); });
  return paths;
}

// Never empty.
Words model_candidates(const std::string& option, const std::string& name) {
  if (name.empty()) throw UserError(fmt::format("-{} needs a model file, run or folder", option));
  if (is_file(name) || is_file(name + "/config.json")) return {name};
  if (Words paths = run_candidates(RunFiles(name)); !paths.empty()) return paths;
  if (name.ends_with(kPytorchExtension)) {
    const std::string ours =
        name.substr(0, name.size() - kPytorchExtension.size()) + ".safetensors";
    if (is_file(ours)) return {ours};
  }
  if (!is_folder(name)) {
    throw UserError(
        fmt::format("-{0} {1}: there is no such file or folder, and no run with that prefix "
                    "({1}_best.safetensors or {1}_last.safetensors)",
                    option, name));
  }
  const std::string_view last = "_last.safetensors";
  for (const std::string& file : list_folder(name)) {
    if (!file.ends_with(last)) continue;
    throw UserError(fmt::format("-{} {} is a folder; did you mean the run {}{}{}?", option, name,
                                name, name.ends_with('/') ? "" : "/",
                                file.substr(0, file.size() - last.size())));
  }
  return {name};
}

// By contents, since `average -output` may give a file any name.
Checkpoint load_any_format(const std::string& path, LoadScope scope) {
  if (is_folder(path)) return load_hugging_face(path);
  refuse_lfs_pointer(path);
  if (has_torch_magic(MappedFile(path).bytes())) return load_opennmt_py(path, scope);
  return load_checkpoint(path, scope);
}

}  // namespace

std::string resolve_model(const std::string& option, const std::string& name) {
  return model_candidates(option, name).front();
}

Checkpoint load_model(const std::string& option, const std::string& name, LoadScope scope) {
  const Words paths = model_candidates(option, name);
  for (std::size_t index = 0; index + 1 < paths.size(); ++index) {
    try {
      return load_any_format(paths[index], scope);
    } catch (const DamagedFile& damage) {
      log::warning(fmt::format("{}; trying {}", damage.what(), paths[index + 1]));
    }
  }
  return load_any_format(paths.back(), scope);
}

}  // namespace onmt
