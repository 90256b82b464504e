// Times the ways to run each GEMM on a card, for `onmt tune`.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace onmt {

// A choice is one word of -gemm_choices, KIND:WAY, such as
//   sm90-fp16-NT-4096x1536x512-bias:fused-66.23.35.1.0.0.0.3
// The kind gives the card, the types, the transposes, m x n x k with the number of tokens rounded
// to a power of two, and the epilogue. The way says whether the epilogue is `fused` or the GEMM is
// `plain`, and names a cuBLASLt algorithm by its configuration. A GEMM follows its choice if
// cuBLASLt's heuristic offers that algorithm for its exact shape, and otherwise runs as by default.
struct GemmTimings {
  std::vector<std::string> choices;  // for the kinds where another way beat the default
  int kinds = 0;                     // that were timed
  int kinds_left_out = 0;            // for want of time or memory
};

// An optional part of a Backend, found with dynamic_cast. Nothing else in a run is ever timed.
class GemmTuning {
 public:
  // Calls `work`. For about `seconds`, the first GEMM of each kind in it is also timed in every way
  // on its own operands. The results of `work` are those that it would have had.
  virtual GemmTimings time_gemms(const std::function<void()>& work, double seconds) = 0;

 protected:
  ~GemmTuning() = default;
};

}  // namespace onmt
