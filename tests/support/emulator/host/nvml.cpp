// The stand-in for NVML, which ignores CUDA_VISIBLE_DEVICES and creates no context.
#include <cstdio>

#include "backend/cuda/vendor/nvml_api.h"
#include "support/emulator/host/machine.h"

using namespace onmt::emulator;  // NOLINT(google-build-using-namespace)

namespace {

const Card& card_of(NvmlDevice device) {
  return *reinterpret_cast<const Card*>(device);
}

NvmlStatus write_text(const std::string& text, char* target, unsigned size) {
  std::snprintf(target, size, "%s", text.c_str());
  return text.size() < size ? kNvmlSuccess : kNvmlInsufficientSize;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

NvmlStatus nvmlInit_v2() {
  return Session()->has(Fault::kMismatchedDriver) ? kNvmlVersionMismatch : kNvmlSuccess;
}

NvmlStatus nvmlShutdown() {
  return kNvmlSuccess;
}

const char* nvmlErrorString(NvmlStatus /*status*/) {
  return "refused by the virtual GPU";
}

NvmlStatus nvmlSystemGetDriverVersion(char* version, unsigned size) {
  return write_text("virtual", version, size);
}

NvmlStatus nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = Session()->driver_cuda_version();
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetCount_v2(unsigned* count) {
  *count = Session()->cards.size();
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetHandleByIndex_v2(unsigned index, NvmlDevice* device) {
  const Session session;
  if (index >= session->cards.size()) return kNvmlInvalidArgument;
  *device = reinterpret_cast<NvmlDevice>(&session->cards[index]);
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetHandleByUUID(const char* uuid, NvmlDevice* device) {
  const Session session;
  for (Card& card : session->cards) {
    if (uuid != card.uuid && uuid != card.mig_name()) continue;
    *device = reinterpret_cast<NvmlDevice>(&card);
    return kNvmlSuccess;
  }
  return kNvmlNotFound;
}

NvmlStatus nvmlDeviceGetDeviceHandleFromMigDeviceHandle(NvmlDevice instance, NvmlDevice* device) {
  *device = instance;
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetName(NvmlDevice /*device*/, char* name, unsigned size) {
  return write_text(Session()->card_name(), name, size);
}

NvmlStatus nvmlDeviceGetUUID(NvmlDevice device, char* uuid, unsigned size) {
  return write_text(card_of(device).uuid, uuid, size);
}

NvmlStatus nvmlDeviceGetCudaComputeCapability(NvmlDevice /*device*/, int* major, int* minor) {
  const int architecture = Session()->settings.architecture;
  *major = architecture / 10;
  *minor = architecture % 10;
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetMemoryInfo(NvmlDevice device, NvmlMemory* memory) {
  const Session session;
  if (session->has(Fault::kHiddenMemory)) return kNvmlInvalidArgument;
  const std::size_t used = session->used_bytes(card_of(device));
  *memory = {session->card_bytes(), session->card_bytes() - used, used};
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetUtilizationRates(NvmlDevice device, NvmlUtilization* utilization) {
  *utilization = {Session()->shared_with_others(card_of(device)) ? 97U : 0U, 0};
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetComputeMode(NvmlDevice /*device*/, NvmlComputeMode* mode) {
  *mode = Session()->has(Fault::kExclusive) ? kNvmlExclusiveProcess : kNvmlShared;
  return kNvmlSuccess;
}

NvmlStatus nvmlDeviceGetComputeRunningProcesses_v2(NvmlDevice device, unsigned* count,
                                                   void* /*infos*/) {
  const Session session;
  const Card& card = card_of(device);
  *count = card.counters.contexts + (session->shared_with_others(card) ? 1 : 0);
  return *count == 0 ? kNvmlSuccess : kNvmlInsufficientSize;
}

// NOLINTEND(readability-identifier-naming)
