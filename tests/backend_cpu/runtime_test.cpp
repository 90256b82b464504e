#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "backend/cpu/thread_pool.h"
#include "base/cores.h"
#include "onmt/backend/buffer.h"
#include "onmt/backend/cpu.h"
#include "onmt/base/files.h"
#include "support/temp_dir.h"

namespace onmt::cpu {
namespace {

TEST(ThreadPool, RunsEveryTaskOnce) {
  ThreadPool pool(4);
  for (int round = 0; round < 3000; ++round) {
    std::vector<int> runs(round % 23);
    pool.run(static_cast<int>(runs.size()), [&](int task, int /*thread*/) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(ThreadPool, RethrowsAndGoesOn) {
  ThreadPool pool(3);
  const auto fail_last = [](int task, int /*thread*/) {
    if (task == 8) throw std::runtime_error("failed");
  };
  EXPECT_THROW(pool.run(9, fail_last), std::runtime_error);
  EXPECT_NO_THROW(pool.run(8, fail_last));
}

TEST(ThreadPool, FlushesDenormalsOnEveryThreadAndOnlyInTasks) {
  constexpr int kThreads = 3;
  const volatile float smallest = std::numeric_limits<float>::min();
  ThreadPool pool(kThreads);
  std::vector<float> halves(kThreads, 1);
  std::atomic<int> arrived = 0;
  pool.run(kThreads, [&](int /*task*/, int thread) {
    halves[thread] = smallest / 2;
    // No thread can take a second task before all have one.
    ++arrived;
    while (arrived < kThreads) std::this_thread::yield();
  });
  EXPECT_EQ(halves, std::vector<float>(kThreads, 0));
  EXPECT_GT(smallest / 2, 0);
}

TEST(Cores, FollowTheAffinityMask) {
  int cores = 0;
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    cores = available_cores();
  }).join();
  EXPECT_EQ(cores, 1);
}

TEST(Cores, TakeTheTightestQuotaOfCgroupV2) {
  const testing::TempDir root;
  std::filesystem::create_directories(root.file("slurm/job/step"));
  const std::string membership = root.write("membership", "0::/slurm/job/step\n");
  root.write("slurm/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_quota(membership, root.path()), std::nullopt);
  root.write("slurm/job/cpu.max", "250000 100000\n");
  root.write("cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_quota(membership, root.path()), 2.5);
}

TEST(Cores, ReadTheQuotaOfCgroupV1) {
  const testing::TempDir root;
  std::filesystem::create_directories(root.file("cpu,cpuacct"));
  const std::string membership = root.write("membership", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n");
  root.write("cpu,cpuacct/cpu.cfs_period_us", "50000\n");
  root.write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_quota(membership, root.path()), std::nullopt);
  root.write("cpu,cpuacct/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(cgroup_quota(membership, root.path()), 3);
}

TEST(Memory, IsAlignedAndCounted) {
  const auto backend = make_cpu_backend(1);
  for (const std::size_t bytes : {1, 5000, 3'000'001}) {
    const Buffer buffer = Buffer::zeroed(*backend, bytes);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(buffer.data()) % 256, 0);
    EXPECT_EQ(backend->memory_use().allocated, bytes);
  }
  EXPECT_EQ(backend->memory_use().allocated, 0);
  EXPECT_EQ(backend->memory_use().peak, 3'000'001);
  EXPECT_THROW(backend->allocate(std::size_t{1} << 60), OutOfMemory);
}

// Multiplies ones by a weight of 1024 x 1024 and returns the first value of the result.
float first_product(Backend& backend, const void* weight) {
  constexpr int kSize = 1024;
  std::vector<float> a(std::size_t{8} * kSize, 1);
  std::vector<float> c(a.size());
  backend.gemm({.a = {a.data(), DType::kF32, 8, kSize, kSize},
                .b = {const_cast<void*>(weight), DType::kF32, kSize, kSize, kSize},
                .c = {c.data(), DType::kF32, 8, kSize, kSize},
                .transpose_b = true,
                .b_is_weight = true});
  return c[0];
}

TEST(Memory, HoldsOnePackedCopyForBackEndsMadeTogether) {
  const auto backends = make_cpu_backends(std::array{1, 1}, Precision::kFp32);
  const std::vector<float> weight(1 << 20, 2);
  std::thread other([&] { EXPECT_EQ(first_product(*backends[0], weight.data()), 2048); });
  EXPECT_EQ(first_product(*backends[1], weight.data()), 2048);
  other.join();
  EXPECT_LT(backends[0]->memory_use().allocated, 2 * weight.size() * sizeof(float));
  EXPECT_EQ(weight, std::vector<float>(weight.size(), 2));
}

TEST(Memory, KeepsPackedCopiesForAsLongAsItIsTold) {
  const auto backend = make_cpu_backend(1);
  std::vector<float> weight(1 << 20, 2);
  const Span span{weight.data(), DType::kF32, weight.size()};
  // Only a copy that outlives an update hides a change of the weight.
  const auto product_after_update = [&](PackedCopies how_long) {
    std::ranges::fill(weight, 2);
    keep_packed_copies(*backend, span, how_long);
    EXPECT_EQ(first_product(*backend, weight.data()), 2048);
    std::ranges::fill(weight, 3);
    EXPECT_EQ(first_product(*backend, weight.data()),
              how_long == PackedCopies::kNever ? 3072 : 2048);
    std::vector<float> other(16);
    const StepInputs step;
    OptimizerState state;
    backend->update({.master = {other.data(), DType::kF32, 8},
                     .gradient = {other.data() + 8, DType::kF32, 8},
                     .step = &step,
                     .state = &state});
    return first_product(*backend, weight.data());
  };
  EXPECT_EQ(product_after_update(PackedCopies::kUntilUpdate), 3072);
  EXPECT_EQ(product_after_update(PackedCopies::kNever), 3072);
  EXPECT_EQ(product_after_update(PackedCopies::kAcrossUpdates), 2048);
  backend->weights_changed();
  EXPECT_EQ(first_product(*backend, weight.data()), 3072);
}

TEST(Memory, TheOutputLayerGivesTheSameBitsWithoutPackedCopies) {
  constexpr int kRows = 264, kWidth = 40, kClasses = 597, kPadded = 600;
  const auto results = [&](PackedCopies how_long, Precision precision) {
    const auto backend = make_cpu_backend(2, precision);
    std::vector<float> weight(std::size_t{kPadded} * kWidth), hidden(std::size_t{kRows} * kWidth);
    for (std::size_t i = 0; i < std::size_t{kClasses} * kWidth; ++i)
      weight[i] = std::sin(static_cast<float>(i * i % 997));
    for (std::size_t i = 0; i < hidden.size(); ++i) hidden[i] = std::cos(static_cast<float>(i));
    std::vector<std::int32_t> targets(kRows);
    std::iota(targets.begin(), targets.end(), kClasses - kRows);
    std::vector<float> gradients(hidden.size() + weight.size());
    keep_packed_copies(*backend, {weight.data(), DType::kF32, weight.size()}, how_long);
    const StepInputs step{.loss_weight = 1};
    const OptimizerState state{.loss_scale = 1};
    backend->output_loss(
        {.hidden = {hidden.data(), DType::kF32, kRows, kWidth, kWidth},
         .weight = {weight.data(), DType::kF32, kPadded, kWidth, kWidth},
         .classes = kClasses,
         .targets = targets.data(),
         .step = &step,
         .state = &state,
         .d_hidden = {gradients.data(), DType::kF32, kRows, kWidth, kWidth},
         .d_weight = {&gradients[hidden.size()], DType::kF32, kPadded, kWidth, kWidth}});
    EXPECT_NE(gradients.front(), 0);
    return gradients;
  };
  for (const Precision precision : {Precision::kFp32, Precision::kBf16}) {
    EXPECT_EQ(results(PackedCopies::kNever, precision),
              results(PackedCopies::kUntilUpdate, precision));
  }
}

bool is_resident(const void* address) {
  std::uint64_t entry = 0;
  std::ifstream pages;
  pages.rdbuf()->pubsetbuf(nullptr, 0);
  pages.open("/proc/self/pagemap", std::ios::binary);
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) / sysconf(_SC_PAGESIZE);
  pages.seekg(static_cast<std::streamoff>(page * sizeof entry));
  pages.read(reinterpret_cast<char*>(&entry), sizeof entry);
  return entry >> 63 != 0;
}

TEST(Memory, GivesBackTheMappedPagesOfAPackedWeight) {
  const testing::TempDir folder;
  const std::vector<float> values(1 << 20, 2);
  const MappedFile file(folder.write(
      "weight", {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}));
  const auto* weight = reinterpret_cast<const float*>(file.bytes().data());
  ASSERT_EQ(weight[5000], 2);
  if (!is_resident(weight + 5000))
    GTEST_SKIP() << "this system does not show which pages are mapped";
  EXPECT_EQ(first_product(*make_cpu_backend(2), weight), 2048);
  EXPECT_FALSE(is_resident(weight + 5000));
  EXPECT_EQ(weight[5000], 2);
}

TEST(Memory, ReadsAMappedEmbeddingFromItsPackedCopy) {
  constexpr int kRows = 2120;  // more than one run of rows
  constexpr int kCols = 520;   // more than one block of the depth
  std::vector<float> values(std::size_t{kRows} * kCols);
  std::iota(values.begin(), values.end(), 0.0F);
  const testing::TempDir folder;
  const MappedFile file(folder.write(
      "table", {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}));
  const Matrix table{const_cast<char*>(file.bytes().data()), DType::kF32, kRows, kCols, kCols};
  std::vector<float> rows(std::size_t{8} * kCols);
  std::vector<float> logits(std::size_t{8} * kRows);
  const Matrix out{rows.data(), DType::kF32, 8, kCols, kCols};
  const auto backend = make_cpu_backend(2);
  backend->gemm({.a = out,
                 .b = table,
                 .c = {logits.data(), DType::kF32, 8, kRows, kRows},
                 .transpose_b = true,
                 .b_is_weight = true});
  const std::array<std::int32_t, 8> ids = {0, 63, 64, 1000, 2047, 2048, 2112, 2119};
  backend->embed({.table = table, .ids = ids.data(), .out = out});
  EXPECT_FALSE(is_resident(table.row<float>(1000)));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    ASSERT_EQ(rows[i], values[std::size_t{kCols} * ids[i / kCols] + i % kCols]);
  }
}

}  // namespace
}  // namespace onmt::cpu
