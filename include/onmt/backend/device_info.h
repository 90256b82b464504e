// What a device can do. Code outside the back ends asks this, and not what kind of device it is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "onmt/base/dtype.h"

namespace onmt {

// The precision that the user asked for. A back end maps it to the dtype of its activations.
enum class Precision : std::uint8_t { kFp32, kFp16, kBf16, kInt8 };

// As options spell it: "fp32", "fp16", "bf16" or "int8".
const char* name_of(Precision precision);

struct DeviceInfo {
  std::string name;     // as the log shows it
  bool is_gpu = false;  // for messages and exit statuses; behaviour follows the functions below
  DType dtype = DType::kF32;  // of activations and of the weights that operations read
  double peak_flops = 0;      // dense GEMM rate in that dtype; 0 if unknown
  // A chunk of logits takes `logit_bytes`, or up to `most_logit_bytes` where that few would leave
  // it with less than `efficient_rows`.
  std::size_t logit_bytes = std::size_t{256} << 20;
  std::size_t most_logit_bytes = 0;

  // Operations can read host arrays of fp32 where they lie.
  bool shares_host_memory() const { return !is_gpu; }
  // Calls return before their work is done, so the host can prepare more meanwhile.
  bool is_asynchronous() const { return is_gpu; }
  // Work is replayed from graphs, one for each shape, so shapes should be few.
  bool records_graphs() const { return is_gpu; }
  // Work is fastest in pieces that stay in cache. Otherwise larger is faster, up to the memory.
  bool works_in_cache() const { return !is_gpu; }
  // From this many rows on, GEMMs run at their full rate.
  int efficient_rows() const { return is_gpu ? 2048 : 256; }

  // The rows of a training batch that holds `tokens`. With graphs they are rounded to a few sizes.
  int rows_for(std::int64_t tokens) const;
  // The most rows of logits over `classes` words that should exist at a time; a multiple of 8.
  int logit_chunk_rows(int classes) const;
};

// A GPU that computes in `precision`: the one mapping from precision to dtype. `memory_bytes` is
// -gpu_memory, else the card's total, or 0 if neither is known. It is never the memory that happens
// to be free, because results depend on the size of a chunk of logits.
DeviceInfo describe_gpu(std::string name, Precision precision, std::size_t memory_bytes);

}  // namespace onmt
