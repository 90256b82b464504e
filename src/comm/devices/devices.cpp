// The devices of this process, and its place in the job.
#include "onmt/comm/devices.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include "comm/devices/selection.h"
#include "comm/ranks/group_communicator.h"
#include "comm/ranks/placement.h"
#include "onmt/backend/cpu.h"
#include "onmt/base/log.h"
#include "onmt/base/parallel.h"
#include "onmt/comm/self_test.h"

namespace onmt {
namespace {

// Variables that the user has set win.
void confine_nccl(bool on_one_node) {
  setenv("NCCL_RAS_ENABLE", "0", 0);
  if (on_one_node) setenv("NCCL_SOCKET_IFNAME", "lo", 0);
}

// Without advice, mpirun binds each of two ranks to one core, however many the node has.
void describe_binding(const Placement& placement, int sharing_cores) {
  const int cores = available_cores();
  const int on_node = static_cast<int>(std::thread::hardware_concurrency());
  if (placement.launcher != "mpirun" || cores >= on_node) return;
  const std::string binding = fmt::format(
      "mpirun has bound this process to {} of the node's {} cores; with `mpirun --bind-to none` "
      "the ranks divide all of them",
      cores, on_node);
  const bool cores_left_idle = cores * placement.local_processes < on_node * sharing_cores;
  (cores_left_idle ? log::warning : log::info)(binding);
}

}  // namespace

struct Devices::State {
  DeviceOptions options;
  Precision precision;
  Precision requested_precision = precision;
  CardChoice choice = read_card_choice(options);
  MemoryLimit memory = MemoryLimit::parse(options.gpu_memory);
  Placement placement = find_placement(options);
  std::vector<GpuCard> cards;
  std::unique_ptr<ProcessGroup> group;  // only when training on several ranks
  // What the parts of a Devices (see `part`) share about each card.
  struct SharedCard {
    int device;  // CUDA's own number
    std::shared_ptr<std::atomic<std::size_t>> bytes = std::make_shared<std::atomic<std::size_t>>();
  };
  std::vector<SharedCard> shared_cards;

  int local_count() const { return std::max(1, static_cast<int>(cards.size())); }
  bool has_collectives() const {
    return options.use == DeviceUse::kTraining && (cards.size() > 1 || placement.distributed());
  }

  Words gemm_choices() const {
    return options.gemm_choices == Words{"none"} ? Words() : options.gemm_choices;
  }

  // Opening each card once brings every remaining problem to light now.
  void check_precision() {
    if (!cards.empty()) {
      run_numbered_tasks(cards.size(), local_count(),
                         [this](std::size_t index) { open_gpu(static_cast<int>(index), true); });
    } else if (precision == Precision::kFp16) {
      log::warning("fp16 needs a GPU: the CPU computes in fp32.");
      precision = Precision::kFp32;
    }
  }

  // The ranks meet before any claims a card, since they may have to share out the list.
  void claim_cards() {
    cards = find_cards(choice, list_gpus());
    std::optional<Peers> peers;
    if (has_collectives()) {
      Words listed;
      for (const GpuCard& card : cards) listed.push_back(card.uuid);
      peers.emplace(rendezvous(placement, listed, options.timeout));
      std::erase_if(cards, [&](const GpuCard& card) {
        return std::ranges::count(peers->mine().devices, card.uuid) == 0;
      });
    }
    for (const GpuCard& card : cards) {
      if (card.problem.empty()) continue;
      throw DeviceError(fmt::format("{}: GPU {} ({}) cannot be used: {}", choice.spelling,
                                    card.gpuid, card.name, card.problem));
    }
    claim_gpus(cards, has_collectives());
    for (int index = 0; index < local_count(); ++index) {
      if (cards[index].total_bytes == 0) cards[index].total_bytes = total_gpu_bytes(index);
    }
    check_precision();
    for (const GpuCard& card : cards) {
      log::info(fmt::format("GPU {}: {}, sm_{}, {} MiB, {}", card.gpuid, card.name, card.arch,
                            card.total_bytes >> 20, card.uuid));
    }
    if (!peers) return;
    confine_nccl(peers->on_one_node());
    group = std::make_unique<ProcessGroup>(std::move(*peers), options.timeout);
  }

  void settle_on_cpu() {
    cards.clear();
    if (options.attention_backend == AttentionProvider::kCudnn && !choice.on_gpu()) {
      throw UserError("-attention_backend cudnn needs a GPU; add -gpuid or leave it out");
    }
    check_precision();
    if (choice.on_gpu()) return;
    if (const GpuInventory inventory = list_gpus(); !inventory.cards.empty()) {
      log::warning("Running on the CPU although a GPU is visible. " + explain_numbering(inventory));
    }
  }

  std::unique_ptr<GpuBackend> open_gpu(int index, bool is_trial = false) const {
    const GpuCard& card = cards.at(index);
    // A trial in fp32 does not try cuDNN, which needs 16 bits: the precision may still become fp16.
    const bool spare_cudnn = (is_trial && precision == Precision::kFp32) ||
                             (options.use == DeviceUse::kInference &&
                              options.attention_backend == AttentionProvider::kAuto);
    return make_cuda_backend(
        {.device = shared_cards.empty() ? index : shared_cards[index].device,
         .label = fmt::format("GPU {}", card.gpuid),
         .precision = precision,
         .memory_limit = memory.on(card),
         .graphs = options.cuda_graphs,
         .epilogues = options.gemm_epilogues,
         .attention = spare_cudnn ? AttentionProvider::kNative : options.attention_backend,
         .memory_bytes = memory.on(card) > 0 ? memory.on(card) : card.total_bytes,
         .gemm_choices = gemm_choices(),
         .card_bytes = shared_cards.empty() ? nullptr : shared_cards[index].bytes});
  }

  std::unique_ptr<Backend> open_cpu() const {
    int threads = options.threads;
    if (threads == 0 && group) {
      threads = std::max(1, available_cores() / group->peers().sharing_my_cores());
    }
    return make_cpu_backend(threads, precision);
  }

  void run_rank(int index, const std::function<void(Replica&)>& body) const;
};

// The group hears of a failure before the communicator and the back end are torn down, since that
// may have to wait for the other ranks.
void Devices::State::run_rank(int index, const std::function<void(Replica&)>& body) const {
  const int rank = group->peers().mine().first_rank + index;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Communicator> communicator;
  try {
    if (cards.empty()) {
      backend = open_cpu();
      communicator = make_gloo_communicator(*group, *backend);
    } else {
      std::unique_ptr<GpuBackend> gpu = open_gpu(index);
      GpuBackend& card = *gpu;
      backend = std::move(gpu);
      communicator = make_nccl_communicator(*group, rank, card, options.fp32_allreduce);
    }
    Replica replica{*backend, *communicator, index};
    test_all_reduce(replica);
    body(replica);
    backend->synchronize();
    // No deadline: others may still be saving. One that is frozen or gone fails the group.
    group->all_gather(rank, "", [](double /*waited*/) {});
  } catch (const std::exception& error) {
    const auto* known = dynamic_cast<const Error*>(&error);
    group->fail(Error(known != nullptr ? known->status() : ExitStatus::kFailed,
                      fmt::format("{} failed: {}", group->describe(rank), error.what())));
    throw;
  }
}

Precision DeviceRequest::default_precision(bool overflows_fp16) const {
  if (!on_gpu) return Precision::kFp32;
  if (!overflows_fp16) return Precision::kFp16;
  return has_bf16 ? Precision::kBf16 : Precision::kFp32;
}

DeviceRequest describe_request(const DeviceOptions& options) {
  const CardChoice choice = read_card_choice(options);
  const Placement placement = find_placement(options);
  const GpuInventory inventory = choice.on_gpu() ? list_gpus() : GpuInventory();
  const int listed = static_cast<int>(choice.all ? inventory.cards.size() : choice.cards.size());
  bool has_bf16 = true;
  try {
    has_bf16 = std::ranges::all_of(find_cards(choice, inventory), &GpuCard::has_bf16);
  } catch (const DeviceError&) {
    // The cards are on another machine, as they are for a login node.
  }
  const int per_process = std::max(1, listed / placement.local_processes);
  const bool by_ranks = placement.distributed() && placement.launcher.empty();
  return {choice.on_gpu(), placement.total_slots * (by_ranks ? 1 : per_process),
          MemoryLimit::parse(options.gpu_memory).bytes, has_bf16};
}

Devices::Devices(const DeviceOptions& options, Precision precision)
    : state_(new State{options, precision}) {
  State& state = *state_;
  try {
    if (state.choice.on_gpu()) state.claim_cards();
  } catch (const DeviceError& error) {
    if (!options.fallback_to_cpu) throw;
    log::warning(fmt::format("{}. Using the CPU instead (-fallback_to_cpu).", error.what()));
    state.cards.clear();
  }
  if (state.cards.empty()) state.settle_on_cpu();
  if (state.has_collectives() && !state.group) {
    state.group = std::make_unique<ProcessGroup>(
        rendezvous(state.placement, {"cpu"}, options.timeout), options.timeout);
  }
  if (state.group) describe_binding(state.placement, state.group->peers().sharing_my_cores());
}

Devices::Devices(std::unique_ptr<State> state) : state_(std::move(state)) {}

Devices::~Devices() = default;

std::shared_ptr<Devices> Devices::part(const std::vector<int>& local_indices) {
  State& whole = *state_;
  require(!whole.group, "the devices of a training job were divided");
  while (whole.shared_cards.size() < whole.cards.size()) {
    whole.shared_cards.push_back({static_cast<int>(whole.shared_cards.size())});
  }
  std::unique_ptr<State> state(new State{whole.options, Precision::kFp32});
  for (const int index : local_indices) {
    state->cards.push_back(whole.cards.at(index));
    state->shared_cards.push_back(whole.shared_cards[index]);
  }
  return std::shared_ptr<Devices>(new Devices(std::move(state)));
}

bool Devices::on_gpu() const {
  return !state_->cards.empty();
}
const std::vector<GpuCard>& Devices::cards() const {
  return state_->cards;
}
int Devices::local_count() const {
  return state_->local_count();
}
Precision Devices::precision() const {
  return state_->precision;
}

DeviceRequest Devices::request() const {
  return {on_gpu(), world_size(), state_->memory.bytes,
          std::ranges::all_of(cards(), &GpuCard::has_bf16)};
}

void Devices::set_precision(Precision precision) {
  if (precision == std::exchange(state_->requested_precision, precision)) return;
  state_->precision = precision;
  state_->check_precision();
}

void Devices::settle(const DeviceOptions& options, Precision precision) {
  state_->options.attention_backend = options.attention_backend;
  state_->options.gemm_epilogues = options.gemm_epilogues;
  state_->options.gemm_choices = options.gemm_choices;
  set_precision(precision);
  for (const GpuCard& card : cards()) {
    const Words choices = state_->gemm_choices();
    const std::string kind = fmt::format("sm{}-{}", card.arch, name_of(precision));
    const auto fits = [&](const std::string& choice) { return choice.starts_with(kind); };
    if (choices.empty() || std::ranges::any_of(choices, fits)) continue;
    log::warning(fmt::format(
        "-gemm_choices has no effect on GPU {}: it was not measured on sm_{} in {}. 'onmt tune' "
        "measures it anew",
        card.gpuid, card.arch, name_of(precision)));
  }
}

int Devices::world_size() const {
  return state_->group ? state_->group->peers().world_size() : local_count();
}

int Devices::first_rank() const {
  return state_->group ? state_->group->peers().mine().first_rank : 0;
}

std::unique_ptr<Backend> Devices::open(int local_index) const {
  if (on_gpu()) return state_->open_gpu(local_index);
  return state_->open_cpu();
}

void Devices::run(const std::function<void(Replica&)>& body) {
  ProcessGroup* group = state_->group.get();
  std::mutex mutex;
  std::exception_ptr first_error;
  const auto keep_first_error = [&](Replica& replica) {
    try {
      body(replica);
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (!first_error) first_error = std::current_exception();
      throw;
    }
  };
  const auto run_replica = [&](std::size_t task) {
    const auto index = static_cast<int>(task);
    if (group != nullptr) return state_->run_rank(index, keep_first_error);
    const std::unique_ptr<Backend> backend = open(index);
    SoloCommunicator solo;
    Replica replica{*backend, solo, index};
    keep_first_error(replica);
    backend->synchronize();
  };

  if (group != nullptr) group->set_running(true);
  try {
    run_numbered_tasks(local_count(), local_count(), run_replica);
  } catch (...) {
    if (!first_error) first_error = std::current_exception();
  }
  if (group != nullptr) group->set_running(false);
  if (first_error) std::rethrow_exception(first_error);
}

void Devices::announce_exit(ExitStatus status, const std::string& reason) const {
  if (!state_->group) return;
  state_->group->fail(
      Error(status, fmt::format("{}: {}", state_->group->describe(first_rank()), reason)));
  std::this_thread::sleep_for(std::chrono::milliseconds(200));  // for the message to leave
}

}  // namespace onmt
