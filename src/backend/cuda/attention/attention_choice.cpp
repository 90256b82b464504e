// Chooses between our attention kernels and cuDNN's.
#include "backend/cuda/attention/attention_choice.h"

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "kernels/launchers.h"
#include "kernels/ragged.h"
#include "onmt/backend/attention_bucket.h"
#include "onmt/base/log.h"

namespace onmt::cuda {
namespace {

// An estimate of cuDNN's code on the card.
constexpr std::size_t kLibraryBytes = std::size_t{512} << 20;
// `auto` holds this much back, so that a long batch late in a run cannot exhaust the card.
constexpr std::size_t kAutoWorkspaceBytes = std::size_t{512} << 20;
constexpr std::size_t kRoomyCardBytes = std::size_t{8} << 30;

std::array<Matrix, kOperands> matrices_of(const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  const int heads = forward.heads.query_heads;
  const Matrix stats{forward.log_sum_exp, DType::kF32, forward.q.rows, heads, heads};
  return {forward.q, forward.out, stats,    args.d_out, args.d_q,
          forward.k, forward.v,   args.d_k, args.d_v};
}

CudnnProblem describe_problem(const AttentionBackwardArgs& args) {
  using Pass = CudnnProblem::Pass;
  const AttentionArgs& forward = args.forward;
  const auto side = [](const SeqLayout& layout, int heads) -> CudnnProblem::Side {
    return {heads, AttentionBucket::of(layout, AttentionProvider::kCudnn).length,
            static_cast<int>(std::bit_ceil(std::max<unsigned>(layout.rows, 64)))};
  };
  const Pass forward_pass = forward.log_sum_exp != nullptr ? Pass::kForward : Pass::kInference;
  CudnnProblem problem{
      .pass = args.d_out ? Pass::kBackward : forward_pass,
      .dtype = forward.q.dtype,
      .sentences = AttentionBucket::of(forward.queries, AttentionProvider::kCudnn).sentences,
      .queries = side(forward.queries, forward.heads.query_heads),
      .keys = side(forward.keys, forward.heads.key_heads),
      .head_size = forward.heads.stride,
      .scale = forward.heads.scale,
      .causal = forward.causal};
  std::ranges::transform(matrices_of(args), problem.strides.begin(),
                         [](const Matrix& matrix) { return matrix ? matrix.stride : 0; });
  return problem;
}

// Empty if cuDNN computes what our kernels do.
std::string missing_feature(const AttentionArgs& args) {
  if (args.dropout.rate > 0) return "its dropout masks are not ours; set -attention_dropout 0";
  const PositionBias& bias = args.position_bias;
  if (bias.alibi_slopes != nullptr || bias.relative_table || bias.bucket_table) {
    return "it lacks this model's relative positions";
  }
  return "";
}

}  // namespace

AttentionChoice::AttentionChoice(const CudaOptions& options, const Card& card)
    : card_(card), provider_(options.attention) {
  const bool sixteen_bits = options.precision != Precision::kFp32;
  if (provider_ == AttentionProvider::kAuto) {
    // Before Hopper, cuDNN has no repeatable backward pass for packed sentences. Under -gpu_memory,
    // its own allocations would escape the limit.
    const bool suits = sixteen_bits && card_.arch >= 90 && options.memory_limit == 0 &&
                       card_.memory.use().limit >= kRoomyCardBytes;
    if (suits) card_.memory.set_aside(kLibraryBytes + kAutoWorkspaceBytes);
    if (!suits) provider_ = AttentionProvider::kNative;
  } else if (provider_ == AttentionProvider::kCudnn) {
    if (!sixteen_bits) decline("its fused attention needs fp16 or bf16");
    if (card_.arch < 80) decline(fmt::format("it needs sm_80, and the card is sm_{}", card_.arch));
    try {
      open();
    } catch (const CudnnRefusal& refusal) {
      decline(refusal.what());
    }
    card_.memory.set_aside(kLibraryBytes);
  }
}

AttentionChoice::~AttentionChoice() {
  const std::unique_lock no_captures(capture_lock());
  plans_.clear();
  cudnn_.reset();
}

void AttentionChoice::run(const AttentionBackwardArgs& args) {
  const AttentionArgs& forward = args.forward;
  const bool wanted = AttentionBucket::of(forward.queries, provider_) &&
                      AttentionBucket::of(forward.keys, provider_) &&
                      (provider_ == AttentionProvider::kCudnn || forward.log_sum_exp != nullptr);
  if (!wanted) return run_ours(args);
  if (const std::string reason = missing_feature(forward); !reason.empty()) {
    if (provider_ == AttentionProvider::kCudnn) decline(reason);
    return run_ours(args);
  }
  const CudnnProblem problem = describe_problem(args);
  const CompiledPlan* compiled = choose(args, problem);
  if (compiled == nullptr) return run_ours(args);
  try {
    run_cudnn(args, problem, *compiled);
  } catch (const CudnnRefusal& refusal) {
    throw CudaFailure(fmt::format("{}. -attention_backend native avoids cuDNN", refusal.what()));
  }
}

void AttentionChoice::run_ours(const AttentionBackwardArgs& args) {
  if (args.d_out) {
    kernels::attention_backward(args, card_.scratch(kernels::scratch_bytes(args)), card_.stream);
  } else {
    kernels::attention(args.forward, card_.stream);
  }
  check(cudaGetLastError(), "launching attention");
}

const AttentionChoice::CompiledPlan* AttentionChoice::choose(const AttentionBackwardArgs& args,
                                                             const CudnnProblem& problem) {
  auto found = plans_.find(problem);
  if (found == plans_.end()) {
    card_.recorder.require_live();
    CompiledPlan compiled;
    try {
      open();
      compare_once(args.forward);
      compiled = compile(problem);
    } catch (const CudnnRefusal& refusal) {
      decline(refusal.what());
    }
    found = plans_.emplace(problem, std::move(compiled)).first;
  }
  return found->second.plan ? &found->second : nullptr;
}

void AttentionChoice::open() {
  if (cudnn_) return;
  cudnn_ = open_cudnn({card_.arch, card_.stream});
  if (provider_ == AttentionProvider::kAuto) card_.memory.reclaim(kAutoWorkspaceBytes);
}

void AttentionChoice::compare_once(const AttentionArgs& like) {
  const std::tuple kind{like.heads.query_heads, like.heads.key_heads, like.heads.stride,
                        like.causal, like.log_sum_exp != nullptr};
  if (!disagreements_.contains(kind)) {
    std::map<CudnnProblem, CompiledPlan> plans;
    const auto theirs = [&](const AttentionBackwardArgs& args) {
      const CudnnProblem problem = describe_problem(args);
      if (!plans.contains(problem)) plans[problem] = compile(problem);
      run_cudnn(args, problem, plans[problem]);
    };
    const auto ours = [this](const AttentionBackwardArgs& args) { run_ours(args); };
    std::string verdict;
    try {
      verdict = find_disagreement(card_.backend, like, ours, theirs);
    } catch (const CudnnRefusal& refusal) {
      verdict = refusal.what();
      card_.backend.synchronize();  // a plan must outlive its work
    }
    if (verdict.empty() && disagreements_.empty()) {
      log::info(fmt::format("Attention on {}: cuDNN agrees with our kernels, and is used{}",
                            card_.backend.info().name,
                            provider_ == AttentionProvider::kAuto ? " for long sentences" : ""));
    }
    disagreements_[kind] = verdict;
  }
  if (!disagreements_[kind].empty()) throw CudnnRefusal(disagreements_[kind]);
}

AttentionChoice::CompiledPlan AttentionChoice::compile(const CudnnProblem& problem) {
  CompiledPlan compiled{cudnn_->plan(problem)};
  compiled.workspace_bytes = compiled.plan->compile();
  // Scratch that grows exists twice for a moment.
  if (provider_ == AttentionProvider::kAuto && compiled.workspace_bytes > kAutoWorkspaceBytes / 2) {
    throw CudnnRefusal(fmt::format("it wants {} MiB of workspace", compiled.workspace_bytes >> 20));
  }
  return compiled;
}

// The scratch holds each side's arrays of starts and lengths, then cuDNN's workspace.
void AttentionChoice::run_cudnn(const AttentionBackwardArgs& args, const CudnnProblem& problem,
                                const CompiledPlan& compiled) {
  constexpr int kArraysPerSide = kernels::kRaggedMatrices + 1;
  const int pitch = round_up(problem.sentences + 1, 32);
  const std::size_t words = std::size_t{2} * kArraysPerSide * pitch;
  auto* arrays = static_cast<std::int64_t*>(
      card_.scratch(words * sizeof(std::int64_t) + compiled.workspace_bytes + 1));
  CudnnOperands operands{.workspace = arrays + words};
  const std::array<Matrix, kOperands> matrices = matrices_of(args);

  const auto describe_side = [&](const SeqLayout& layout, int first, int end, std::int64_t* at) {
    kernels::RaggedArgs ragged{.layout = layout,
                               .sentences = problem.sentences,
                               .lengths = reinterpret_cast<std::int32_t*>(at),
                               .starts = at + pitch,
                               .pitch = pitch};
    for (int operand = first; operand < end; ++operand) {
      ragged.strides[operand - first] = problem.strides[operand];
      operands.matrices[operand] = matrices[operand].data;
      operands.starts[operand] = ragged.starts + (operand - first) * pitch;
    }
    kernels::describe_ragged(ragged, card_.stream);
    return ragged.lengths;
  };
  const AttentionArgs& forward = args.forward;
  operands.query_lengths = describe_side(forward.queries, kQ, kK, arrays);
  operands.key_lengths = describe_side(forward.keys, kK, kOperands, arrays + words / 2);
  compiled.plan->run(operands);

  kernels::zero_padding_rows(args.d_out ? args.d_q : forward.out, forward.queries, card_.stream);
  if (args.d_out) {
    kernels::zero_padding_rows(args.d_k, forward.keys, card_.stream);
    kernels::zero_padding_rows(args.d_v, forward.keys, card_.stream);
  }
  check(cudaGetLastError(), "launching attention");
}

void AttentionChoice::decline(const std::string& reason) {
  const std::string& name = card_.backend.info().name;
  if (provider_ == AttentionProvider::kCudnn) {
    throw UserError(fmt::format(
        "-attention_backend cudnn is not supported on {}: {}. Use -attention_backend native", name,
        reason));
  }
  if (std::exchange(has_declined_, true)) return;
  log::info(fmt::format("Attention on {}: our kernels run where cuDNN cannot: {}", name, reason));
}

}  // namespace onmt::cuda
