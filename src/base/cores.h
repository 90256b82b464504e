// Counts the cores that affinity and cgroups allow.
#pragma once

#include <optional>
#include <string>

namespace onmt {

// The tightest CPU quota, in cores, of the cgroups (v1 or v2) that the file `membership` lists and
// of their ancestors, in the hierarchy mounted at `root`.
std::optional<double> cgroup_quota(const std::string& membership, const std::string& root);

}  // namespace onmt
