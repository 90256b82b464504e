// Finds this process's place in the job from the launcher's variables.
#include "comm/ranks/placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "comm/ranks/message.h"
#include "onmt/base/descriptor.h"
#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr int kDefaultPort = 10000;
// Ports derived from job ids lie below the range that Linux hands to outgoing connections.
constexpr int kFirstDerivedPort = 20000;
constexpr int kDerivedPorts = 10000;
// Slurm numbers the batch script and salloc's shell from here on; they are no srun steps.
constexpr std::int64_t kFirstSpecialStep = 0xFFFFFFF0;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

int count_variable(const char* name, int fallback) {
  const std::string text = variable(name);
  if (text.empty()) return fallback;
  const auto count = parse_count(text);
  if (!count || *count > 65536) {
    throw UserError(fmt::format("the variable {} must be a count, not '{}'", name, text));
  }
  return static_cast<int>(*count);
}

struct LauncherVariables {
  const char* launcher;
  const char *rank, *size, *local_rank, *local_size, *job;
};

// Innermost first: torchrun and mpirun are often started by srun.
constexpr LauncherVariables kLaunchers[] = {
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE"},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_JOBID"},
};

// Whether we were started from the shell of `srun --pty`, whose step has other tasks that run no
// trainer. The tasks of a further srun inherit the variable, but not the terminal.
bool in_interactive_shell() {
  return !variable("SLURM_PTY_PORT").empty() && count_variable("SLURM_PROCID", 0) == 0 &&
         Descriptor::for_reading("/dev/tty");
}

std::optional<Placement> srun_placement() {
  const auto step = parse_count(variable("SLURM_STEP_ID"));
  if (!step || *step >= kFirstSpecialStep || in_interactive_shell()) return std::nullopt;
  const int tasks = count_variable("SLURM_STEP_NUM_TASKS", count_variable("SLURM_NTASKS", 1));
  const int local_tasks =
      slurm_tasks_on_node(variable("SLURM_STEP_TASKS_PER_NODE"), count_variable("SLURM_NODEID", 0));
  return Placement{.slots = {count_variable("SLURM_PROCID", 0)},
                   .total_slots = tasks,
                   .launcher = "srun",
                   .job = fmt::format("{}.{}", variable("SLURM_JOB_ID"), *step),
                   .local_process = count_variable("SLURM_LOCALID", 0),
                   .local_processes = local_tasks};
}

std::optional<Placement> launcher_placement() {
  for (const LauncherVariables& names : kLaunchers) {
    if (variable(names.rank).empty() || variable(names.size).empty()) continue;
    // srun also sets PMI's variables, and its own say more.
    if (std::string_view(names.rank) == "PMI_RANK" && variable(names.local_rank).empty()) continue;
    return Placement{.slots = {count_variable(names.rank, 0)},
                     .total_slots = count_variable(names.size, 1),
                     .launcher = names.launcher,
                     .job = variable(names.job),
                     .local_process = count_variable(names.local_rank, 0),
                     .local_processes = count_variable(names.local_size, 0)};
  }
  return srun_placement();
}

std::string rendezvous_host(const DeviceOptions& options, const Placement& placement) {
  if (!options.master_ip.empty()) return options.master_ip;
  if (!variable("MASTER_ADDR").empty()) return variable("MASTER_ADDR");
  if (placement.local_processes == placement.total_slots) return "localhost";
  // mpirun starts its daemons with a step of its own, which leaves out the node of rank 0.
  const char* step_nodes = placement.launcher == "mpirun" ? "" : "SLURM_STEP_NODELIST";
  for (const char* name : {step_nodes, "SLURM_JOB_NODELIST", "SLURM_NODELIST"}) {
    if (!variable(name).empty()) return first_slurm_host(variable(name));
  }
  if (placement.local_processes == 0 || placement.launcher.empty()) return "localhost";
  throw UserError(
      fmt::format("{} started this job on several nodes: give -master_ip, the address "
                  "of the node that runs rank 0",
                  placement.launcher));
}

int rendezvous_port(const DeviceOptions& options, const Placement& placement) {
  if (options.master_port != 0) return options.master_port;
  // torchrun's own store listens on MASTER_PORT.
  if (!variable("MASTER_PORT").empty()) return count_variable("MASTER_PORT", 0) + 1;
  if (placement.job.empty()) return kDefaultPort;
  int hash = 0;
  for (const char letter : placement.job) hash = (hash * 31 + (letter & 0xFF)) % kDerivedPorts;
  return kFirstDerivedPort + hash;
}

}  // namespace

Placement find_placement(const DeviceOptions& options) {
  if (options.use == DeviceUse::kInference) return {};
  const bool by_ranks =
      !options.gpu_ranks.empty() && options.world_size > std::ssize(options.gpu_ranks);
  Placement placement = by_ranks ? Placement{options.gpu_ranks, options.world_size}
                                 : launcher_placement().value_or(Placement{});
  if (!placement.distributed()) return {};
  std::ranges::sort(placement.slots);
  if (placement.slots.back() >= placement.total_slots) {
    throw UserError(fmt::format("{}'s variables give rank {} in a job of {}", placement.launcher,
                                placement.slots.back(), placement.total_slots));
  }
  placement.host = rendezvous_host(options, placement);
  placement.port = rendezvous_port(options, placement);
  placement.local_processes = std::max(placement.local_processes, placement.local_process + 1);
  return placement;
}

std::string first_slurm_host(const std::string& list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of(",-]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return host;
}

int slurm_tasks_on_node(const std::string& list, int node) {
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view entry = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(entry.size() + 1, rest.size()));
    const std::size_t open = entry.find("(x");
    const auto nodes = open == std::string_view::npos
                           ? 1
                           : parse_count(entry.substr(open + 2, entry.size() - open - 3));
    if (!nodes) return 0;
    if (node < *nodes) return static_cast<int>(parse_count(entry.substr(0, open)).value_or(0));
    node -= static_cast<int>(*nodes);
  }
  return 0;
}

}  // namespace onmt
