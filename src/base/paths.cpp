// Questions about files and folders.
#include "onmt/base/paths.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "onmt/base/error.h"
#include "onmt/base/files.h"

namespace onmt {

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

bool is_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/") || std::filesystem::is_other(path, ignored);
}

bool is_same_file(const std::string& left, const std::string& right) {
  std::error_code ignored;
  return std::filesystem::equivalent(left, right, ignored);
}

std::string folder_of(const std::string& path) {
  const std::string parent = std::filesystem::path(path).parent_path();
  return parent.empty() ? "." : parent;
}

std::vector<std::string> list_folder(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void make_folder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!is_folder(folder)) {
    throw UserError(fmt::format("cannot create the folder {}: {}", folder, error.message()));
  }
}

std::string nearest_existing_folder(const std::string& path) {
  std::string folder = folder_of(path);
  while (!path_exists(folder) && folder != folder_of(folder)) folder = folder_of(folder);
  return folder;
}

std::string why_not_creatable(const std::string& path) {
  const std::string folder = nearest_existing_folder(path);
  if (!is_folder(folder) || access(folder.c_str(), W_OK | X_OK) != 0) {
    return folder + " is not a folder that can be written to";
  }
  const auto longest = static_cast<std::size_t>(pathconf(folder.c_str(), _PC_NAME_MAX));
  for (const std::filesystem::path& name : std::filesystem::path(path)) {
    if (name.native().size() > longest) return "a file's name would be too long for this disk";
  }
  return "";
}

void refuse_lfs_pointer(const std::string& path) {
  if (MappedFile(path).bytes().starts_with("version https://git-lfs")) {
    throw UserError(fmt::format("{} is a Git LFS pointer, not the model; run git lfs pull", path));
  }
}

std::string system_reason() {
  return std::generic_category().message(errno);
}

}  // namespace onmt
