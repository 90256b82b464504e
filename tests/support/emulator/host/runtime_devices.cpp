// The CUDA runtime's functions for devices, errors and memory.
#include <algorithm>
#include <cstring>
#include <utility>

#include "support/emulator/host/streams.h"

using namespace onmt::emulator;  // NOLINT(google-build-using-namespace)

namespace {

void forbid_in_strict_capture(Card& card) {
  for (const std::shared_ptr<Stream>& stream : card.streams) {
    if (!stream->capture || stream->capture->mode == cudaStreamCaptureModeRelaxed) continue;
    stream->forbid_capture("memory was allocated during a capture that is not relaxed");
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetLastError() {
  return std::exchange(this_thread_state().last_error, cudaSuccess);
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaSuccess:
      return "no error";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorIllegalAddress:
      return "an illegal memory access was encountered";
    case cudaErrorLaunchFailure:
      return "unspecified launch failure";
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
      return "operation not permitted when stream is capturing";
    default:
      return "the virtual GPU refused the call";
  }
}

cudaError_t cudaDriverGetVersion(int* version) {
  return runtime_call([&](Session& session) { *version = session->driver_cuda_version(); });
}

// As in the real runtime, a failure leaves the count unwritten.
cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(
      [&](Session& session) { *count = static_cast<int>(session->visible_cards().size()); });
}

cudaError_t cudaGetDevice(int* device) {
  *device = this_thread_state().device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call([&](Session& session) {
    session->open(device);
    this_thread_state().device = device;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call([&](Session& session) {
    insist(device >= 0 && device < std::ssize(session->visible_cards()), "",
           cudaErrorInvalidDevice);
    *properties = {};
    session->card_name().copy(properties->name, sizeof properties->name - 1);
    properties->major = session->settings.architecture / 10;
    properties->minor = session->settings.architecture % 10;
    properties->totalGlobalMem = session->card_bytes();
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return runtime_call([&](Session& session) {
    *free = session->card_bytes() - session->used_bytes(session->current());
    *total = session->card_bytes();
  });
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  return runtime_call([&](Session& session) {
    Card& card = session->current();
    forbid_in_strict_capture(card);
    const bool fits = bytes <= session->card_bytes() - session->used_bytes(card);
    const unsigned char poison = session->settings.order == ThreadOrder::kForward ? 0xFF : 0x7B;
    *memory = fits ? card.memory.allocate(bytes, poison) : nullptr;
    insist(*memory != nullptr, "", cudaErrorMemoryAllocation);
    card.counters.peak_bytes = std::max(card.counters.peak_bytes, card.memory.allocated());
  });
}

cudaError_t cudaFree(void* memory) {
  return runtime_call([&](Session& session) {
    Card& card = session->current();
    if (memory == nullptr) return;
    wait_for_card(session, card);
    insist(card.memory.release(memory), "cudaFree was given no allocation of the current card");
  });
}

cudaError_t cudaHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return runtime_call([&](Session& session) {
    forbid_in_strict_capture(session->current());
    std::vector<std::byte> block(bytes, std::byte{0xFF});
    *memory = block.data();
    session->pinned[static_cast<const std::byte*>(*memory)] = std::move(block);
  });
}

cudaError_t cudaFreeHost(void* memory) {
  return runtime_call([&](Session& session) {
    wait_for_card(session, session->current());
    insist(session->pinned.erase(static_cast<const std::byte*>(memory)) == 1,
           "cudaFreeHost was given no pinned allocation");
  });
}

// The real runtime accepts pageable memory here, but then blocks without a deadline.
cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t handle) {
  return runtime_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    const bool upload = kind == cudaMemcpyHostToDevice;
    insist(upload || kind == cudaMemcpyDeviceToHost, "only uploads and downloads are modelled");
    const void* device = upload ? target : source;
    insist(stream.card.memory.holds(device, bytes), "a copy leaves its device allocation");
    insist(session->is_pinned(upload ? source : target, bytes), "a copy's host side is not pinned");
    stream.submit({"a copy", {device}, [=] { std::memcpy(target, source, bytes); }});
  });
}

cudaError_t cudaMemsetAsync(void* target, int value, std::size_t bytes, cudaStream_t handle) {
  return runtime_call([&](Session& session) {
    Stream& stream = stream_on_current_card(session, handle);
    insist(stream.card.memory.holds(target, bytes), "a fill leaves its device allocation");
    stream.submit({"a fill", {target}, [=] { std::memset(target, value, bytes); }});
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
