// The sizes of work that suit a device.
#include "onmt/backend/device_info.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "onmt/backend/matrix.h"

namespace onmt {

const char* name_of(Precision precision) {
  return std::array{"fp32", "fp16", "bf16", "int8"}.at(static_cast<std::size_t>(precision));
}

// A step needs a graph for each pair of source and target row counts. Steps of 256 rows, two GEMM
// tiles, keep those of -batch_size 4096 to a few dozen. From 8,192 tokens on, a step is 3% at most.
int DeviceInfo::rows_for(std::int64_t tokens) const {
  const auto count = static_cast<unsigned>(tokens);
  const unsigned octave = std::bit_floor(count);
  const unsigned step = std::max(std::clamp(octave / 4, 32U, 256U), octave / 32);
  return static_cast<int>(round_up(count, records_graphs() ? step : unsigned{kPadMultiple}));
}

// Every chunk reads the output layer's weights and rewrites their gradient, which for a large
// vocabulary costs more than a few hundred rows of GEMM.
int DeviceInfo::logit_chunk_rows(int classes) const {
  const std::size_t row_bytes = round_up(classes, kPadMultiple) * size_of(dtype);
  const std::size_t rows =
      std::max(logit_bytes / row_bytes,
               std::min<std::size_t>(efficient_rows(), most_logit_bytes / row_bytes));
  return static_cast<int>(std::max<std::size_t>(rows / kPadMultiple, 1)) * kPadMultiple;
}

DeviceInfo describe_gpu(std::string name, Precision precision, std::size_t memory_bytes) {
  DeviceInfo gpu{.name = std::move(name), .is_gpu = true, .most_logit_bytes = memory_bytes / 14};
  if (precision == Precision::kFp16) gpu.dtype = DType::kF16;
  if (precision == Precision::kBf16) gpu.dtype = DType::kBF16;
  return gpu;
}

}  // namespace onmt
