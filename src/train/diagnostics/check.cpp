// The work of `onmt check`: finds what would stop a run, without a GPU.
#include "onmt/train/check.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>

#include "onmt/base/error.h"
#include "onmt/base/units.h"
#include "train/reporting/summary.h"

namespace onmt {
namespace {

namespace fs = std::filesystem;

// The folder in which the run's folder would be made, or that folder itself.
fs::path nearest_existing_folder(const std::string& prefix) {
  fs::path folder = fs::absolute(prefix).parent_path();
  std::error_code unreadable;
  while (!fs::exists(folder, unreadable) && folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  return folder;
}

void check_output_folder(const RunOptions& run, CheckReport& report) {
  const fs::path folder = nearest_existing_folder(run.save_model);
  if (!fs::is_directory(folder) || access(folder.c_str(), W_OK | X_OK) != 0) {
    report.errors.push_back(
        fmt::format("-save_model {}: {} is not a folder that can be written to; choose another",
                    run.save_model, folder.string()));
    return;
  }
  report.free_disk_bytes = static_cast<std::int64_t>(fs::space(folder).available);
}

void estimate_disk(const TrainSetup& setup, CheckReport& report) {
  const TrainOptions& options = setup.options;
  const RunOptions& run = options.run;
  const int copies_of_weights =
      1 + (options.optimizer.uses_adam() ? 2 : 0) + (options.learning.average_decay > 0 ? 1 : 0);
  report.checkpoint_bytes = report.parameters * copies_of_weights * std::int64_t{sizeof(float)};

  std::int64_t kept =
      run.save_checkpoint_steps > 0 ? ceil_div(run.train_steps, run.save_checkpoint_steps) : 1;
  if (run.keep_checkpoint > 0 && (kept == 0 || kept > run.keep_checkpoint)) {
    kept = run.keep_checkpoint;
  }
  if (run.save_format == SaveFormat::kPytorch) kept *= 2;
  // The best, and the one that is being written.
  const std::int64_t files = run.keep_checkpoint == 0 ? 0 : kept + 2;
  report.disk_bytes = files * report.checkpoint_bytes + report.survey.cache_bytes;

  const bool is_new_run = setup.start_kind != StartKind::kResumed;
  if (is_new_run && report.free_disk_bytes > 0 && report.disk_bytes > report.free_disk_bytes) {
    report.errors.push_back(fmt::format(
        "the run would write {} and -save_model's disk has {} free; lower -keep_checkpoint",
        spelled_bytes(report.disk_bytes), spelled_bytes(report.free_disk_bytes)));
  }
}

void estimate_memory(const TrainSetup& setup, const DeviceRequest& request, CheckReport& report) {
  const std::size_t card_bytes = request.memory_limit > 0 ? request.memory_limit : SIZE_MAX;
  const DeviceInfo device =
      request.on_gpu ? describe_gpu("each GPU", setup.options.run.model_dtype, card_bytes)
                     : DeviceInfo{.name = "the CPU"};
  // The card is unknown here, so this assumes the smallest context, that of the oldest.
  const std::size_t context = std::min(request.memory_limit, context_allowance(75));
  const std::size_t available = request.memory_limit > 0 ? request.memory_limit - context
                                                         : std::numeric_limits<std::size_t>::max();
  const MemoryPlan plan = plan_memory(setup, device, request.world_size, available);
  report.description = describe_setup(setup, plan);
  if (request.on_gpu) report.description.push_back(describe_padding(setup.options.model));
  report.device_bytes = static_cast<std::int64_t>(plan.bytes());
  // A checkpoint is copied to the host, so that training can go on while it is written. Each of its
  // parts passes through a flat copy, and the CPU also keeps its weights packed for two GEMMs.
  const std::int64_t weight_bytes = report.parameters * std::int64_t{sizeof(float)};
  report.host_bytes = report.survey.loader_bytes + report.checkpoint_bytes + weight_bytes +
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
  check_output_folder(options.run, report);

  PreparedRun run;
  if (!passes([&] { run = prepare_run(options, table, request, SetupRole::kObserver); })) {
    return report;
  }
  const TrainSetup& setup = *run.setup;
  if (setup.start_kind == StartKind::kResumed) report.resumes_after_step = setup.start_step;
  report.parameters = static_cast<std::int64_t>(setup.model->store().logical_size());
  passes([&] { report.survey = survey_corpora(setup.corpora, setup.codec, options.data.batch); });
  std::ranges::copy(report.survey.errors, std::back_inserter(report.errors));
  estimate_disk(setup, report);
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
