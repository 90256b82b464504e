// Chooses how each GEMM runs, and runs it with its epilogue.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backend/cuda/card.h"
#include "backend/cuda/gemm/matmul.h"
#include "onmt/backend/cuda.h"

namespace onmt::cuda {

// The choice depends on the shape and on -gemm_choices, never on timing, so runs repeat bit for
// bit. By default it is a call that PyTorch and llm.c rely on: the heuristic's first algorithm,
// with a bias and its ReLU as the epilogue, and with a bias's gradient summed by our own kernel.
class GemmRunner {
 public:
  // One way to run a GEMM.
  struct Way {
    const Matmul::Plan* plan;
    const Matmul::Algorithm* algorithm;
    bool fused;  // the epilogue runs inside it, and not as kernels after it

    std::string name() const { return (fused ? "fused-" : "plain-") + algorithm->name; }
  };

  // Throws UserError for a word of -gemm_choices that has the wrong form.
  GemmRunner(const CudaOptions& options, const Card& card);

  // See gemm_tuning.h.
  std::string kind_of(const GemmArgs& args) const;
  // The default comes first.
  std::vector<Way> ways(const GemmArgs& args);
  const Way& choose(const GemmArgs& args);
  // The way that runs all of them when it is given the first, or null. It is never tuned.
  const Way* choose_for_batch(std::span<const GemmArgs> all);
  void run(const GemmArgs& args, const Way& way);

 private:
  const Card& card_;
  bool epilogues_;
  Matmul matmul_;
  std::map<std::string, std::string> choices_;  // a way's name by kind
  std::map<GemmShape, Way> chosen_;
};

// Adds a GEMM to the totals.
void count_work(const GemmArgs& args, bool on_tensor_cores, GemmWork& work);

}  // namespace onmt::cuda
