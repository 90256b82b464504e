#include "kernels/traffic.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/launchers.h"
#include "kernels/portable.cuh"

namespace onmt::budget {
namespace {

template <typename... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <typename... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

template <typename Args>
concept UsesScratch = requires(const Args& args) {
  kernels::scratch_bytes(args);
};

// Scratch memory is written by one launch and read by the next.
template <typename Args>
double scratch_traffic(const Args& args) {
  if constexpr (UsesScratch<Args>) return 2 * static_cast<double>(kernels::scratch_bytes(args));
  return 0;
}

template <typename Args>
void run_with_scratch(void (*launcher)(const Args&, void*, cudaStream_t), const Args& args) {
  std::vector<kernels::Words4> scratch(kernels::scratch_bytes(args) / sizeof(kernels::Words4) + 1);
  launcher(args, scratch.data(), nullptr);
}

void run_cross_entropy(const OutputLossArgs& args) {
  const int cols = args.weight.rows;
  std::vector<std::uint16_t> logits(static_cast<std::size_t>(args.hidden.rows) * cols);
  kernels::cross_entropy(
      {.logits = {logits.data(), args.hidden.dtype, args.hidden.rows, cols, cols},
       .classes = args.classes,
       .targets = args.targets,
       .step = args.step,
       .state = args.state},
      nullptr);
}

struct Observations {
  std::vector<std::uintptr_t> accesses;  // of this launch; a store's address is made odd
  double bytes = 0;
};

Observations& observations() {
  static Observations all;
  return all;
}

}  // namespace

double counted_traffic(const Operation& operation) {
  double bytes = operation.least.kernel_bytes +
                 std::visit([](const auto& args) { return scratch_traffic(args); }, operation.args);
  if (const auto* attention = std::get_if<AttentionBackwardArgs>(&operation.args)) {
    bytes += bytes_of(attention->forward.out);
  }
  if (const auto* embedding = std::get_if<EmbedBackwardArgs>(&operation.args)) {
    bytes += scratch_traffic(*embedding) / 2;  // at most: a carried id's row is updated twice
  }
  return bytes;
}

double bias_gradient_traffic(const Operation& operation) {
  if (const auto* gemm = std::get_if<GemmArgs>(&operation.args)) {
    return gemm->a_column_sums ? bytes_of(gemm->a) : 0;
  }
  const auto* loss = std::get_if<OutputLossArgs>(&operation.args);
  return loss != nullptr && loss->d_bias ? operation.least.kernel_bytes / 2 : 0;
}

// A bias reads and writes the GEMM's result once more.
double unfused_epilogue_traffic(const Operation& operation) {
  const auto* gemm = std::get_if<GemmArgs>(&operation.args);
  if (gemm != nullptr && (gemm->bias || gemm->relu)) return 2 * bytes_of(gemm->c);
  const auto* loss = std::get_if<OutputLossArgs>(&operation.args);
  return bias_gradient_traffic(operation) +
         (loss != nullptr && loss->bias ? operation.least.kernel_bytes : 0);
}

double observed_traffic(const Operation& operation) {
  observations().bytes = 0;
  std::visit(Overloaded{[](const EmbedArgs& args) { kernels::embed(args, nullptr); },
                        [](const AddNormArgs& args) { kernels::add_norm(args, nullptr); },
                        [](const AttentionArgs& args) { kernels::attention(args, nullptr); },
                        [](const OutputLossArgs& args) { run_cross_entropy(args); },
                        [](const EmbedBackwardArgs& args) {
                          run_with_scratch(kernels::embed_backward, args);
                        },
                        [](const AddNormBackwardArgs& args) {
                          run_with_scratch(kernels::add_norm_backward, args);
                        },
                        [](const ActivationBackwardArgs& args) {
                          run_with_scratch(kernels::activation_backward, args);
                        },
                        [](const AttentionBackwardArgs& args) {
                          run_with_scratch(kernels::attention_backward, args);
                        },
                        [](const UpdateArgs& args) { run_with_scratch(kernels::update, args); },
                        [](const auto&) {}},
             operation.args);
  return observations().bytes;
}

double passes_over(const Matrix& matrix, const std::function<void()>& launch) {
  launch();
  const auto first = reinterpret_cast<std::uintptr_t>(matrix.data);
  const std::size_t bytes = matrix.elements() * size_of(matrix.dtype);
  const auto loads = std::ranges::count_if(observations().accesses, [&](std::uintptr_t address) {
    return address % 2 == 0 && address - first < bytes;
  });
  return static_cast<double>(loads) * sizeof(kernels::Words4) / static_cast<double>(bytes);
}

}  // namespace onmt::budget

// This program has no host half: a fill or a launch runs at once.
cudaError_t cudaMemsetAsync(void* devPtr, int value, std::size_t count, cudaStream_t /*stream*/) {
  std::memset(devPtr, value, count);
  return cudaSuccess;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void onmt::emulator::enqueue_kernel(KernelLaunch launch, cudaStream_t /*stream*/) {
  std::vector<std::uintptr_t>& accesses = budget::observations().accesses;
  accesses.clear();
  run_grid(launch, {.observer = [](const void* address, bool is_store) {
             budget::observations().accesses.push_back(reinterpret_cast<std::uintptr_t>(address) +
                                                       (is_store ? 1 : 0));
           }});
  std::vector<std::uintptr_t> sorted = accesses;
  std::sort(sorted.data(), sorted.data() + sorted.size());
  const auto distinct = std::unique(sorted.begin(), sorted.end()) - sorted.begin();
  budget::observations().bytes += static_cast<double>(distinct) * sizeof(kernels::Words4);
}
