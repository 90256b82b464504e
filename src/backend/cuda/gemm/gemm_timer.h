// Finds the fastest way to run each kind of GEMM.
#pragma once

#include <set>

#include "backend/cuda/gemm/gemm_runner.h"
#include "backend/cuda/queue.h"
#include "onmt/backend/gemm_tuning.h"
#include "onmt/base/stopwatch.h"

namespace onmt::cuda {

// The state of one call of GemmTuning::time_gemms.
class GemmTimer {
 public:
  GemmTimer(const Card& card, GemmRunner& runner, double seconds);

  // Times every way, if this kind is new. It writes to none of the operands.
  void visit(const GemmArgs& args);
  const GemmTimings& timings() const { return timings_; }

 private:
  // The least of a few attempts, or the first if that exceeds `hopeless`.
  float milliseconds_of(const GemmArgs& args, const GemmRunner::Way& way, float hopeless);
  void time_ways(const GemmArgs& args, const std::string& kind);

  const Card& card_;
  GemmRunner& runner_;
  double seconds_;
  Stopwatch watch_;
  Event start_, end_;
  std::set<std::string> seen_;
  GemmTimings timings_;
};

}  // namespace onmt::cuda
