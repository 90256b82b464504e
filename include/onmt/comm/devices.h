// The devices of this process, and its place in the job.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "onmt/backend/backend.h"
#include "onmt/backend/cuda.h"
#include "onmt/base/error.h"
#include "onmt/base/options.h"
#include "onmt/comm/communicator.h"

namespace onmt {

// Only training spans processes: for inference, launchers' variables are ignored.
enum class DeviceUse : std::uint8_t { kTraining, kInference };

struct DeviceOptions {
  DeviceUse use = DeviceUse::kTraining;
  Words gpuid;
  int threads = 0;
  bool fallback_to_cpu = false;
  std::string gpu_memory;
  int world_size = 1;
  std::vector<int> gpu_ranks;
  int gpu = -1;           // inference only
  std::string master_ip;  // empty: from the launcher, else localhost
  int master_port = 0;    // 0: from the launcher, else 10000
  double timeout = 60;
  bool fp32_allreduce = false;
  AttentionProvider attention_backend = AttentionProvider::kNative;
  bool cuda_graphs = true;
  bool gemm_epilogues = true;
  Words gemm_choices;      // training only
  bool self_check = true;  // training only

  void declare(OptionTable& table, DeviceUse purpose);
};

// What the options ask for, found without touching a GPU or the network.
struct DeviceRequest {
  bool on_gpu = false;
  int world_size = 1;            // `-gpuid all` counts the cards visible here, at least one
  std::size_t memory_limit = 0;  // bytes per card when -gpu_memory gives a size, else 0
  bool has_bf16 = true;          // on every card, as far as is known

  // For when the user names none: fp16 on GPUs, or, for a model that overflows fp16, bf16 where the
  // cards have it. Otherwise fp32.
  Precision default_precision(bool overflows_fp16) const;
};
// Throws UserError for options that are wrong on any machine.
DeviceRequest describe_request(const DeviceOptions& options);

struct Replica {
  Backend& backend;
  Communicator& communicator;  // of one rank for inference
  int local_index = 0;         // among this process's devices
};

// The devices of this process and its place in the job.
class Devices {
 public:
  // Checks the options and the cards, logs them, and meets the job's other processes. Throws
  // UserError or DeviceError. Call it before writing anything and before starting threads, since
  // it narrows CUDA_VISIBLE_DEVICES.
  Devices(const DeviceOptions& options, Precision precision);
  ~Devices();
  Devices(const Devices&) = delete;
  Devices& operator=(const Devices&) = delete;

  bool on_gpu() const;
  // This process's cards; empty on the CPU.
  const std::vector<GpuCard>& cards() const;
  int local_count() const;
  int world_size() const;
  // The lowest rank in this process. Rank 0 is local device 0 of the process where this is 0.
  int first_rank() const;
  // What will be used: on the CPU, fp16 has become fp32.
  Precision precision() const;
  // What the options came to.
  DeviceRequest request() const;
  Precision default_precision(bool overflows_fp16) const {
    return request().default_precision(overflows_fp16);
  }
  // Replaces the constructor's precision for back ends that are opened from now on.
  void set_precision(Precision precision);
  // The same, and for the options that choose kernels, which a checkpoint may have supplied since.
  void settle(const DeviceOptions& options, Precision precision);

  // For one of several models that a process runs: some of its cards, or with none the CPU, and a
  // precision of its own. -gpu_memory limits what all parts hold on a card together.
  std::shared_ptr<Devices> part(const std::vector<int>& local_indices);

  // A back end on one local device, with no link to other ranks.
  std::unique_ptr<Backend> open(int local_index = 0) const;

  // Calls `body` once per local device, each on its own thread (device 0 on the caller's) with a
  // fresh back end that lives until it returns. If one throws, every wait of every other replica of
  // the job throws too, and the first exception is rethrown here.
  void run(const std::function<void(Replica&)>& body);

  // For a process that is about to exit: the job's other processes then end with `status` and
  // `reason`, rather than report a lost connection. Any thread may call it.
  void announce_exit(ExitStatus status, const std::string& reason) const;

 private:
  struct State;
  explicit Devices(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace onmt
