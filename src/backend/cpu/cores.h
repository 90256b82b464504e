#pragma once

#include <optional>
#include <string>

namespace onmt::cpu {

// The tightest CPU quota, in cores, of the cgroups (v1 or v2) that the file `membership` lists and
// of their ancestors, in the hierarchy mounted at `root`.
std::optional<double> cgroup_quota(const std::string& membership, const std::string& root);

}  // namespace onmt::cpu
