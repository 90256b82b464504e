// The work of `onmt tune`: finds the fastest settings.
#include "onmt/train/tune.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <iterator>
#include <sstream>

#include "onmt/backend/cpu.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/stopwatch.h"
#include "train/diagnostics/trial.h"
#include "train/setup/continuation.h"

namespace onmt {
namespace {

// A setting must gain this much to replace another, so that noise does not choose.
constexpr double kLeastGain = 1.02;

// Timing the GEMMs gets as much of the budget as this many trials.
constexpr int kTrialsForGemms = 2;

// What a child process sends back.
struct TrialResult {
  ExitStatus status = ExitStatus::kFailed;
  Throughput throughput;
  int gemm_kinds = 0;
  int gemm_kinds_left_out = 0;
  char text[1 << 15] = "it crashed";  // the error, or the choices of GEMM

  void set_text(const std::string& value) { text[value.copy(text, sizeof text - 1)] = '\0'; }
};
using Trial = std::function<void(Devices&, TrialResult&)>;

void apply(const OptionValues& settings, OptionTable& table) {
  for (const auto& [name, words] : settings) table.set(name, words);
}

TrialResult run_trial(const PreparedRun& run, const Trial& trial) {
  TrialResult result;
  try {
    Devices devices(run.setup->options.devices, run.setup->options.run.model_dtype);
    if (devices.world_size() != devices.local_count()) {
      throw UserError("tune times the devices of one process; run it without a launcher");
    }
    trial(devices, result);
    result.status = ExitStatus::kFinished;
  } catch (const std::exception& error) {
    if (const auto* ours = dynamic_cast<const Error*>(&error)) result.status = ours->status();
    result.set_text(error.what());
  }
  return result;
}

// A process can choose its GPUs only once, and a trial may run out of memory.
TrialResult in_child_process(const std::function<TrialResult()>& trial) {
  void* page =
      mmap(nullptr, sizeof(TrialResult), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw RunError("cannot share memory with a trial");
  const std::unique_ptr<TrialResult, void (*)(TrialResult*)> shared(
      new (page) TrialResult, [](TrialResult* result) { munmap(result, sizeof *result); });
  const pid_t child = fork();
  if (child < 0) throw RunError("cannot start a process for a trial");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    log::set_level(log::Level::kNone);
    *shared = trial();
    _exit(0);
  }
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return *shared;
}

std::string spelled_settings(const OptionValues& settings) {
  Words parts;
  for (const auto& [name, words] : settings) parts.push_back("-" + name + " " + spelled(words));
  return parts.empty() ? "the options as given" : spelled(parts);
}

// Coordinate descent: each option in turn, with the best of the others so far.
class Tuner {
 public:
  Tuner(const PreparedRun& run, OptionTable& table, bool on_gpu, double deadline,
        const Stopwatch& clock)
      : run_(run), table_(table), deadline_(deadline), clock_(clock) {
    if (on_gpu) {
      const bool overflows = run.setup->options.model.overflows_fp16;
      trials_left_ += kTrialsForGemms;
      choices_ = {{"model_dtype", overflows ? Words{"bf16"} : Words{"fp16", "bf16"}},
                  {"micro_batch_tokens", {"32768", "16384", "8192", "4096"}},
                  {"attention_backend", {"native", "auto", "cudnn"}}};
    } else {
      choices_ = {{"model_dtype", cpu_has_bf16() ? Words{"fp32", "bf16"} : Words{}},
                  {"micro_batch_tokens", {"1024", "2048", "512", "4096"}}};
    }
    choices_.push_back(
        {"loader_threads", {"1", std::to_string(std::clamp(available_cores() / 2, 2, 8))}});
    for (auto& [name, values] : choices_) {
      std::erase(values, spelled(table.find(name)->value()));
      trials_left_ += static_cast<int>(values.size());
    }
  }

  OptionValues run() {
    trials_left_ += accumulates() ? 2 : 1;
    const TrialResult start = attempt({});
    if (start.status != ExitStatus::kFinished) throw Error(start.status, start.text);
    if (accumulates()) {
      const double tokens = start.throughput.target_tokens / start.throughput.updates;
      attempt({{"tokens_per_update", {std::to_string(std::llround(tokens))}}});
    }
    for (const auto& [name, values] : choices_) {
      for (const std::string& value : values) {
        OptionValues settings = best_;
        settings[name] = {value};
        attempt(settings);
      }
    }
    log::info(fmt::format("Fastest: {}; {:.0f} tok/s, {:.2f} times the start",
                          spelled_settings(best_), best_speed_,
                          best_speed_ / start.throughput.target_tokens_per_second()));
    if (trials_left_ == kTrialsForGemms) choose_gemms();
    return best_;
  }

 private:
  // Whether updates are made of several batches, which -tokens_per_update could join.
  bool accumulates() const {
    const BatchOptions& batch = run_.setup->options.data.batch;
    return batch.tokens_per_update == 0 && batch.accum_count.size() == 1 &&
           batch.accum_count[0] > 1;
  }

  TrialResult with_settings(const OptionValues& settings, const Trial& trial) {
    return in_child_process([&] {
      apply(settings, table_);
      return run_trial(run_, trial);
    });
  }

  // It comes last, since the precision and the micro-batch decide which GEMMs there are. The card's
  // own events time each one, which shows gains that the noise of whole updates would hide.
  void choose_gemms() {
    constexpr double kLeastSeconds = 10;
    const double seconds = std::max(deadline_ - clock_.seconds() - overhead_, kLeastSeconds);
    const TrialResult result = with_settings(best_, [&](Devices& devices, TrialResult& found) {
      const GemmTimings timings = time_gemms(run_, devices, seconds);
      found.gemm_kinds = timings.kinds;
      found.gemm_kinds_left_out = timings.kinds_left_out;
      found.set_text(fmt::format("{}", fmt::join(timings.choices, " ")));
    });
    if (result.status != ExitStatus::kFinished) {
      log::warning(fmt::format("The GEMMs could not be timed: {}", result.text));
      return;
    }
    std::istringstream text(result.text);
    const Words choices{std::istream_iterator<std::string>(text), {}};
    log::info(fmt::format("Timed {} kinds of GEMM; for {}, another algorithm or epilogue is faster",
                          result.gemm_kinds, choices.size()));
    if (result.gemm_kinds_left_out > 0) {
      log::warning(fmt::format("No time or memory was left for {} more; raise -budget",
                               result.gemm_kinds_left_out));
    }
    best_["gemm_choices"] = choices.empty() ? Words{"none"} : choices;
  }

  TrialResult attempt(const OptionValues& settings) {
    const double seconds = (deadline_ - clock_.seconds()) / trials_left_-- - overhead_;
    if (clock_.seconds() >= deadline_ && best_speed_ > 0) {
      log::warning(fmt::format("No time left for {}; raise -budget", spelled_settings(settings)));
      return {};
    }
    const Stopwatch watch;
    const TrialResult result = with_settings(settings, [&](Devices& devices, TrialResult& found) {
      found.throughput = measure_throughput(run_, devices, seconds);
    });
    if (result.status != ExitStatus::kFinished) {
      if (best_speed_ > 0) {
        log::info(fmt::format("Cannot use {}: {}", spelled_settings(settings), result.text));
      }
      return result;
    }
    overhead_ = watch.seconds() - std::max(seconds, result.throughput.seconds);
    const double speed = result.throughput.target_tokens_per_second();
    log::info(fmt::format("{:8.0f} tok/s with {}", speed, spelled_settings(settings)));
    if (speed > kLeastGain * best_speed_) {
      best_ = settings;
      best_speed_ = speed;
    }
    return result;
  }

  const PreparedRun& run_;
  OptionTable& table_;  // changed only in a trial's own process
  double deadline_;
  const Stopwatch& clock_;
  std::vector<std::pair<std::string, Words>> choices_;
  int trials_left_ = 0;
  double overhead_ = 0;  // of starting and ending the last trial
  OptionValues best_;
  double best_speed_ = 0;
};

}  // namespace

Words tune_training(TrainOptions& options, OptionTable& table, double seconds) {
  const Stopwatch clock;
  options.normalize(table);
  const DeviceRequest request = describe_request(options.devices);
  const PreparedRun run = prepare_run(options, table, request, SetupRole::kTrial);
  const OptionValues fastest = Tuner(run, table, request.on_gpu, seconds, clock).run();
  apply(fastest, table);
  Words replaced;
  if (fastest.contains("tokens_per_update")) replaced = {"batch_size", "accum_count"};
  if (fastest.contains("model_dtype")) {
    // Another precision has another default, which would change the batches.
    table.set("batch_size_multiple", table.find("batch_size_multiple")->value());
    replaced.emplace_back("fp16");
  }
  return replaced;
}

}  // namespace onmt
