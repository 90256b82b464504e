// The data-sheet GEMM rates of known cards.
#include "backend/cuda/gemm/peak_rates.h"

#include <algorithm>
#include <string>

namespace onmt::cuda {
namespace {

struct PeakRate {
  std::string_view model;  // whole words of the card's name
  double half_teraflops;
  double single_teraflops;
};

// The first match counts, so variants come before their families.
constexpr PeakRate kPeakRates[] = {
    {"V100S", 130, 16.4},        {"V100 PCIE", 112, 14},
    {"V100", 125, 15.7},         {"T4", 65, 8.1},
    {"RTX 2080 Ti", 53.8, 13.4}, {"A100", 312, 19.5},
    {"A30", 165, 10.3},          {"A40", 149.7, 37.4},
    {"A10", 125, 31.2},          {"RTX A6000", 154.8, 38.7},
    {"RTX 3090 Ti", 80, 40},     {"RTX 3090", 71, 35.6},
    {"RTX 4090", 165.2, 82.6},   {"L4", 121, 30.3},
    {"L40S", 362, 91.6},         {"L40", 181, 90.5},
    {"H100 PCIe", 756, 51},      {"H100 NVL", 835, 60},
    {"H100", 989, 67},           {"H200 NVL", 835, 60},
    {"H200", 989, 67},           {"GH200", 989, 67},
    {"RTX 5080", 112.6, 56.3},   {"RTX 5090", 209.5, 104.8},
    {"B200", 2250, 75},          {"GB200", 2500, 80},
};

}  // namespace

double peak_flops(std::string_view name, DType dtype) {
  std::string words = " " + std::string(name) + " ";
  std::ranges::replace(words, '-', ' ');
  const auto has = [&](std::string_view part) {
    return words.find(" " + std::string(part) + " ") != std::string::npos;
  };
  if (has("MIG") || has("Laptop")) return 0;
  for (const PeakRate& rate : kPeakRates) {
    if (!has(rate.model)) continue;
    return 1e12 * (dtype == DType::kF32 ? rate.single_teraflops : rate.half_teraflops);
  }
  return 0;
}

}  // namespace onmt::cuda
