// Chooses how each GEMM runs, and runs it with its epilogue.
#include "backend/cuda/gemm/gemm_runner.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/cuda/status.h"
#include "kernels/launchers.h"
#include "onmt/backend/gpu_reserves.h"

namespace onmt::cuda {
namespace {

int nearest_power_of_two(int count) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(count * 1.4142)));
}

const char* epilogue_suffix(const GemmArgs& args) {
  if (args.a_column_sums) return "-biasgrad";
  if (args.bias) return args.relu ? "-biasrelu" : "-bias";
  return args.relu ? "-relu" : "";
}

std::map<std::string, std::string> read_choices(const std::vector<std::string>& words) {
  std::map<std::string, std::string> choices;
  for (const std::string& word : words) {
    const std::string kind = word.substr(0, word.find(':'));
    const std::string way = word.substr(kind.size());
    if (!kind.starts_with("sm") || !(way.starts_with(":fused-") || way.starts_with(":plain-"))) {
      throw UserError(fmt::format(
          "-gemm_choices: '{}' is not a word that 'onmt tune' writes. Run that again, or leave the "
          "option out",
          word));
    }
    choices[kind] = way.substr(1);
  }
  return choices;
}

}  // namespace

GemmRunner::GemmRunner(const CudaOptions& options, const Card& card)
    : card_(card),
      epilogues_(options.epilogues),
      matmul_(card_.memory, gemm_workspace_bytes(card_.arch, options.memory_limit), card_.stream),
      choices_(read_choices(options.gemm_choices)) {}

std::string GemmRunner::kind_of(const GemmArgs& args) const {
  const GemmShape shape = to_column_major(args);
  // The tokens are the rows of the result, except in a weight's gradient, which sums over them.
  const int m = args.transpose_a ? args.c.rows : nearest_power_of_two(args.c.rows);
  const int k = args.transpose_a ? nearest_power_of_two(shape.k()) : shape.k();
  return fmt::format("sm{}-{}{}-{}{}-{}x{}x{}{}", card_.arch, name_of(args.a.dtype),
                     args.c.dtype == args.a.dtype ? "" : "to32", args.transpose_a ? 'T' : 'N',
                     args.transpose_b ? 'T' : 'N', m, args.c.cols, k, epilogue_suffix(args));
}

std::vector<GemmRunner::Way> GemmRunner::ways(const GemmArgs& args) {
  std::vector<Way> all;
  const auto add = [&](const GemmShape& shape) {
    const Matmul::Plan& plan = matmul_.plan(shape);
    for (const Matmul::Algorithm& algorithm : plan.algorithms) {
      all.push_back({&plan, &algorithm, shape.epilogue != CUBLASLT_EPILOGUE_DEFAULT});
    }
  };
  const GemmShape whole = to_column_major(args);
  GemmShape plain = whole;
  plain.epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const bool may_fuse = epilogues_ && whole != plain;
  // cuBLASLt's only kernels with a fused bias gradient are Ampere's, so on a later card that
  // epilogue would take the GEMM off the card's own kernels.
  const bool fuses_by_default = static_cast<bool>(args.bias);
  if (may_fuse && fuses_by_default) add(whole);
  add(plain);
  if (may_fuse && !fuses_by_default) add(whole);
  if (all.empty()) {
    throw CudaFailure(fmt::format("cuBLASLt has no algorithm for a {} x {} x {} GEMM in {}",
                                  whole.n(), whole.m(), whole.k(), name_of(args.a.dtype)));
  }
  // An epilogue saves less than leaving the Tensor Cores would cost.
  const auto elsewhere = [](const Way& way) { return !way.algorithm->on_tensor_cores; };
  if (!std::ranges::all_of(all, elsewhere)) std::erase_if(all, elsewhere);
  return all;
}

const GemmRunner::Way& GemmRunner::choose(const GemmArgs& args) {
  const GemmShape shape = to_column_major(args);
  if (const auto known = chosen_.find(shape); known != chosen_.end()) return known->second;
  const std::vector<Way> all = ways(args);
  const auto choice = choices_.find(kind_of(args));
  const auto tuned =
      choice == choices_.end() ? all.end() : std::ranges::find(all, choice->second, &Way::name);
  return chosen_.emplace(shape, tuned == all.end() ? all.front() : *tuned).first->second;
}

const GemmRunner::Way* GemmRunner::choose_for_batch(std::span<const GemmArgs> all) {
  const std::optional<GemmShape> shape = as_batch(all);
  if (!shape) return nullptr;
  const Matmul::Plan& plan = matmul_.plan(*shape);
  const auto algorithm =
      std::ranges::find(plan.algorithms, choose(all.front()).algorithm->on_tensor_cores,
                        &Matmul::Algorithm::on_tensor_cores);
  if (algorithm == plan.algorithms.end()) return nullptr;
  return &chosen_.try_emplace(*shape, Way{&plan, &*algorithm, false}).first->second;
}

void GemmRunner::run(const GemmArgs& args, const Way& way) {
  Matmul::Operands operands{args.b.data, args.a.data, args.c.data, args.accumulate};
  if (way.fused) {
    // cuBLASLt overwrites a bias gradient, and ours is added to.
    Matrix sums = args.a_column_sums;
    if (sums) sums.data = card_.scratch(sums.cols * sizeof(float));
    operands.epilogue_vector = sums ? sums.data : args.bias.data;
    matmul_.run(*way.plan, *way.algorithm, operands);
    if (sums) kernels::add_bias(args.a_column_sums, sums, card_.stream);
  } else {
    matmul_.run(*way.plan, *way.algorithm, operands);
    if (args.relu) {
      kernels::activation({.in = args.c, .bias = args.bias, .out = args.c}, card_.stream);
    } else if (args.bias) {
      kernels::add_bias(args.c, args.bias, card_.stream);
    } else if (args.a_column_sums) {
      const kernels::ColumnSumArgs sums{args.a, args.a_column_sums};
      kernels::column_sums(sums, card_.scratch(kernels::scratch_bytes(sums)), card_.stream);
    }
  }
  check(cudaGetLastError(), "launching a GEMM's epilogue");
}

void count_work(const GemmArgs& args, bool on_tensor_cores, GemmWork& work) {
  const int depth = args.transpose_a ? args.a.rows : args.a.cols;
  const double flops = 2.0 * args.c.rows * args.c.cols * depth;
  work.flops += flops;
  if (on_tensor_cores) {
    work.tensor_core_flops += flops;
  } else if (work.first_without_tensor_cores.empty()) {
    work.first_without_tensor_cores = fmt::format(
        "{} x {} x {} in {}: {}", args.c.rows, args.c.cols, depth, name_of(args.a.dtype),
        args.a.dtype == DType::kF32
            ? "Tensor Cores need fp16 or bf16"
            : "cuBLASLt offers no Tensor Core algorithm for it; a larger batch may get one");
  }
}

}  // namespace onmt::cuda
