// Chooses between our attention kernels and cuDNN's.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "backend/cuda/attention/attention_comparison.h"
#include "backend/cuda/attention/cudnn_api.h"
#include "backend/cuda/card.h"
#include "backend/cuda/memory.h"
#include "backend/cuda/recorder.h"
#include "onmt/backend/attention_bucket.h"
#include "onmt/backend/cuda.h"

namespace onmt::cuda {

// Runs each pass of attention with our kernels or with cuDNN. The choice depends on shapes and
// never on timing, so runs repeat. Where cuDNN cannot serve, `auto` says so once and uses our
// kernels, and an explicit `cudnn` throws UserError.
class AttentionChoice {
 public:
  AttentionChoice(const CudaOptions& options, const Card& card);
  ~AttentionChoice();
  AttentionChoice(const AttentionChoice&) = delete;
  AttentionChoice& operator=(const AttentionChoice&) = delete;

  // The backward pass if `d_out` is present, else the forward one.
  void run(const AttentionBackwardArgs& args);
  AttentionBucket bucket(const SeqLayout& layout) const {
    return AttentionBucket::of(layout, provider_);
  }

 private:
  struct CompiledPlan {
    std::unique_ptr<CudnnPlan> plan;  // null if cuDNN has declined
    std::size_t workspace_bytes = 0;
  };

  void run_ours(const AttentionBackwardArgs& args);
  void run_cudnn(const AttentionBackwardArgs& args, const CudnnProblem& problem,
                 const CompiledPlan& compiled);
  // Null if our kernels are to run.
  const CompiledPlan* choose(const AttentionBackwardArgs& args, const CudnnProblem& problem);
  // These throw CudnnRefusal.
  void open();
  void compare_once(const AttentionArgs& like);
  CompiledPlan compile(const CudnnProblem& problem);
  void decline(const std::string& reason);

  const Card& card_;
  AttentionProvider provider_;
  bool has_declined_ = false;
  std::unique_ptr<Cudnn> cudnn_;
  std::map<CudnnProblem, CompiledPlan> plans_;
  // By query heads, key heads, head size, causal and training.
  std::map<std::tuple<int, int, int, bool, bool>, std::string> disagreements_;
};

}  // namespace onmt::cuda
