// Times the CPU back end's matrix products beside oneDNN's, on one core and on the shapes of
// training and decoding. Prints a Markdown table of GFLOP/s, each the best of several rounds.
// Usage: gemm_benchmark [ceiling]; with the word, only the shapes that define the GEMM ceiling.

#include <fmt/core.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <dnnl.hpp>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "onmt/backend/buffer.h"
#include "onmt/backend/cpu.h"

namespace onmt {
namespace {

// x W^T, dy W and dy^T x.
enum class Pass : std::uint8_t { kForward, kInputGradient, kWeightGradient };

struct Shape {
  Pass pass;
  int m, n, k;
};

constexpr std::size_t kCeilingShapes = 3;  // the first of the list
constexpr Shape kShapes[] = {
    {Pass::kForward, 3328, 128, 128},         {Pass::kForward, 3328, 7744, 128},
    {Pass::kForward, 3328, 2048, 512},        {Pass::kForward, 3328, 512, 512},
    {Pass::kInputGradient, 3328, 128, 256},   {Pass::kInputGradient, 3328, 512, 2048},
    {Pass::kWeightGradient, 128, 128, 3328},  {Pass::kWeightGradient, 384, 128, 3328},
    {Pass::kWeightGradient, 512, 512, 3328},  {Pass::kWeightGradient, 2048, 512, 3328},
    {Pass::kWeightGradient, 512, 2048, 3328}, {Pass::kForward, 8, 2048, 512},
    {Pass::kForward, 32, 2048, 512},          {Pass::kForward, 256, 2048, 512},
    {Pass::kForward, 256, 128, 128},
};

using Product = std::function<void()>;

class Operands {
 public:
  Operands(Backend& backend, const Shape& shape) : backend_(backend) {
    const auto [pass, m, n, k] = shape;
    args.transpose_a = args.accumulate = pass == Pass::kWeightGradient;
    args.transpose_b = pass == Pass::kForward;
    args.b_is_weight = !args.transpose_a;
    args.a = args.transpose_a ? matrix(k, m) : matrix(m, k);
    args.b = args.transpose_b ? matrix(n, k) : matrix(k, n);
    args.c = matrix(m, n);
  }

  GemmArgs args;

 private:
  Matrix matrix(int rows, int cols) {
    const std::size_t size = static_cast<std::size_t>(rows) * cols;
    auto* values =
        buffers_.emplace_back(Buffer::on_device(backend_, size * sizeof(float))).as<float>();
    for (std::size_t i = 0; i < size; ++i) values[i] = static_cast<float>(i * 37 % 101) / 50 - 1;
    return {values, DType::kF32, rows, cols, cols};
  }

  Backend& backend_;
  std::vector<Buffer> buffers_;
};

Product onednn_sgemm(const GemmArgs& args, const Shape& shape) {
  return [=] {
    dnnl::sgemm(args.transpose_a ? 'T' : 'N', args.transpose_b ? 'T' : 'N', shape.m, shape.n,
                shape.k, 1, args.a.row<float>(0), args.a.stride, args.b.row<float>(0),
                args.b.stride, args.accumulate ? 1 : 0, args.c.row<float>(0), args.c.stride);
  };
}

// The primitive is made, and the weight is packed, before the timing.
Product onednn_matmul(const GemmArgs& args, const Shape& shape, bool int8) {
  using Type = dnnl::memory::data_type;
  using Tag = dnnl::memory::format_tag;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const Type weight_type = int8 ? Type::s8 : Type::f32;
  const dnnl::memory a({{shape.m, shape.k}, int8 ? Type::u8 : Type::f32, Tag::ab}, engine,
                       args.a.data);
  dnnl::memory b({{shape.k, shape.n}, weight_type, Tag::ba}, engine, args.b.data);
  const dnnl::memory c({{shape.m, shape.n}, Type::f32, Tag::ab}, engine, args.c.data);
  const dnnl::memory::desc any_layout({shape.k, shape.n}, weight_type, Tag::any);
  const dnnl::matmul::primitive_desc plan({a.get_desc(), any_layout, c.get_desc()}, engine);
  dnnl::memory packed(plan.weights_desc(), engine);
  dnnl::reorder(b, packed).execute(stream, b, packed);
  return [=, matmul = dnnl::matmul(plan)]() mutable {
    matmul.execute(stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, packed}, {DNNL_ARG_DST, c}});
    stream.wait();
  };
}

// The products take turns, so that a busy spell of the machine does not fall on one of them.
std::vector<double> best_rates(const std::vector<Product>& products, const Shape& shape) {
  constexpr int kRounds = 4;
  constexpr double kFlopsPerTiming = 2e8;
  const double flops = 2.0 * shape.m * shape.n * shape.k;
  const int repeats = static_cast<int>(kFlopsPerTiming / flops) + 1;
  std::vector<double> rates(products.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < products.size(); ++i) {
      if (!products[i]) continue;
      const auto start = std::chrono::steady_clock::now();
      for (int repeat = 0; repeat < repeats; ++repeat) products[i]();
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      rates[i] = std::max(rates[i], flops * repeats / time.count() / 1e9);
    }
  }
  return rates;
}

void print_table(std::span<const Shape> shapes) {
  const auto fp32 = make_cpu_backend(1);
  const auto int8 = make_cpu_backend(1, Precision::kInt8);
  const auto bf16 = cpu_has_bf16() ? make_cpu_backend(1, Precision::kBf16) : nullptr;
  omp_set_num_threads(1);
  fmt::print(
      "| Product | M x N x K | onmt | oneDNN sgemm | oneDNN matmul | onmt bf16 | onmt int8 "
      "| oneDNN int8 |\n|---|---|---|---|---|---|---|---|\n");
  for (const Shape& shape : shapes) {
    const Operands operands(*fp32, shape);
    const GemmArgs& args = operands.args;
    std::vector<Product> products{[&] { fp32->gemm(args); }, onednn_sgemm(args, shape)};
    products.resize(6);
    if (!args.transpose_a) products[2] = onednn_matmul(args, shape, false);
    if (bf16) {
      bf16->weights_changed();
      products[3] = [&] { bf16->gemm(args); };
    }
    if (args.transpose_b) {
      int8->weights_changed();
      products[4] = [&] { int8->gemm(args); };
      products[5] = onednn_matmul(args, shape, true);
    }
    const char* name = args.transpose_a ? "weight gradient" : "input gradient";
    fmt::print("| {} | {} x {} x {} |", args.transpose_b ? "forward" : name, shape.m, shape.n,
               shape.k);
    for (const double rate : best_rates(products, shape)) {
      fmt::print(" {} |", rate > 0 ? fmt::format("{:.0f}", rate) : "");
    }
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace onmt

int main(int count, char** words) try {
  const bool ceiling = count == 2 && std::string(words[1]) == "ceiling";
  if (count > 1 && !ceiling) throw std::invalid_argument("Usage: gemm_benchmark [ceiling]");
  const std::span<const onmt::Shape> shapes = onmt::kShapes;
  onmt::print_table(ceiling ? shapes.first(onmt::kCeilingShapes) : shapes);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
