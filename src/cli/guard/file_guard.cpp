// Refuses outputs that would destroy something, before any command runs.
#include "cli/guard/file_guard.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "cli/guard/file_kinds.h"
#include "onmt/base/error.h"
#include "onmt/base/paths.h"
#include "onmt/checkpoint/model_files.h"
#include "onmt/checkpoint/run_files.h"
#include "onmt/documents/document.h"

namespace onmt {
namespace {

// A file and the option that names it.
struct OptionFile : NamedFile {
  std::string option;
};

[[noreturn]] void refuse_output(const OptionFile& output, const std::string& reason) {
  throw UserError(fmt::format("-{} {} {}", output.option, output.path, reason));
}

// Absolute, through links, even a last one whose target does not exist yet.
std::string real_path(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::path real = fs::absolute(path, error);
  if (fs::is_symlink(real, error) && !fs::exists(real, error)) {
    real = real.parent_path() / fs::read_symlink(real, error);
  }
  const fs::path canonical = fs::weakly_canonical(real, error);
  return error ? real : canonical;
}

std::string file_name_of(const std::string& path) {
  return std::filesystem::path(path).filename();
}

// A terminal or /dev/null may serve twice.
bool are_one_file(const std::string& left, const std::string& right) {
  if (is_file(left) || is_folder(left)) return is_same_file(left, right);
  return !is_stream(left) && real_path(left) == real_path(right);
}

std::vector<OptionFile> files_of(const OptionTable& table) {
  std::vector<OptionFile> files;
  for (const Option& option : table.options()) {
    for (NamedFile& file : option.named_files()) {
      if (file.path == "-") file.path = file.written ? "/dev/stdout" : "/dev/stdin";
      if (file.kind == FileKind::kModel && !file.written && !path_exists(file.path)) {
        try {
          file.path = resolve_model(option.name(), file.path);
        } catch (const UserError&) {
          continue;  // the command says so, or finds it where a run has moved it
        }
      }
      files.push_back({std::move(file), option.name()});
    }
  }
  return files;
}

// Whether a model or the samples that are written to the folder `output` could replace `file`.
bool is_part_of_output(const OptionFile& output, const std::string& file) {
  const std::string name = file_name_of(real_path(file));
  const bool is_sample = name.ends_with(".sample.src") || name.ends_with(".sample.tgt");
  const bool named_so = output.kind == FileKind::kModel ? is_model_part(name) : is_sample;
  return named_so && is_same_file(output.path, folder_of(real_path(file)));
}

// Whether `output` would replace or add a file that is read with the folder `input`.
bool is_part_of_input(const OptionFile& output, const OptionFile& input) {
  if (input.written || input.kind != FileKind::kModel) return false;
  // In Hugging Face's cache the parts are links, so both names count.
  return std::ranges::any_of(Words{output.path, real_path(output.path)}, [&](const auto& path) {
    return is_model_part(file_name_of(path)) && is_same_file(folder_of(path), input.path);
  });
}

void refuse_clash(const OptionFile& output, const OptionFile& other) {
  if (output.kind == FileKind::kRun) {
    // -train_from may name the run's own checkpoint.
    if (other.kind == FileKind::kModel && !other.written) return;
    if (run_prefix_in(real_path(other.path)) !=
        real_path(folder_of(output.path)) + "/" + file_name_of(output.path)) {
      return;
    }
    refuse_output(other, fmt::format("is a file that the run -{} {} writes; choose another name",
                                     output.option, output.path));
  }
  if (other.kind == FileKind::kRun) return;
  if (output.kind == FileKind::kFolder && other.kind == FileKind::kFolder) return;
  if (output.kind == FileKind::kFolder && is_folder(output.path) &&
      !is_part_of_output(output, other.path))
    return;
  if (!are_one_file(output.path, other.path) && !is_part_of_output(output, other.path) &&
      !is_part_of_input(output, other)) {
    return;
  }
  if (other.written) {
    // The log may go where the results go, if the shell sends both there.
    if (is_stream(output.path) || is_stream(other.path)) return;
    const bool vocabularies = output.kind == FileKind::kVocabulary && other.kind == output.kind;
    throw UserError(fmt::format("-{} and -{} are the same file; {}", output.option, other.option,
                                vocabularies ? "add -share_vocab" : "give each its own"));
  }
  refuse_output(output,
                other.kind == FileKind::kModel
                    ? fmt::format("would replace the model {}; choose another name", other.path)
                    : fmt::format("is also an input (-{}); name another file", other.option));
}

bool has_training_state(const std::string& path) {
  try {
    return load_checkpoint(path, LoadScope::kMetadata).training.has_value();
  } catch (const UserError&) {
    return false;
  }
}

// Converting a checkpoint to the .pt beside it is how OpenNMT-py's tools are served, and may be
// repeated.
bool is_twin_of_an_input(const std::string& path, const std::vector<OptionFile>& files) {
  if (!path.ends_with(".pt")) return false;
  if (!path_exists(path)) return true;
  const std::string twin = std::filesystem::path(path).replace_extension(".safetensors");
  return std::ranges::any_of(files, [&](const OptionFile& file) {
    return !file.written && is_same_file(file.path, twin);
  });
}

void refuse_file_of_a_run(const OptionFile& output, const std::vector<OptionFile>& files) {
  const std::string path = real_path(output.path);
  const std::optional<std::string> prefix = run_prefix_in(path);
  if (!prefix || (output.kind == FileKind::kModel && is_twin_of_an_input(path, files))) return;
  const RunFiles run(*prefix);
  if (is_file(run.metrics_path()) || has_training_state(run.last_path()) ||
      has_training_state(path)) {
    refuse_output(output, "would replace a file of a run; choose another name");
  }
}

// Such a name is a slip, which would leave a mislabelled file.
void refuse_misleading_name(const OptionFile& output) {
  if (output.kind == FileKind::kModel || output.kind == FileKind::kFolder) return;
  const std::string extension = std::filesystem::path(output.path).extension();
  // A vocabulary is often vocab.pt, for Portuguese.
  const bool like_a_model =
      extension == ".safetensors" ||
      (extension == ".pt" && output.kind != FileKind::kVocabulary &&
       output.kind != FileKind::kSubwordModel && output.kind != FileKind::kLog);
  if (like_a_model) refuse_output(output, "is named like a model; choose another name");
  if (output.option == "output" &&
      std::ranges::count(Words{".gz", ".zst", ".xz", ".bz2"}, extension) > 0) {
    throw UserError(fmt::format(
        "-output {}: results are not compressed; leave -output out and pipe them to a compressor",
        output.path));
  }
}

// An export replaces the parts of a model, so the folder must hold none, or one of the same format.
void refuse_other_folder(const OptionFile& output, const OptionTable& table) {
  if (output.kind == FileKind::kFolder) return;
  if (output.kind != FileKind::kModel) refuse_output(output, "is a folder; name a file");
  const Option* option = table.find("format");
  const std::string format = option != nullptr ? option->value().front() : "";
  const std::map<std::string, std::string> weights = {{"ctranslate2", "model.bin"},
                                                      {"huggingface", "model.safetensors"},
                                                      {"peft", "adapter_model.safetensors"}};
  // MarianMT's tokeniser, which has a source.spm, does not look for a tokenizer.json.
  if (format == "huggingface" && is_file(output.path + "/tokenizer.json") &&
      !is_file(output.path + "/source.spm")) {
    refuse_output(output,
                  "holds a tokenizer.json, which transformers would use in place of the exported "
                  "tokeniser; remove that file, or choose another folder");
  }
  if (!weights.contains(format) || is_file(output.path + "/" + weights.at(format))) return;
  for (const std::string& name : list_folder(output.path)) {
    // Without one of these, the parts are what an interrupted export left.
    if (name != "model.bin" && name != "model.safetensors" && name != "pytorch_model.bin" &&
        name != "config.json") {
      continue;
    }
    refuse_output(
        output, fmt::format("holds {}, but no model in the format {}; choose another folder", name,
                            format));
  }
}

bool holds_a_model(const std::string& folder) {
  const auto has_any = [&](const Words& names) {
    return std::ranges::any_of(names,
                               [&](const auto& name) { return is_file(folder + "/" + name); });
  };
  return has_any({"config.json", "adapter_config.json"}) &&
         has_any({"model.safetensors", "model.safetensors.index.json", "model.bin",
                  "pytorch_model.bin", "pytorch_model.bin.index.json", "adapter_model.safetensors",
                  "adapter_model.bin"});
}

// The translation of a web page is a web page. A pipe cannot be looked into, so then the output's
// name must say so.
bool translates_a_page(const OptionFile& output, const std::vector<OptionFile>& files,
                       const OptionTable& table) {
  const Option* format = table.find("input_format");
  if (format == nullptr) return false;
  if (format->value() == Words{"html"}) return true;
  return std::ranges::any_of(files, [&](const OptionFile& input) {
    if (input.option != "src") return false;
    if (input_format_of(input.path) == InputFormat::kHtml) return true;
    return is_file(input.path) ? kind_of_contents(input.path) == FileKind::kPage
                               : input_format_of(output.path) == InputFormat::kHtml;
  });
}

void refuse_other_kind(const OptionFile& output, const std::vector<OptionFile>& files,
                       const OptionTable& table) {
  if (output.kind == FileKind::kFolder) refuse_output(output, "is a file, and a folder is needed");
  const std::string real = real_path(output.path);
  for (const std::string& path : {output.path, real}) {
    if (!is_model_part(file_name_of(path)) || !holds_a_model(folder_of(path))) continue;
    refuse_output(output, fmt::format("would replace a file of the model {}", folder_of(path)));
  }
  if (std::filesystem::file_size(real) == 0) return;
  const FileKind found = kind_of_contents(real);
  if (found == output.kind) return;
  if ((found == FileKind::kText || found == FileKind::kOther) && passes_for(real, output.kind))
    return;
  if (output.kind == FileKind::kLog && is_same_file(real, "/dev/stdout")) return;
  if (output.kind == FileKind::kText && found == FileKind::kPage &&
      translates_a_page(output, files, table)) {
    return;
  }
  refuse_output(output, fmt::format("already holds {}, and {} would be written there. Choose "
                                    "another name, or delete it first",
                                    noun_of(found), noun_of(output.kind)));
}

}  // namespace

void refuse_printing_into_input(const OptionTable& table) {
  if (!is_file("/dev/stdout")) return;
  for (const OptionFile& input : files_of(table)) {
    if (input.written || input.kind != FileKind::kText) continue;
    if (!is_same_file(input.path, "/dev/stdout")) continue;
    throw UserError(fmt::format(
        "standard output goes to {}, which is also an input (-{}); redirect it to another file",
        input.path, input.option));
  }
}

void guard_files(const OptionTable& table, const Words& only) {
  const std::vector<OptionFile> files = files_of(table);
  const auto wanted = [&](const OptionFile& file) {
    return only.empty() || std::ranges::count(only, file.option) > 0;
  };
  for (const OptionFile& output : files) {
    if (!output.written) continue;
    for (const OptionFile& other : files) {
      if (&other != &output && (wanted(output) || (other.written && wanted(other)))) {
        refuse_clash(output, other);
      }
    }
    // Training checks a run's own files, since a finished run needs to write none.
    if (!wanted(output) || output.kind == FileKind::kRun || is_stream(output.path)) continue;
    refuse_file_of_a_run(output, files);
    refuse_misleading_name(output);
    if (is_folder(output.path)) {
      refuse_other_folder(output, table);
    } else if (is_file(output.path)) {
      refuse_other_kind(output, files, table);
    } else if (const std::string reason = why_not_creatable(output.path); !reason.empty()) {
      throw UserError(fmt::format("cannot write -{} {}: {}", output.option, output.path, reason));
    }
  }
}

}  // namespace onmt
