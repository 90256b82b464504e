// An output that must not be left half written.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "onmt/base/files.h"

namespace onmt {

// A file appears whole at `finish`, or stays as it was. One that is replaced keeps its permissions,
// and a link to it stays a link. "-", which is stdout, and other streams get the bytes as they
// come.
class WholeOutput {
 public:
  // Makes missing folders. Throws UserError, and the other functions RunError.
  explicit WholeOutput(const std::string& path);

  void write(std::string_view bytes);
  void finish();

 private:
  std::string name_;
  Descriptor replaced_;  // locked
  std::optional<AtomicFile> file_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_{nullptr, std::fclose};
};

void write_whole_output(const std::string& path, std::string_view bytes);

}  // namespace onmt
