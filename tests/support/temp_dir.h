#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "onmt/base/error.h"

namespace onmt::testing {

// A fresh folder that is removed, with its contents, on destruction.
class TempDir {
 public:
  TempDir() : path_(std::filesystem::temp_directory_path() / "onmt-test-XXXXXX") {
    require(mkdtemp(path_.data()) != nullptr, "cannot create a temporary folder");
  }
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  std::string file(const std::string& name) const { return path_ + "/" + name; }

  // Returns the path of the new file.
  std::string write(const std::string& name, std::string_view bytes) const {
    std::ofstream(file(name), std::ios::binary) << bytes;
    return file(name);
  }

 private:
  std::string path_;
};

}  // namespace onmt::testing
