// The work of `onmt check`: finds what would stop a run, without a GPU.
#include "onmt/train/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "onmt/base/error.h"
#include "onmt/base/units.h"
#include "onmt/data/update_stream.h"
#include "train/reporting/summary.h"
#include "train/setup/preflight.h"
#include "train/step/parameters.h"

namespace onmt {
namespace {

// Gives the warnings and errors that `train` gives as it opens the CPU. It opens no card, since a
// login node has none, and waits for no other process.
void open_cpu_as_train_does(const TrainOptions& options, const DeviceRequest& request) {
  if (request.on_gpu || request.world_size > 1) return;
  const Devices devices(options.devices, options.run.model_dtype);
}

// Opening the stream tries a sample of each corpus, and reads the run's cursor.
void open_stream_as_train_does(const PreparedRun& run, const DeviceRequest& request) {
  const TrainSetup& setup = *run.setup;
  const BatchOptions& batch = setup.options.data.batch;
  const std::int64_t unlimited = std::numeric_limits<int>::max();
  const UpdateStream stream(setup.corpora, setup.codec, batch,
                            {.cursor = run.start.state.cursor,
                             .completed_steps = setup.start_step,
                             .ranks = request.world_size,
                             .micro_batch_limit = {unlimited, unlimited, unlimited}});
}

void estimate_memory(const TrainSetup& setup, const DeviceRequest& request, CheckReport& report) {
  const std::size_t card_bytes = request.memory_limit > 0 ? request.memory_limit : SIZE_MAX;
  const DeviceInfo device =
      request.on_gpu ? describe_gpu("each GPU", setup.options.run.model_dtype, card_bytes)
                     : DeviceInfo{.name = "the CPU"};
  const std::size_t available = request.memory_limit > 0
                                    ? gpu_bytes_for_plan(request.memory_limit, request.world_size)
                                    : SIZE_MAX;
  const MemoryPlan plan = plan_memory(setup, device, request.world_size, available);
  report.description = describe_setup(setup, plan);
  if (request.on_gpu) report.description.push_back(describe_padding(setup.options.model));
  report.device_bytes = static_cast<std::int64_t>(plan.bytes());
  // The CPU also keeps weights packed for two GEMMs.
  const ParamStore& store = setup.model->store();
  const std::size_t unpacked = Parameters::packs_anew(store) ? store.logical_trainable_size() : 0;
  const auto weight_bytes =
      static_cast<std::int64_t>((store.logical_size() - unpacked) * sizeof(float));
  report.host_bytes = report.survey.loader_bytes +
                      static_cast<std::int64_t>(host_bytes_for_weights(setup)) +
                      (request.on_gpu ? 0 : report.device_bytes + 2 * weight_bytes);
}

}  // namespace

CheckReport check_training(TrainOptions& options, OptionTable& table) {
  CheckReport report;
  // Goes on past a problem where what follows does not depend on it.
  const auto passes = [&](const auto& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      if (error.status() == ExitStatus::kFailed) throw;
      report.errors.emplace_back(error.what());
      return false;
    }
  };
  passes([&] { options.normalize(table); });
  DeviceRequest request;
  passes([&] { request = describe_request(options.devices); });
  passes([&] { open_cpu_as_train_does(options, request); });

  PreparedRun run;
  if (!passes([&] { run = prepare_run(options, table, request, SetupRole::kObserver); })) {
    return report;
  }
  const TrainSetup& setup = *run.setup;
  if (setup.start_kind == StartKind::kResumed) report.resumes_after_step = setup.start_step;
  report.parameters = static_cast<std::int64_t>(setup.model->store().logical_size());
  const bool streams = passes([&] { open_stream_as_train_does(run, request); });
  passes([&] { report.survey = survey_corpora(setup.corpora, setup.codec, options.data.batch); });
  // The survey reads more, and may find what would stop the run later.
  if (streams) std::ranges::copy(report.survey.errors, std::back_inserter(report.errors));
  const DiskPlan disk = plan_disk(setup);
  report.checkpoint_bytes = disk.checkpoint;
  report.disk_bytes = disk.needed;
  report.free_disk_bytes = disk.free;
  passes([&] { estimate_memory(setup, request, report); });
  return report;
}

std::string CheckReport::text() const {
  std::string text = survey.text();
  for (const std::string& line : description) text += line + '\n';
  if (resumes_after_step >= 0) {
    text += fmt::format("The run would continue after step {}\n", resumes_after_step);
  }
  if (device_bytes > 0) {
    text += fmt::format("Memory needed: about {} per device, and {} on the host in all\n",
                        spelled_bytes(device_bytes), spelled_bytes(host_bytes));
    text += fmt::format("Disk needed: about {}, at {} per checkpoint; {} is free\n",
                        spelled_bytes(disk_bytes), spelled_bytes(checkpoint_bytes),
                        spelled_bytes(free_disk_bytes));
  }
  return text + (errors.empty() ? "Nothing found that would stop the run\n"
                                : fmt::format("{} problem(s) would stop the run\n", errors.size()));
}

std::string CheckReport::json() const {
  nlohmann::ordered_json object = {{"ok", errors.empty()}, {"errors", errors}};
  if (parameters > 0) {
    object.update({{"parameters", parameters},
                   {"device_bytes", device_bytes},
                   {"host_bytes", host_bytes},
                   {"checkpoint_bytes", checkpoint_bytes},
                   {"disk_bytes", disk_bytes},
                   {"free_disk_bytes", free_disk_bytes},
                   {"data", nlohmann::ordered_json::parse(survey.json())}});
  }
  if (resumes_after_step >= 0) object["resumes_after_step"] = resumes_after_step;
  return object.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace onmt
