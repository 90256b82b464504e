// The state behind all the stand-ins.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "support/emulator/host/card_memory.h"
#include "support/emulator/host/virtual_gpu.h"

// One lock guards the machine, so cards take turns to run.
namespace onmt::emulator {

struct Stream;
struct NcclGroup;

struct Card {
  int gpuid = 0;
  std::string uuid;
  Counters counters;
  CardMemory memory;
  std::vector<std::shared_ptr<Stream>> streams;
  cudaError_t sticky_error = cudaSuccess;  // as on a real card, a fault ruins the context
  bool stuck = false;

  // Every card can also be named as a MIG instance that spans it.
  std::string mig_name() const { return "MIG" + uuid.substr(3); }
};

// Thrown inside a stand-in, and returned as its status.
struct Refusal {
  cudaError_t status;
  std::string complaint;  // empty when the machine is at fault rather than the caller
};

class Machine {
 public:
  explicit Machine(Settings chosen);

  bool has(Fault fault) const { return settings.faults.contains(fault); }
  bool has_driver() const { return !has(Fault::kNoDriver) && !has(Fault::kContainer); }
  int driver_cuda_version() const;
  std::string card_name() const;
  std::size_t card_bytes() const;
  // By us, our context and other processes.
  std::size_t used_bytes(const Card& card) const;
  bool shared_with_others(const Card& card) const;

  // Starts the driver, which reads CUDA_VISIBLE_DEVICES once. These three throw Refusal.
  const std::vector<Card*>& visible_cards();
  // Creates the card's context if it has none.
  Card& open(int device);
  // That of the calling thread: device 0 if it never chose one.
  Card& current();

  bool is_pinned(const void* memory, std::size_t bytes) const;
  void complain(const std::string& complaint);

  const Settings settings;
  std::deque<Card> cards;
  std::map<const std::byte*, std::vector<std::byte>> pinned;
  std::map<std::string, std::shared_ptr<NcclGroup>> nccl_groups;
  std::string last_complaint;

 private:
  Card* find_card(const std::string& entry);

  std::optional<std::vector<Card*>> visible_;
};

struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
};
ThreadState& this_thread_state();

// Holds the machine's lock.
class Session {
 public:
  Session();
  Machine* operator->() const { return &machine(); }
  static Machine& machine();
  // Lets other threads in for a moment.
  void pause();

 private:
  std::unique_lock<std::mutex> lock_;
};

// Runs the body of a stand-in under the lock and turns a Refusal into its status.
cudaError_t attempt(const std::function<void(Session&)>& body);
// The same for the runtime's own functions, whose failures also show in cudaGetLastError.
cudaError_t runtime_call(const std::function<void(Session&)>& body);

inline void insist(bool rule, const char* complaint, cudaError_t status = cudaErrorInvalidValue) {
  if (!rule) throw Refusal{status, complaint};
}

}  // namespace onmt::emulator
