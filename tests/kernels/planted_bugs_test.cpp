// Kernels with one bug each, which the virtual GPU must expose, beside their correct forms.
#include <gmock/gmock.h>

#include <numeric>
#include <vector>

#include "kernels/threads.cuh"
#include "support/emulator/host/virtual_gpu.h"

namespace onmt::kernels {
namespace {

using emulator::ThreadOrder;
using testing::HasSubstr;

constexpr int kThreads = 64;  // their floats fill one allocation unit exactly

struct Cells {
  float cell[kThreads];
};

// Cell i of `values` starts as i. A kernel has its bug only if `planted`.
struct Probe {
  float* values;
  bool planted;
};
using Kernel = void (*)(Probe);

struct Setup {
  ThreadOrder order = ThreadOrder::kForward;
  Geometry geometry = {dim3(1), kThreads, sizeof(Cells)};
  int architecture = 80;
};

struct Outcome {
  std::string complaint;  // empty if the card found no fault
  std::vector<float> values;

  bool operator==(const Outcome&) const = default;
};

cudaStream_t stream_on_new_card(const emulator::Settings& settings) {
  emulator::reset(settings);
  cudaStream_t stream = nullptr;
  cudaSetDevice(0);
  cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0);
  return stream;
}

bool finishes(cudaStream_t stream) {
  cudaEvent_t end = nullptr;
  cudaEventCreateWithFlags(&end, cudaEventDisableTiming);
  cudaEventRecord(end, stream);
  const cudaError_t status = cudaEventSynchronize(end);
  cudaEventDestroy(end);
  return status == cudaSuccess && cudaGetLastError() == cudaSuccess;
}

Outcome run_on_card(Kernel kernel, bool planted, const Setup& setup = {}) {
  cudaStream_t stream =
      stream_on_new_card({.architecture = setup.architecture, .order = setup.order});
  std::vector<float> values(kThreads);
  std::iota(values.begin(), values.end(), 0.0F);
  void* pinned = nullptr;
  void* device = nullptr;
  cudaHostAlloc(&pinned, sizeof(Cells), 0);
  cudaMalloc(&device, sizeof(Cells));
  std::memcpy(pinned, values.data(), sizeof(Cells));
  cudaMemcpyAsync(device, pinned, sizeof(Cells), cudaMemcpyHostToDevice, stream);
  launch("probe", kernel, setup.geometry, stream, {static_cast<float*>(device), planted});
  cudaMemcpyAsync(pinned, device, sizeof(Cells), cudaMemcpyDeviceToHost, stream);
  const bool failed = !finishes(stream);
  std::memcpy(values.data(), pinned, sizeof(Cells));
  cudaFreeHost(pinned);
  return {failed ? emulator::last_complaint() : "", values};
}

float& own_cell() {
  return shared_memory<Cells>().cell[thread_index()];
}
float shared_cell(int index) {
  return shared_memory<Cells>().cell[index];
}
float& own_value(const Probe& probe) {
  return probe.values[thread_index()];
}

// The correct form gives one result in both orders, and the planted one another in at least one.
void expect_wrong_result(Kernel kernel, const Geometry& geometry = Setup().geometry) {
  const Setup forward = {ThreadOrder::kForward, geometry};
  const Setup reverse = {ThreadOrder::kReverse, geometry};
  const Outcome right = run_on_card(kernel, false, forward);
  EXPECT_EQ(right.complaint, "");
  EXPECT_EQ(run_on_card(kernel, false, reverse), right);
  EXPECT_TRUE(run_on_card(kernel, true, forward).values != right.values ||
              run_on_card(kernel, true, reverse).values != right.values);
}

void expect_complaint(Kernel kernel, const char* complaint) {
  for (const ThreadOrder order : {ThreadOrder::kForward, ThreadOrder::kReverse}) {
    EXPECT_EQ(run_on_card(kernel, false, {order}).complaint, "");
    EXPECT_THAT(run_on_card(kernel, true, {order}).complaint, HasSubstr(complaint));
  }
}

void expect_crash(Kernel kernel, const char* report) {
  EXPECT_EQ(run_on_card(kernel, false).complaint, "");
  EXPECT_DEATH(run_on_card(kernel, true), report);
}

TEST(PlantedBug, ReadWithoutBarrier) {
  expect_wrong_result([](Probe probe) {
    own_cell() = own_value(probe);
    if (!probe.planted) sync_block();
    own_value(probe) = shared_cell(thread_index() ^ kWarpSize);
  });
}

TEST(PlantedBug, OverwriteWithoutBarrier) {
  expect_wrong_result([](Probe probe) {
    own_cell() = own_value(probe);
    sync_block();
    own_value(probe) = shared_cell(thread_index() ^ kWarpSize);
    if (!probe.planted) sync_block();
    own_cell() = -1;
  });
}

TEST(PlantedBug, BroadcastWithoutBarrier) {
  expect_wrong_result([](Probe probe) {
    if (thread_index() == 0) own_cell() = 7;
    if (!probe.planted) sync_block();
    own_value(probe) = shared_cell(0);
  });
}

TEST(PlantedBug, ReadWithinAWarpWithoutBarrier) {
  expect_wrong_result([](Probe probe) {
    own_cell() = own_value(probe);
    if (!probe.planted) sync_warp();
    own_value(probe) = shared_cell(thread_index() ^ 1);
  });
}

TEST(PlantedBug, ReadOfAnotherBlocksResult) {
  expect_wrong_result(
      [](Probe probe) {
        if (thread_index() != 0) return;
        probe.values[block_x()] = probe.values[probe.planted ? 0 : block_x()] + 1;
      },
      {dim3(2), kThreads});
}

TEST(PlantedBug, UninitialisedSharedMemoryBehindAMaximum) {
  expect_wrong_result([](Probe probe) {
    if (!probe.planted) own_cell() = 0;
    own_value(probe) = fmaxf(own_value(probe), own_cell());
  });
}

TEST(PlantedBug, DivergentBarrier) {
  expect_complaint(
      [](Probe probe) {
        if (probe.planted && warp_index() == 1) {
          sync_block();
          return;
        }
        sync_block();
      },
      "threads diverge");
}

TEST(PlantedBug, ExitBeforeABarrier) {
  expect_complaint(
      [](Probe probe) {
        if (probe.planted && warp_index() == 1) return;
        sync_block();
      },
      "has exited");
}

TEST(PlantedBug, DivergentShuffle) {
  expect_complaint(
      [](Probe probe) {
        if (!probe.planted || lane_index() < 16) shuffle_xor(own_value(probe), 1);
      },
      "waits at the warp instruction");
}

TEST(PlantedBug, ShuffleBeyondTheWarp) {
  expect_complaint([](Probe probe) { shuffle_xor(0, probe.planted ? 32 : 16); },
                   "outside the warp");
}

TEST(PlantedBug, MisalignedWideAccess) {
  expect_complaint([](Probe probe) { load16(probe.values + (probe.planted ? 2 : 4)); },
                   "misaligned");
  expect_complaint([](Probe probe) { store16(probe.values + (probe.planted ? 1 : 0), {}); },
                   "misaligned");
}

TEST(PlantedBug, MoreSharedMemoryThanLaunchedWith) {
  expect_complaint(
      [](Probe probe) {
        if (probe.planted) shared_memory<ReduceSlots>();
      },
      "more shared memory");
}

TEST(PlantedBug, WriteBeforeAnAllocation) {
  expect_complaint([](Probe probe) { probe.values[probe.planted ? -1 : 0] = 0; }, "just outside");
}

TEST(PlantedBug, GeometryThatNoCardTakes) {
  const auto complaint = [](const Geometry& geometry) {
    return run_on_card([](Probe) {}, true, {.geometry = geometry}).complaint;
  };
  EXPECT_EQ(complaint({dim3(1), 1024, 49152}), "");
  EXPECT_THAT(complaint({dim3(1), 1056}), HasSubstr("geometry"));
  EXPECT_THAT(complaint({dim3(1), 32, 49153}), HasSubstr("geometry"));
  EXPECT_THAT(complaint({dim3(1, 65536), 32}), HasSubstr("geometry"));
  EXPECT_THAT(complaint({dim3(1), 48}), HasSubstr("partial warps"));
}

TEST(PlantedBug, Bf16ProductOnAT4) {
  const Kernel kernel = [](Probe) {
    float sums[4] = {};
    mma_16x8x16<DType::kBF16>(sums, {}, {});
  };
  EXPECT_EQ(run_on_card(kernel, true, {.architecture = 80}).complaint, "");
  EXPECT_THAT(run_on_card(kernel, true, {.architecture = 75}).complaint, HasSubstr("needs sm_80"));
}

TEST(PlantedBug, HostPointerDeepInAnArgument) {
  cudaStream_t stream = stream_on_new_card({});
  struct Nested {
    int number;
    Dropout dropout;
  };
  const StepInputs on_host;
  launch("probe", +[](Nested) {}, {dim3(1), kThreads}, stream, {-1, {.step = &on_host}});
  EXPECT_NE(cudaGetLastError(), cudaSuccess);
  EXPECT_THAT(emulator::last_complaint(), HasSubstr("host memory"));
}

TEST(PlantedBugDeathTest, ReadPastAnAllocation) {
  expect_crash(
      [](Probe probe) { own_cell() = probe.values[thread_index() + (probe.planted ? 1 : 0)]; },
      "AddressSanitizer");
}

TEST(PlantedBugDeathTest, WritePastSharedMemory) {
  expect_crash([](Probe probe) { (&own_cell())[probe.planted ? 1 : 0] = 0; },
               "heap-buffer-overflow");
}

TEST(PlantedBugDeathTest, MisalignedCast) {
  expect_crash(
      [](Probe probe) {
        own_cell() = reinterpret_cast<const float2*>(probe.values + (probe.planted ? 1 : 2))->x;
      },
      "misaligned address");
}

}  // namespace
}  // namespace onmt::kernels
