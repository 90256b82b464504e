// Planted host bugs. Each must show on the virtual GPU, and its repaired twin must not.
#include <gmock/gmock.h>

#include <thread>

#include "backend/cuda/vendor/libraries.h"
#include "kernels/launchers.h"
#include "support/emulator/host/virtual_gpu.h"

namespace onmt {
namespace {

using emulator::counters;
using emulator::last_complaint;
using emulator::ThreadOrder;
using testing::HasSubstr;

constexpr std::size_t kFloats = 8;
constexpr std::size_t kBytes = kFloats * sizeof(float);

// A stream, an event and small buffers on one card, which becomes current.
struct RawCard {
  explicit RawCard(int device) {
    cudaSetDevice(device);
    cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0);
    cudaEventCreateWithFlags(&event, 0);
    cudaMalloc(reinterpret_cast<void**>(&memory), kBytes);
    cudaHostAlloc(reinterpret_cast<void**>(&in), kBytes, 0);
    cudaHostAlloc(reinterpret_cast<void**>(&out), kBytes, 0);
    out[0] = 0;
  }

  void upload(float value) const {
    std::fill_n(in, kFloats, value);
    cudaMemcpyAsync(memory, in, kBytes, cudaMemcpyHostToDevice, stream);
  }
  void download(const float* from) const {
    cudaMemcpyAsync(out, from, kBytes, cudaMemcpyDeviceToHost, stream);
  }
  cudaError_t wait() const {
    cudaEventRecord(event, stream);
    return cudaEventSynchronize(event);
  }
  void wait_for(const RawCard& other) const {
    cudaEventRecord(other.event, other.stream);
    cudaStreamWaitEvent(stream, other.event, 0);
  }
  cudaError_t launch_on(void* values, std::size_t floats = kFloats) const {
    kernels::convert({memory, DType::kF32, floats}, {values, DType::kF32, floats}, stream);
    return cudaGetLastError();
  }

  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  float *memory = nullptr, *in = nullptr, *out = nullptr;
};

class StandIns : public testing::Test {
 protected:
  StandIns() {
    unsetenv("CUDA_VISIBLE_DEVICES");
    emulator::reset({.devices = 3});
  }
};

TEST_F(StandIns, AMissingWaitReadsNothing) {
  const RawCard card(0);
  card.upload(5);
  card.download(card.memory);
  EXPECT_EQ(card.out[0], 0);
  card.wait();
  EXPECT_EQ(card.out[0], 5);
}

TEST_F(StandIns, PinnedMemoryThatIsReusedEarlySendsTheLaterValue) {
  const RawCard card(0);
  card.upload(5);
  card.in[0] = 6;
  card.download(card.memory);
  card.wait();
  EXPECT_EQ(card.out[0], 6);
}

TEST_F(StandIns, AMissingWaitBetweenStreamsReadsPoison) {
  for (const bool waits : {false, true}) {
    const RawCard writer(0);
    const RawCard reader(0);
    writer.upload(5);
    if (waits) reader.wait_for(writer);
    reader.download(writer.memory);
    reader.wait();
    EXPECT_EQ(reader.out[0] == 5, waits);
  }
}

TEST_F(StandIns, OverwritingWhatAnotherStreamReadsShowsInReverseOrder) {
  emulator::reset({.order = ThreadOrder::kReverse});
  for (const bool waits : {false, true}) {
    const RawCard writer(0);
    const RawCard reader(0);
    writer.upload(5);
    writer.wait();
    reader.download(writer.memory);
    if (waits) writer.wait_for(reader);
    writer.upload(6);
    reader.wait();
    EXPECT_EQ(reader.out[0], waits ? 5 : 6);
  }
}

TEST_F(StandIns, TheHostCannotReadDeviceMemory) {
  const RawCard card(0);
  card.upload(5);
  card.wait();
  EXPECT_EXIT(std::_Exit(static_cast<int>(card.memory[0])), testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(StandIns, KernelsTakeOnlyLiveMemoryOfTheirOwnCard) {
  const RawCard elsewhere(1);
  const RawCard freed(0);
  const RawCard card(0);
  EXPECT_EQ(card.launch_on(card.memory), cudaSuccess);
  cudaFree(freed.memory);
  for (float* wrong : {card.in, elsewhere.memory, freed.memory}) {
    EXPECT_EQ(card.launch_on(wrong), cudaErrorInvalidValue);
  }
  EXPECT_THAT(last_complaint(), HasSubstr("host memory, freed, or not on card 1"));
  EXPECT_EQ(elsewhere.launch_on(elsewhere.memory), cudaErrorInvalidResourceHandle);
}

TEST_F(StandIns, WritingPastAnAllocationRuinsTheContext) {
  const RawCard target(0);
  const RawCard card(0);
  card.upload(5);
  kernels::convert({card.memory, DType::kF16, 16}, {target.memory, DType::kF32, 16}, card.stream);
  EXPECT_EQ(card.wait(), cudaErrorIllegalAddress);
  EXPECT_EQ(card.launch_on(card.memory), cudaErrorIllegalAddress);
}

TEST_F(StandIns, AGraphThatOutlivesItsMemoryFaults) {
  const RawCard target(0);
  const RawCard card(0);
  cudaStreamBeginCapture(card.stream, cudaStreamCaptureModeRelaxed);
  card.launch_on(target.memory);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(card.stream, &graph), cudaSuccess);
  cudaGraphInstantiateWithFlags(&executable, graph, 0);
  cudaGraphLaunch(executable, card.stream);
  EXPECT_EQ(card.wait(), cudaSuccess);
  cudaFree(target.memory);
  cudaGraphLaunch(executable, card.stream);
  EXPECT_EQ(card.wait(), cudaErrorIllegalAddress);
}

TEST_F(StandIns, FreeingSpoilsACapture) {
  const RawCard card(0);
  cudaStreamBeginCapture(card.stream, cudaStreamCaptureModeRelaxed);
  EXPECT_EQ(cudaFree(card.memory), cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  EXPECT_EQ(cudaStreamEndCapture(card.stream, &graph), cudaErrorStreamCaptureInvalidated);
}

TEST_F(StandIns, AThreadThatChoseNoCardOpensTheFirst) {
  const RawCard card(2);
  EXPECT_EQ(counters(1).contexts, 0);
  std::thread([] {
    void* pinned = nullptr;
    cudaHostAlloc(&pinned, kBytes, 0);
  }).join();
  EXPECT_EQ(counters(1).contexts, 1);
  EXPECT_EQ(counters(2).contexts, 0);
}

TEST_F(StandIns, NcclsInitAllOpensTheFirstCard) {
  const int devices[] = {1, 2};
  ncclComm_t communicators[2];
  ASSERT_EQ(ncclCommInitAll(communicators, 2, devices), ncclSuccess);
  EXPECT_EQ(counters(1).contexts, 1);
}

TEST_F(StandIns, NarrowingTheVisibleCardsWorksOnlyBeforeTheFirstCall) {
  int count = 0;
  setenv("CUDA_VISIBLE_DEVICES", "2,7,1", 1);
  cudaGetDeviceCount(&count);
  EXPECT_EQ(count, 1);
  setenv("CUDA_VISIBLE_DEVICES", "0", 1);
  const RawCard card(0);
  EXPECT_EQ(counters(3).contexts, 1);
  EXPECT_EQ(counters(1).contexts, 0);
  unsetenv("CUDA_VISIBLE_DEVICES");
}

TEST_F(StandIns, WithoutADriverTheCountIsLeftUnwritten) {
  emulator::reset({.faults = {emulator::Fault::kNoDriver}});
  int count = 77;
  EXPECT_EQ(cudaGetDeviceCount(&count), cudaErrorInsufficientDriver);
  EXPECT_EQ(count, 77);
}

class NcclStandIn : public StandIns {
 protected:
  NcclStandIn() { ncclGetUniqueId(&id_); }

  ncclResult_t join(int rank, int device) {
    cudaSetDevice(device);
    ncclConfig_t config{.blocking = 0};
    return ncclCommInitRankConfig(&communicators_[rank], 2, id_, rank, &config);
  }
  ncclResult_t start_sum(int rank, std::size_t count = kFloats) {
    cudaSetDevice(rank);
    const RawCard& card = cards_[rank];
    return ncclAllReduce(card.memory, card.memory, count, ncclFloat32, ncclSum,
                         communicators_[rank], card.stream);
  }
  ncclResult_t poll(int rank) {
    ncclResult_t state = ncclSuccess;
    ncclCommGetAsyncError(communicators_[rank], &state);
    return state;
  }

  ncclUniqueId id_{};
  ncclComm_t communicators_[2] = {};
  RawCard cards_[2] = {RawCard(0), RawCard(1)};
};

TEST_F(NcclStandIn, ASumWaitsForEveryRank) {
  for (const int rank : {0, 1}) {
    join(rank, rank);
    cards_[rank].upload(static_cast<float>(rank + 1));
  }
  start_sum(0);
  poll(0);
  const RawCard& first = cards_[0];
  first.download(first.memory);
  cudaEventRecord(first.event, first.stream);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(cudaEventQuery(first.event), cudaErrorNotReady);
  start_sum(1);
  EXPECT_EQ(cudaEventQuery(first.event), cudaErrorNotReady) << "the call was not polled";
  poll(1);
  EXPECT_EQ(cudaEventQuery(first.event), cudaSuccess);
  EXPECT_EQ(first.out[0], 3);
}

TEST_F(NcclStandIn, RefusesMisuse) {
  join(0, 0);
  EXPECT_EQ(join(1, 0), ncclInvalidUsage);
  EXPECT_THAT(last_complaint(), HasSubstr("twice"));
  EXPECT_EQ(start_sum(0), ncclInvalidUsage);
  EXPECT_THAT(last_complaint(), HasSubstr("before the previous one had completed"));
  join(1, 1);
  start_sum(0);
  EXPECT_EQ(poll(0), ncclSuccess);
  start_sum(1, kFloats / 2);
  EXPECT_EQ(poll(1), ncclInvalidUsage);
  EXPECT_THAT(last_complaint(), HasSubstr("disagree on a collective's kind, count"));
  cudaStreamBeginCapture(cards_[1].stream, cudaStreamCaptureModeRelaxed);
  EXPECT_NE(start_sum(1), ncclInProgress);
  EXPECT_THAT(last_complaint(), HasSubstr("a collective was captured"));
}

// A square fp16 product, with one thing wrong at a time.
struct GemmMistake {
  int side = 8;
  int leading = 8;
  int offset_bytes = 0;
  bool allows_half_sums = false;
  bool withholds_workspace = false;
};

// The stand-in's complaint, or nothing.
std::string run_gemm(const GemmMistake& mistake) {
  emulator::reset({});
  const RawCard card(0);
  char* memory = nullptr;
  cudaMalloc(reinterpret_cast<void**>(&memory), 4096);
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t layout = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtCreate(&handle);
  cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatrixLayoutCreate(&layout, CUDA_R_16F, mistake.side, mistake.side, mistake.leading);
  cublasLtMatmulPreferenceCreate(&preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value);
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{256});
  if (!mistake.allows_half_sums) {
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  cublasLtMatmulHeuristicResult_t found{};
  int count = 0;
  cublasLtMatmulAlgoGetHeuristic(handle, operation, layout, layout, layout, layout, preference, 1,
                                 &found, &count);
  if (count == 0) return last_complaint();
  const float alpha = 1;
  const float beta = 0;
  cublasLtMatmul(handle, operation, &alpha, memory + mistake.offset_bytes, layout, memory + 1024,
                 layout, &beta, memory + 2048, layout, memory + 2048, layout, &found.algo,
                 memory + 3072, mistake.withholds_workspace ? 0 : 256, card.stream);
  card.wait();
  return last_complaint();
}

TEST_F(StandIns, CublasLtRefusesMisuse) {
  EXPECT_EQ(run_gemm({}), "");
  EXPECT_THAT(run_gemm({.side = 16}), HasSubstr("leading dimension"));
  EXPECT_THAT(run_gemm({.offset_bytes = 16}), HasSubstr("less aligned"));
  EXPECT_THAT(run_gemm({.allows_half_sums = true}), HasSubstr("split-K"));
  EXPECT_THAT(run_gemm({.withholds_workspace = true}), HasSubstr("workspace"));
}

TEST_F(StandIns, UnalignedGemmsAreCounted) {
  for (const auto& [side, leading, unaligned] : {std::tuple{8, 16, 0}, {7, 8, 1}, {8, 12, 1}}) {
    EXPECT_EQ(run_gemm({side, leading}), "");
    EXPECT_EQ(counters(1).gemms_half, 1);
    EXPECT_EQ(counters(1).gemms_unaligned, unaligned);
  }
}

}  // namespace
}  // namespace onmt
