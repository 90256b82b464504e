// Durations and sizes as the log and the reports spell them.
#include "onmt/base/units.h"

#include <fmt/core.h>

#include <cstdint>

namespace onmt {

std::string spelled_duration(double seconds) {
  const auto whole = static_cast<std::int64_t>(seconds);
  if (whole >= 3600) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return whole >= 60 ? fmt::format("{}m{:02}s", whole / 60, whole % 60) : fmt::format("{}s", whole);
}

std::string spelled_bytes(std::size_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  return mebibytes < 1024 ? fmt::format("{:.0f} MiB", mebibytes)
                          : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string spelled_flop(double flop) {
  const char* prefix = "MGTPEZ";
  for (flop /= 1e6; flop >= 100 && prefix[1] != '\0'; flop /= 1000) ++prefix;
  return fmt::format("{:.3g} {}FLOP", flop, *prefix);
}

}  // namespace onmt
