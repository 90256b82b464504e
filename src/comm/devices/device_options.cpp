// Declares the options that choose devices.
#include "onmt/comm/devices.h"

namespace onmt {

void DeviceOptions::declare(OptionTable& table, DeviceUse purpose) {
  use = purpose;
  table.group("Devices");
  table.add("gpuid", &gpuid,
            "GPUs to use, counted from 1 (1 is nvidia-smi's GPU 0): a list, 'all' or UUIDs. 0 or "
            "nothing is the CPU. 'onmt devices' lists them.");
  table.add("threads", &threads, "CPU threads; 0 uses every core that the job may.").range(0, 4096);
  table.add("fallback_to_cpu", &fallback_to_cpu,
            "Warn and use the CPU when a requested GPU cannot be used.");
  table.add("gpu_memory", &gpu_memory,
            "Hard limit per card, CUDA context included: a share (0.25) or a size (6G).");
  table.add("world_size", &world_size, "With -gpu_ranks: the number of GPUs over all processes.")
      .range(1, 65536);
  table
      .add("gpu_ranks", &gpu_ranks,
           "This process's ranks, counted from 0; the i-th runs on the i-th visible GPU.")
      .range(0, 65535);
  table
      .add_enum("attention_backend", &attention_backend, {"auto", "native", "cudnn"},
                "Whose attention kernels run on a GPU: ours, cuDNN's, or with auto cuDNN's for "
                "long sentences from the H100 on. 'onmt tune' times them.")
      .remembered();
  table.add("cuda_graphs", &cuda_graphs, "Replay repeated GPU work as CUDA graphs.");
  table
      .add("gemm_epilogues", &gemm_epilogues,
           "Let cuBLASLt add biases inside its GEMMs, and sum their gradients where -gemm_choices "
           "says so.")
      .remembered();
  const auto on_cpu = [this] {
    return (gpuid.empty() || gpuid == Words{"0"}) && gpu < 0 && gpu_ranks.empty();
  };
  for (const char* name :
       {"fallback_to_cpu", "gpu_memory", "attention_backend", "cuda_graphs", "gemm_epilogues"}) {
    table.at(name).idle_if(on_cpu, "without a GPU");
  }
  if (use == DeviceUse::kInference) {
    table.add("gpu", &gpu, "One GPU, counted from 0; -1 is the CPU.").range(-1, 65535);
    return;
  }
  table
      .add("gemm_choices", &gemm_choices,
           "The fastest cuBLASLt algorithm for each GEMM, as 'onmt tune' writes them; 'none' drops "
           "those that a run has kept.")
      .idle_if(on_cpu, "without a GPU")
      .remembered();
  table
      .add("self_check", &self_check,
           "Compare a GPU with the CPU at a run's first start on that kind of card.")
      .idle_if(on_cpu, "without a GPU");
  table.add("master_ip", &master_ip,
            "Host of rank 0. Default: MASTER_ADDR, else Slurm's first node, else localhost.");
  table
      .add("master_port", &master_port,
           "Port of rank 0. 0 means MASTER_PORT + 1, else one derived from the launcher's job id, "
           "else 10000.")
      .range(0, 65535);
  table.add("timeout", &timeout, "Seconds that a rank waits for the others before the job fails.")
      .range(1, 1e7);
  table.add("fp32_allreduce", &fp32_allreduce,
            "Exchange gradients in fp32 even when training in 16 bits.");
}

}  // namespace onmt
