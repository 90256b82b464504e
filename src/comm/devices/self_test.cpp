// Quick proofs that a device computes and that the ranks reach each other.
#include "onmt/comm/self_test.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "onmt/backend/buffer.h"
#include "onmt/base/error.h"
#include "onmt/base/random.h"

namespace onmt {
namespace {

constexpr int kSide = 64;
constexpr std::size_t kElements = std::size_t{kSide} * kSide;

// The operands are +1 and -1 in patterns that repeat, with periods that no tile size divides.
constexpr int kRowPeriod = 13;
constexpr int kColPeriod = 11;
constexpr int kDepthPeriod = 127;

int sign_at(int operand, int index, int depth) {
  static const std::vector<int> kSigns = [] {
    std::vector<int> signs(std::size_t{2} * kRowPeriod * kDepthPeriod);
    Random random(0, "signs");
    for (int& sign : signs) sign = random.below(2) == 0 ? 1 : -1;
    return signs;
  }();
  return kSigns[(operand * kRowPeriod + index) * kDepthPeriod + depth % kDepthPeriod];
}
// It changes sign from one period of K to the next. Sums so stay small enough for bf16 to hold.
int left_at(int row, int depth) {
  return sign_at(0, row % kRowPeriod, depth) * (depth / kDepthPeriod % 2 == 0 ? 1 : -1);
}
int right_at(int depth, int col) {
  return sign_at(1, col % kColPeriod, depth);
}

// A matrix that repeats every `rows` rows and `cols` columns.
struct Pattern {
  int rows, cols;
  std::function<int(int, int)> at;

  // One period of rows as `matrix` holds them. The space between rows holds 1.
  std::vector<std::byte> bytes_for(const Matrix& matrix) const {
    const std::size_t size = size_of(matrix.dtype);
    std::vector<std::byte> bytes(size * std::min(rows, matrix.rows) * matrix.stride);
    std::vector<float> values(matrix.stride, 1);
    for (int row = 0; row < std::min(rows, matrix.rows); ++row) {
      for (int col = 0; col < matrix.cols; ++col) {
        values[col] = col < cols ? static_cast<float>(at(row, col)) : values[col - cols];
      }
      from_floats(values.data(), &bytes[size * row * matrix.stride], matrix.dtype, values.size());
    }
    return bytes;
  }
};

// Gives `matrix` memory of its own, filled by doubling one period on the device.
Buffer fill(Backend& backend, Matrix& matrix, const Pattern& pattern) {
  if (!matrix) return {};
  Buffer buffer = Buffer::on_device(backend, size_of(matrix.dtype) * matrix.rows * matrix.stride);
  matrix.data = buffer.data();
  const std::vector<std::byte> period = pattern.bytes_for(matrix);
  backend.upload(buffer.data(), period.data(), period.size());
  const Span all = buffer.span(matrix.dtype);
  for (std::size_t done = period.size() / size_of(all.dtype); done < all.size; done *= 2) {
    const std::size_t count = std::min(done, all.size - done);
    backend.convert(all.part(0, count), all.part(done, count));
  }
  return buffer;
}

bool holds(Backend& backend, const Matrix& matrix, const Pattern& pattern) {
  if (!matrix) return true;
  constexpr std::size_t kPieceBytes = std::size_t{4} << 20;
  const std::vector<std::byte> period = pattern.bytes_for(matrix);
  const std::size_t size = size_of(matrix.dtype);
  const std::size_t total = size * matrix.rows * matrix.stride;
  std::vector<std::byte> piece(std::min(round_up(kPieceBytes, period.size()), total));
  const auto floats = [&](const std::byte* bytes, std::size_t count) {
    std::vector<float> values(count / size);
    to_floats(bytes, matrix.dtype, values.data(), values.size());
    return values;
  };
  for (std::size_t done = 0; done < total; done += period.size()) {
    std::byte* const actual = &piece[done % piece.size()];
    if (actual == piece.data()) {
      backend.download(actual, matrix.row<std::byte>(0) + done,
                       std::min(piece.size(), total - done));
    }
    // Bytes that differ are compared as numbers, since -0 equals 0.
    const std::size_t count = std::min(period.size(), total - done);
    if (std::memcmp(actual, period.data(), count) == 0) continue;
    if (floats(actual, count) != floats(period.data(), count)) return false;
  }
  return true;
}

[[noreturn]] void report_wrong(const Backend& backend, const char* operation) {
  throw Error(backend.info().is_gpu ? ExitStatus::kGpuUnusable : ExitStatus::kFailed,
              fmt::format("{} gave a wrong result in the self-test of {}. Suspect the hardware or "
                          "the driver, and use another device",
                          backend.info().name, operation));
}

}  // namespace

bool gives_known_answer(Backend& backend, const GemmArgs& shape) {
  GemmArgs args{.a = shape.a,
                .b = shape.b,
                .c = shape.c,
                .transpose_a = shape.transpose_a,
                .transpose_b = shape.transpose_b,
                .accumulate = shape.accumulate,
                .bias = shape.bias,
                .a_column_sums = shape.a_column_sums,
                .relu = shape.relu};
  const int depth = args.transpose_a ? args.a.rows : args.a.cols;
  const auto swapped = [](int (*at)(int, int)) { return [at](int i, int j) { return at(j, i); }; };
  const Pattern start{kRowPeriod, kColPeriod, [](int row, int col) { return row - col; }};
  const Pattern bias{1, kColPeriod, [](int, int col) { return col - 5; }};
  const Buffer operands[] = {
      fill(backend, args.a,
           args.transpose_a ? Pattern{2 * kDepthPeriod, kRowPeriod, swapped(left_at)}
                            : Pattern{kRowPeriod, 2 * kDepthPeriod, left_at}),
      fill(backend, args.b,
           args.transpose_b ? Pattern{kColPeriod, kDepthPeriod, swapped(right_at)}
                            : Pattern{kDepthPeriod, kColPeriod, right_at}),
      fill(backend, args.c, start), fill(backend, args.bias, bias),
      fill(backend, args.a_column_sums, {1, 1, [](int, int) { return 3; }})};
  backend.gemm(args);

  const int uncancelled = depth % (2 * kDepthPeriod);
  const auto product = [&](int row, int col) {
    int sum = (args.accumulate ? start.at(row, col) : 0) + (args.bias ? bias.at(0, col) : 0);
    for (int k = 0; k < uncancelled; ++k) sum += left_at(row, k) * right_at(k, col);
    return args.relu ? std::max(sum, 0) : sum;
  };
  const auto column_sum = [&](int, int row) {
    int sum = 3;
    for (int k = 0; k < uncancelled; ++k) sum += left_at(row, k);
    return sum;
  };
  return holds(backend, args.c, {kRowPeriod, kColPeriod, product}) &&
         holds(backend, args.a_column_sums, {1, kRowPeriod, column_sum});
}

std::string describe_gemm(const GemmArgs& shape) {
  const bool is_dense = shape.a.stride == shape.a.cols && shape.b.stride == shape.b.cols &&
                        shape.c.stride == shape.c.cols;
  return fmt::format(
      "{} x {} x {} {}{} in {}{}{}{}{}{}{}", shape.c.rows, shape.c.cols,
      shape.transpose_a ? shape.a.rows : shape.a.cols, shape.transpose_a ? 'T' : 'N',
      shape.transpose_b ? 'T' : 'N', name_of(shape.a.dtype),
      shape.c.dtype == shape.a.dtype ? "" : " to fp32", shape.accumulate ? ", added" : "",
      shape.bias ? ", with a bias" : "", shape.relu ? ", with ReLU" : "",
      shape.a_column_sums ? ", with a bias's gradient" : "",
      is_dense ? ""
               : fmt::format(", strides {} {} {}", shape.a.stride, shape.b.stride, shape.c.stride));
}

void test_gemm(Backend& backend) {
  char present = 0;
  const Matrix operand{&present, backend.info().dtype, kSide, kSide, kSide};
  const Matrix result{&present, DType::kF32, kSide, kSide, kSide};
  if (gives_known_answer(backend, {.a = operand, .b = operand, .c = result})) return;
  report_wrong(backend, "a GEMM");
}

void test_all_reduce(Replica& replica) {
  // Each element comes from one rank, so no sum is rounded.
  const std::size_t ranks = replica.communicator.size();
  std::vector<float> expected(round_up(std::max(ranks, kElements), std::size_t{kPadMultiple}));
  std::vector<float> mine(expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    expected[i] = static_cast<float>(i % 199 + 1);
    if (static_cast<int>(i % ranks) == replica.communicator.rank()) mine[i] = expected[i];
  }
  const Buffer values = Buffer::copy_of(replica.backend, mine);
  replica.communicator.start_sum(values.span(DType::kF32));
  replica.communicator.finish_sums();
  replica.backend.download(mine.data(), values.data(), values.bytes());
  if (mine != expected) report_wrong(replica.backend, "the all-reduce");
}

}  // namespace onmt
