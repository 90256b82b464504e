// Counts the cores that affinity and cgroups allow.
#include "base/cores.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <thread>
#include <vector>

#include "onmt/base/parallel.h"

namespace onmt {
namespace {

// No limit is "max" in v2, which fails to parse, and -1 in v1.
std::optional<double> quota_of_folder(const std::string& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

int cores_in_affinity_mask() {
  constexpr int kSets = 16;  // of 1024 cores each
  std::vector<cpu_set_t> mask(kSets);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (sched_getaffinity(0, bytes, mask.data()) == 0) return CPU_COUNT_S(bytes, mask.data());
  return static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

std::optional<double> cgroup_quota(const std::string& membership, const std::string& root) {
  std::optional<double> tightest;
  std::ifstream lines(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(lines, id, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    const std::string mount = root + "/" + controllers;
    while (true) {
      const std::optional<double> quota = quota_of_folder(mount + path);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

int available_cores() {
  int cores = cores_in_affinity_mask();
  if (const auto quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup")) {
    cores = static_cast<int>(std::min<double>(cores, std::ceil(*quota)));
  }
  return std::max(cores, 1);
}

}  // namespace onmt
