// The files that make up a model, and whether they still hold what was loaded.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/base/descriptor.h"

namespace onmt {

// Whether `name` is that of a file of a Hugging Face, PEFT or CTranslate2 folder.
bool is_model_part(const std::string& name);

// `path` itself, or if it is a folder, the parts of a model in it.
std::vector<std::string> files_of_model(const std::string& path);

// Weights are read where they lie in their file, so after `cp` has overwritten it they are a
// mixture of two models. This notices that. It does not mind `mv`, `rm` or `touch`.
class OverwriteWatch {
 public:
  // A model's file or folder. One that cannot be read is left out.
  void add(const std::string& path);
  // Throws RunError, naming the file. Any thread may call it, and it costs one fstat for each file.
  void check() const;

 private:
  struct File {
    std::string path;
    Descriptor descriptor;
    std::int64_t modified = 0;
    std::string sample;  // its size, and bytes from all over it
  };
  std::vector<File> files_;
};

}  // namespace onmt
