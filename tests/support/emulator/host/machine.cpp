// The virtual machine: its cards, its lock and its trace.
#include "support/emulator/host/machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "support/emulator/device/block.h"

namespace onmt::emulator {
namespace {

constexpr std::size_t kContextBytes = std::size_t{256} << 20;

struct Shared {
  std::mutex mutex;
  std::unique_ptr<Machine> machine = std::make_unique<Machine>(Settings::from_environment());
};

// Never destroyed, since threads and static objects may call CUDA while the process exits.
Shared& shared() {
  static auto* const kShared = new Shared;
  return *kShared;
}

void write_trace() {
  const char* path = std::getenv("ONMT_VGPU_TRACE");
  if (path == nullptr || *path == '\0') return;
  const Session session;
  std::string cards;
  for (const Card& card : session->cards) {
    const Counters& count = card.counters;
    cards +=
        fmt::format(R"({}{{"gpuid": {}, "contexts": {}, "peak_bytes": {}, "kernel_launches": {}, )"
                    R"("graph_launches": {}, "host_syncs": {}, "gemms": {}, "gemms_half": {}, )"
                    R"("gemms_unaligned": {}}})",
                    cards.empty() ? "" : ",\n  ", card.gpuid, count.contexts, count.peak_bytes,
                    count.kernel_launches, count.graph_launches, count.host_syncs, count.gemms,
                    count.gemms_half, count.gemms_unaligned);
  }
  std::FILE* file = std::fopen(path, "w");
  if (file == nullptr) return std::perror(path);
  fmt::print(file, "{{\"devices\": [\n  {}]}}\n", cards);
  std::fclose(file);
}

const int kTraceAtExit = std::atexit(write_trace);

}  // namespace

Machine::Machine(Settings chosen) : settings(std::move(chosen)) {
  card_architecture = settings.architecture;
  for (int gpuid = 1; gpuid <= settings.devices; ++gpuid) {
    Card& card = cards.emplace_back();
    card.gpuid = gpuid;
    card.uuid = fmt::format("GPU-{:08x}-0000-4000-8000-{:012x}", 0x9E3779B9U * gpuid, gpuid);
  }
}

int Machine::driver_cuda_version() const {
  if (!has_driver()) return 0;
  return has(Fault::kOldDriver) ? 11040 : CUDART_VERSION;
}

std::string Machine::card_name() const {
  if (settings.architecture < 75) return "Virtual V100";
  if (settings.architecture < 80) return "Virtual T4";
  if (settings.architecture < 90) return "Virtual A100";
  if (settings.architecture < 100) return "Virtual H100";
  return settings.architecture < 120 ? "Virtual B200" : "Virtual RTX 5090";
}

std::size_t Machine::card_bytes() const {
  if (settings.memory_bytes != 0) return settings.memory_bytes;
  if (settings.architecture < 80) return std::size_t{15} << 30;
  if (settings.architecture >= 100)
    return std::size_t{settings.architecture < 120 ? 180U : 32U} << 30;
  return std::size_t{settings.architecture < 90 ? 40U : 80U} << 30;
}

bool Machine::shared_with_others(const Card& card) const {
  return card.gpuid == 1 && (has(Fault::kExclusive) || has(Fault::kFull));
}

std::size_t Machine::used_bytes(const Card& card) const {
  std::size_t used = card.memory.allocated() + card.counters.contexts * kContextBytes;
  if (card.gpuid == 1 && has(Fault::kFull)) used += card_bytes() - kContextBytes * 3 / 2;
  return std::min(used, card_bytes());
}

Card* Machine::find_card(const std::string& entry) {
  Card* found = nullptr;
  for (Card& card : cards) {
    const bool matches = entry == std::to_string(card.gpuid - 1) ||
                         (entry.starts_with("GPU-") && card.uuid.starts_with(entry)) ||
                         entry == card.mig_name();
    if (matches && found != nullptr) return nullptr;
    if (matches) found = &card;
  }
  return found;
}

const std::vector<Card*>& Machine::visible_cards() {
  if (driver_cuda_version() < CUDART_VERSION) throw Refusal{cudaErrorInsufficientDriver};
  if (has(Fault::kStubDriver)) throw Refusal{cudaErrorStubLibrary};
  if (has(Fault::kMismatchedDriver)) throw Refusal{cudaErrorSystemDriverMismatch};
  if (!visible_) {
    std::vector<Card*> visible;
    const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
    std::istringstream entries(list == nullptr ? "" : list);
    for (std::string entry; std::getline(entries, entry, ',');) {
      Card* card = find_card(entry);
      if (card == nullptr || std::ranges::count(visible, card) > 0) break;
      visible.push_back(card);
    }
    for (Card& card : cards) {
      if (list == nullptr) visible.push_back(&card);
    }
    visible_ = visible;
  }
  if (visible_->empty()) throw Refusal{cudaErrorNoDevice};
  return *visible_;
}

Card& Machine::open(int device) {
  if (device < 0 || device >= std::ssize(visible_cards())) throw Refusal{cudaErrorInvalidDevice};
  Card& card = *visible_cards()[device];
  if (card.gpuid == 1 && has(Fault::kExclusive)) throw Refusal{cudaErrorDevicesUnavailable};
  card.counters.contexts = 1;
  return card;
}

Card& Machine::current() {
  Card& card = open(this_thread_state().device);
  if (card.sticky_error != cudaSuccess) throw Refusal{card.sticky_error};
  return card;
}

bool Machine::is_pinned(const void* memory, std::size_t bytes) const {
  const auto* first = static_cast<const std::byte*>(memory);
  const auto after = pinned.upper_bound(first);
  if (after == pinned.begin()) return false;
  const auto& [start, block] = *std::prev(after);
  return first + bytes <= start + block.size();
}

void Machine::complain(const std::string& complaint) {
  last_complaint = complaint;
  fmt::print(stderr, "virtual GPU: {}\n", complaint);
}

ThreadState& this_thread_state() {
  thread_local ThreadState state;
  return state;
}

Session::Session() : lock_(shared().mutex) {}

Machine& Session::machine() {
  return *shared().machine;
}

void Session::pause() {
  lock_.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  lock_.lock();
}

cudaError_t attempt(const std::function<void(Session&)>& body) {
  Session session;
  try {
    body(session);
    return cudaSuccess;
  } catch (const Refusal& refusal) {
    if (!refusal.complaint.empty()) session->complain(refusal.complaint);
    return refusal.status;
  }
}

cudaError_t runtime_call(const std::function<void(Session&)>& body) {
  const cudaError_t status = attempt(body);
  if (status != cudaSuccess) this_thread_state().last_error = status;
  return status;
}

void reset(const Settings& settings) {
  const Session session;
  shared().machine = std::make_unique<Machine>(settings);
  this_thread_state() = {};
}

Counters counters(int gpuid) {
  return Session()->cards.at(gpuid - 1).counters;
}

std::string last_complaint() {
  return Session()->last_complaint;
}

}  // namespace onmt::emulator
