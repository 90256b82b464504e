// Reads the ONMT_VGPU_* variables.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "support/emulator/host/virtual_gpu.h"

namespace onmt::emulator {
namespace {

// In the order of Fault.
constexpr auto kFaultNames = std::to_array<std::string_view>(
    {"no_driver",  "container",    "old_driver",      "stub_driver",     "mismatched_driver",
     "no_nvml",    "no_cublaslt",  "no_nccl",         "exclusive",       "full",
     "no_capture", "no_epilogues", "no_tensor_cores", "stuck_card",      "wrong_sum",
     "wrong_gemm", "wrong_replay", "hidden_memory",   "slow_nccl_start", "slow_epilogues"});

std::string text_of(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// The stand-ins are C functions, through which no exception may pass.
[[noreturn]] void reject(const char* name) {
  fmt::print(stderr, "virtual GPU: {}={} is not valid\n", name, text_of(name));
  std::_Exit(2);
}

int number_of(const char* name, int fallback) {
  const std::string text = text_of(name);
  if (text.empty()) return fallback;
  int number = -1;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, number).ptr != end || number < 0) reject(name);
  return number;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings;
  settings.devices = number_of("ONMT_VGPU_DEVICES", settings.devices);
  settings.architecture = number_of("ONMT_VGPU_ARCH", settings.architecture);
  settings.memory_bytes = static_cast<std::size_t>(number_of("ONMT_VGPU_MEMORY_MIB", 0)) << 20;
  const std::string order = text_of("ONMT_VGPU_ORDER");
  if (!order.empty() && order != "forward" && order != "reverse") reject("ONMT_VGPU_ORDER");
  if (order == "reverse") settings.order = ThreadOrder::kReverse;
  std::istringstream faults(text_of("ONMT_VGPU_FAULTS"));
  for (std::string name; std::getline(faults, name, ',');) {
    if (name.starts_with("wrong_kernel=")) {
      settings.wrong_kernel = name.substr(name.find('=') + 1);
      continue;
    }
    const auto* found = std::ranges::find(kFaultNames, name);
    if (found == kFaultNames.end()) reject("ONMT_VGPU_FAULTS");
    settings.faults.insert(static_cast<Fault>(found - kFaultNames.begin()));
  }
  return settings;
}

}  // namespace onmt::emulator
