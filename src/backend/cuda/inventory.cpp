// Lists the cards through NVML, which needs no CUDA context.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "backend/cuda/status.h"
#include "backend/cuda/vendor/libraries.h"
#include "onmt/backend/cuda.h"

namespace onmt {
namespace cuda {
namespace {

constexpr const char* kVisibleDevices = "CUDA_VISIBLE_DEVICES";
constexpr int kOldestArch = CUDART_VERSION < 13000 ? 70 : 75;

// The user's value, which claim_gpus replaces.
const std::optional<std::string>& inherited_visibility() {
  static const std::optional<std::string> kValue = []() -> std::optional<std::string> {
    if (const char* text = std::getenv(kVisibleDevices)) return text;
    return std::nullopt;
  }();
  return kValue;
}

class CardLister {
 public:
  CardLister() {
    const NvmlStatus status = nvml_.nvmlInit_v2();
    if (status == kNvmlDriverNotLoaded) throw DeviceError(no_driver_problem());
    if (status == kNvmlVersionMismatch) throw DeviceError(mismatched_driver_problem());
    if (status != kNvmlSuccess) {
      throw DeviceError(fmt::format("NVML cannot start ({}). See what nvidia-smi says",
                                    nvml_.nvmlErrorString(status)));
    }
  }
  ~CardLister() { nvml_.nvmlShutdown(); }
  CardLister(const CardLister&) = delete;
  CardLister& operator=(const CardLister&) = delete;

  GpuInventory list() const {
    GpuInventory inventory;
    Text driver{};
    nvml_.nvmlSystemGetDriverVersion(driver.data(), driver.size());
    inventory.driver = driver.data();
    const std::vector<GpuCard> all = physical_cards();
    inventory.cards = inherited_visibility() ? visible_cards(*inherited_visibility(), all) : all;
    int gpuid = 0;
    for (GpuCard& card : inventory.cards) card.gpuid = ++gpuid;

    int version = 0;
    nvml_.nvmlSystemGetCudaDriverVersion_v2(&version);
    if (all.empty()) {
      inventory.problem =
          "the driver shows no card: this job or container was started without GPUs. Ask for them "
          "with 'srun --gpus' or 'docker run --gpus all'";
    } else if (inventory.cards.empty()) {
      inventory.problem = fmt::format(
          "{}={} names none of the {} cards here. It counts from 0; correct it or unset it",
          kVisibleDevices, inherited_visibility().value_or(""), all.size());
    } else if (version != 0 && version / 1000 < CUDART_VERSION / 1000) {
      inventory.problem = old_driver_problem(version);
    }
    return inventory;
  }

 private:
  using Text = std::array<char, 96>;

  // In nvidia-smi's order. Like CUDA, it leaves out cards that this process may not open.
  std::vector<GpuCard> physical_cards() const {
    unsigned count = 0;
    nvml_.nvmlDeviceGetCount_v2(&count);
    std::vector<GpuCard> cards;
    for (unsigned index = 0; index < count; ++index) {
      NvmlDevice device = nullptr;
      if (nvml_.nvmlDeviceGetHandleByIndex_v2(index, &device) != kNvmlSuccess) continue;
      cards.push_back(describe(device, device));
    }
    return cards;
  }

  // As CUDA reads the list: the first entry that names no card ends it.
  std::vector<GpuCard> visible_cards(const std::string& list,
                                     const std::vector<GpuCard>& all) const {
    std::vector<GpuCard> cards;
    std::istringstream entries(list);
    for (std::string entry; std::getline(entries, entry, ',');) {
      std::erase(entry, ' ');
      const std::optional<GpuCard> card =
          entry.starts_with("MIG-") ? mig_instance(entry) : whole_card(entry, all);
      if (!card || std::ranges::count(cards, card->uuid, &GpuCard::uuid) > 0) break;
      cards.push_back(*card);
    }
    return cards;
  }

  static std::optional<GpuCard> whole_card(const std::string& entry,
                                           const std::vector<GpuCard>& all) {
    std::vector<GpuCard> matches;
    for (std::size_t index = 0; index < all.size(); ++index) {
      const bool by_uuid = entry.starts_with("GPU-") && all[index].uuid.starts_with(entry);
      if (by_uuid || entry == std::to_string(index)) matches.push_back(all[index]);
    }
    if (matches.size() != 1) return std::nullopt;
    return matches.front();
  }

  std::optional<GpuCard> mig_instance(const std::string& name) const {
    NvmlDevice instance = nullptr;
    if (nvml_.nvmlDeviceGetHandleByUUID(name.c_str(), &instance) != kNvmlSuccess) {
      return std::nullopt;
    }
    NvmlDevice parent = instance;
    nvml_.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance, &parent);
    GpuCard card = describe(instance, parent);
    card.uuid = name;
    return card;
  }

  // `parent` is the card that holds a MIG instance, or the device itself.
  GpuCard describe(NvmlDevice device, NvmlDevice parent) const {
    Text name{};
    Text uuid{};
    int major = 0;
    int minor = 0;
    NvmlMemory memory{};
    NvmlUtilization load{};
    NvmlComputeMode mode = kNvmlShared;
    unsigned processes = 0;
    nvml_.nvmlDeviceGetName(device, name.data(), name.size());
    nvml_.nvmlDeviceGetUUID(device, uuid.data(), uuid.size());
    nvml_.nvmlDeviceGetCudaComputeCapability(parent, &major, &minor);
    nvml_.nvmlDeviceGetMemoryInfo(device, &memory);
    nvml_.nvmlDeviceGetComputeMode(parent, &mode);
    nvml_.nvmlDeviceGetComputeRunningProcesses_v2(device, &processes, nullptr);
    const bool has_load = nvml_.nvmlDeviceGetUtilizationRates(device, &load) == kNvmlSuccess;

    GpuCard card{.name = name.data(),
                 .uuid = uuid.data(),
                 .arch = major * 10 + minor,
                 .total_bytes = memory.total,
                 .used_bytes = memory.used,
                 .utilization = has_load ? static_cast<int>(load.gpu) : -1,
                 .processes = static_cast<int>(processes)};
    if (card.arch != 0 && card.arch < kOldestArch) {
      card.problem =
          fmt::format("the card is too old: it is sm_{} and this build needs sm_{} or later. {}",
                      card.arch, kOldestArch,
                      card.arch >= 70 ? "For a V100, build onmt with a CUDA 12 toolkit"
                                      : "Choose another card");
    } else if (mode == kNvmlProhibited || (mode == kNvmlExclusiveProcess && processes > 0)) {
      card.problem = busy_card_problem();
    }
    return card;
  }

  Nvml nvml_;
};

}  // namespace
}  // namespace cuda

GpuInventory list_gpus() {
  if (cuda::inherited_visibility() == "") {
    return {.problem =
                "CUDA_VISIBLE_DEVICES is set but empty, which hides every card (Ray does that for "
                "workers without num_gpus). Unset it, or ask the scheduler for a GPU"};
  }
  try {
    return cuda::CardLister().list();
  } catch (const DeviceError& error) {
    // NVML is part of the driver, so its absence usually means that all of the driver is absent.
    int version = 0;
    cudaDriverGetVersion(&version);
    return {.problem = version == 0 ? cuda::no_driver_problem() : error.what()};
  }
}

void claim_gpus(const std::vector<GpuCard>& cards, bool with_collectives) {
  cuda::inherited_visibility();
  std::string uuids;
  for (const GpuCard& card : cards) uuids += (uuids.empty() ? "" : ",") + card.uuid;
  setenv(cuda::kVisibleDevices, uuids.c_str(), 1);

  int count = 0;
  try {
    cuda::check(cudaGetDeviceCount(&count), "starting");
  } catch (const cuda::CudaFailure& failure) {
    throw DeviceError(fmt::format("{}. See what nvidia-smi says", failure.what()));
  }
  if (count != std::ssize(cards)) {
    throw DeviceError(fmt::format(
        "CUDA opens {} of the {} cards {}. A process can use only one MIG instance, and no card "
        "that the job was not granted",
        count, cards.size(), uuids));
  }
  check_gpu_libraries(with_collectives);
}

std::size_t total_gpu_bytes(int device) {
  cudaDeviceProp card{};
  cuda::check(cudaGetDeviceProperties(&card, device), "asking for the card's memory");
  return card.totalGlobalMem;
}

void check_gpu_libraries(bool with_collectives) {
  [[maybe_unused]] const cuda::CublasLt cublas;
  if (with_collectives) [[maybe_unused]]
    const cuda::Nccl nccl;
}

}  // namespace onmt
