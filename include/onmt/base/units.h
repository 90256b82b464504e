// Durations and sizes as the log and the reports spell them.
#pragma once

#include <cstddef>
#include <string>

namespace onmt {

// "2h05m", "3m20s", "41s".
std::string spelled_duration(double seconds);
// "1.5 GiB", "320 MiB".
std::string spelled_bytes(std::size_t bytes);
// "0.75 PFLOP", "31.2 GFLOP".
std::string spelled_flop(double flop);

}  // namespace onmt
