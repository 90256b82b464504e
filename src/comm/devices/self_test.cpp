// Quick proofs that a device computes and that the ranks reach each other.
#include "onmt/comm/self_test.h"

#include <fmt/core.h>

#include <vector>

#include "onmt/backend/buffer.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

// All values are small whole numbers, which every dtype holds exactly.
constexpr int kSide = 64;
constexpr std::size_t kElements = std::size_t{kSide} * kSide;

Buffer to_device(Backend& backend, const std::vector<float>& values, DType dtype) {
  Buffer buffer = Buffer::on_device(backend, values.size() * size_of(dtype));
  std::vector<std::byte> bytes(buffer.bytes());
  from_floats(values.data(), bytes.data(), dtype, values.size());
  backend.upload(buffer.data(), bytes.data(), bytes.size());
  return buffer;
}

void expect_on_device(Backend& backend, const Buffer& result, const std::vector<float>& expected,
                      const char* operation) {
  std::vector<float> actual(expected.size());
  backend.download(actual.data(), result.data(), result.bytes());
  if (actual == expected) return;
  throw Error(backend.info().is_gpu ? ExitStatus::kGpuUnusable : ExitStatus::kFailed,
              fmt::format("{} gave a wrong result in the self-test of {}. Suspect the hardware or "
                          "the driver, and use another device",
                          backend.info().name, operation));
}

}  // namespace

void test_gemm(Backend& backend) {
  std::vector<float> left(kElements);
  std::vector<float> right(kElements);
  for (std::size_t i = 0; i < kElements; ++i) {
    left[i] = static_cast<float>(i % 5) - 2;
    right[i] = static_cast<float>(i % 7) - 3;
  }
  std::vector<float> expected(kElements);
  for (std::size_t i = 0; i < kElements; ++i) {
    for (std::size_t k = 0; k < kSide; ++k) {
      expected[i] += left[i / kSide * kSide + k] * right[k * kSide + i % kSide];
    }
  }
  const DType dtype = backend.info().dtype;
  const Buffer a = to_device(backend, left, dtype);
  const Buffer b = to_device(backend, right, dtype);
  const Buffer c = Buffer::on_device(backend, kElements * sizeof(float));
  backend.gemm({.a = {a.data(), dtype, kSide, kSide, kSide},
                .b = {b.data(), dtype, kSide, kSide, kSide},
                .c = {c.data(), DType::kF32, kSide, kSide, kSide}});
  expect_on_device(backend, c, expected, "a matrix product");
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
  const Buffer values = to_device(replica.backend, mine, DType::kF32);
  replica.communicator.start_sum(values.span(DType::kF32));
  replica.communicator.finish_sums();
  expect_on_device(replica.backend, values, expected, "the all-reduce");
}

}  // namespace onmt
