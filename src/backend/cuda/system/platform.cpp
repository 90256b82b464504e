// Finds NVIDIA's libraries and driver on a real machine.
#include "backend/cuda/vendor/platform.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "backend/cuda/system/shared_objects.h"

namespace onmt::cuda {
namespace {

std::string file_name(Library library) {
  if (library == Library::kCublasLt) return fmt::format("libcublasLt.so.{}", CUDART_VERSION / 1000);
  return library == Library::kNccl ? "libnccl.so.2" : "libnvidia-ml.so.1";
}

std::vector<std::string> roots_named_by(std::initializer_list<const char*> variables) {
  std::vector<std::string> roots;
  for (const char* variable : variables) {
    const char* root = std::getenv(variable);
    if (root != nullptr && *root != '\0') roots.emplace_back(root);
  }
  return roots;
}

// Shell patterns: toolkits, then pip's nvidia-* packages, then drivers mounted into containers.
std::vector<std::string> likely_folders() {
  std::vector<std::string> folders;
  for (const std::string& root : roots_named_by({"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"})) {
    folders.insert(folders.end(), {root + "/lib64", root + "/lib"});
  }
  folders.insert(folders.end(), {ONMT_TOOLKIT_LIBRARIES, "/usr/local/cuda*/lib64"});
  std::vector<std::string> pythons = roots_named_by({"VIRTUAL_ENV", "CONDA_PREFIX"});
  pythons.insert(pythons.end(), {"~/.local", "/usr/local", "/usr", "/opt/conda"});
  for (const std::string& root : pythons) {
    folders.push_back(root + "/lib/python3*/*-packages/nvidia/*/lib");
  }
  folders.insert(folders.end(), {"/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"});
  return folders;
}

void* open_matching(const std::string& pattern) {
  glob_t matches{};
  glob(pattern.c_str(), GLOB_TILDE, nullptr, &matches);
  void* handle = nullptr;
  for (std::size_t i = 0; i < matches.gl_pathc && handle == nullptr; ++i) {
    handle = dlopen(matches.gl_pathv[i], RTLD_LAZY);
  }
  globfree(&matches);
  return handle;
}

}  // namespace

void* open_shared_object(const std::string& name, std::string& problem) {
  void* handle = dlopen(name.c_str(), RTLD_LAZY);
  if (handle == nullptr) problem = dlerror();
  for (const std::string& folder : likely_folders()) {
    if (handle == nullptr) handle = open_matching(fmt::format("{}/{}", folder, name));
  }
  return handle;
}

SymbolFinder open_library(Library library, std::string& problem) {
  void* handle = open_shared_object(file_name(library), problem);
  if (handle == nullptr) return {};
  return [handle](const char* symbol) { return dlsym(handle, symbol); };
}

bool kernel_driver_loaded() {
  return access("/proc/driver/nvidia/version", F_OK) == 0 ||
         access("/sys/module/nvidia", F_OK) == 0;
}

}  // namespace onmt::cuda
