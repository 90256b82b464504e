// Decides when a job must pause: on a signal or before a time limit.
#include "train/loop/preemption.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <optional>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/units.h"

namespace onmt {
namespace {

struct PauseSignal {
  int number;
  const char* name;
};

// Batch systems other than Slurm warn with SIGUSR2 or SIGXCPU.
constexpr std::array<PauseSignal, 6> kPauseSignals = {{{SIGTERM, "SIGTERM"},
                                                       {SIGINT, "SIGINT"},
                                                       {SIGUSR1, "SIGUSR1"},
                                                       {SIGUSR2, "SIGUSR2"},
                                                       {SIGXCPU, "SIGXCPU"},
                                                       {SIGHUP, "SIGHUP"}}};
// An end time longer ago than this was left in the environment by another job.
constexpr double kStaleEndSeconds = 600;
// Slurm is asked about a job's end no more often than this.
constexpr double kAskAgainSeconds = 10;
// A process is idle when it takes this long to use so little of a processor.
constexpr double kIdleSeconds = 2;
constexpr double kIdleCpuSeconds = 0.02;

// 0 until one is received. A handler can reach only a global.
std::atomic<int> pause_signal = 0;

void on_pause_signal(int signal) {
  pause_signal = signal;
}

void handle_pause_signals() {
  struct sigaction action {};
  action.sa_handler = on_pause_signal;
  action.sa_flags = SA_RESTART;
  for (const PauseSignal& signal : kPauseSignals) {
    struct sigaction before {};
    sigaction(signal.number, nullptr, &before);
    const bool under_nohup = signal.number == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(signal.number, &action, nullptr);
  }
}

std::optional<long> number_in_environment(const char* name) {
  const char* text = std::getenv(name);
  if (text == nullptr) return std::nullopt;
  char* end = nullptr;
  const long number = std::strtol(text, &end, 10);
  return end != text && *end == '\0' ? std::optional(number) : std::nullopt;
}

std::optional<long> ask_squeue_for_end_time() {
  const std::optional<long> id = number_in_environment("SLURM_JOB_ID");
  if (!id) return std::nullopt;
  // In a job array, the plain id of one task stands for all of them.
  const std::optional<long> array = number_in_environment("SLURM_ARRAY_JOB_ID");
  const std::optional<long> task = number_in_environment("SLURM_ARRAY_TASK_ID");
  const std::string job = array && task ? fmt::format("{}_{}", *array, *task) : std::to_string(*id);
  const std::string command =
      fmt::format("SLURM_TIME_FORMAT=%s timeout 5 squeue -h -j {} -o %e 2>/dev/null", job);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  std::array<char, 64> line{};
  if (!pipe || std::fgets(line.data(), line.size(), pipe.get()) == nullptr) return std::nullopt;
  if (std::string_view(line.data()) == "NONE\n") return std::numeric_limits<long>::max();
  char* end = nullptr;
  const long time = std::strtol(line.data(), &end, 10);
  return *end == '\n' && time > 0 ? std::optional(time) : std::nullopt;
}

std::optional<double> slurm_seconds_left() {
  std::optional<long> end = number_in_environment("SLURM_JOB_END_TIME");
  if (!end) end = ask_squeue_for_end_time();  // Slurm before 23.02 does not set the variable
  if (!end || *end <= 0 || *end == std::numeric_limits<long>::max()) return std::nullopt;
  const auto left = static_cast<double>(*end - std::time(nullptr));
  if (left > -kStaleEndSeconds) return left;
  log::warning(fmt::format("The Slurm job's end time was {:.0f} s ago, so it is ignored", -left));
  return std::nullopt;
}

// Room for a save that is slower than any so far.
double with_margin(double seconds) {
  return seconds - std::clamp(seconds / 20, 0.5, 60.0);
}

double cpu_seconds_of_other_threads() {
  timespec all{};
  timespec mine{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mine);
  return static_cast<double>(all.tv_sec - mine.tv_sec) +
         static_cast<double>(all.tv_nsec - mine.tv_nsec) / 1e9;
}

}  // namespace

Preemption::Preemption(const RunOptions& options) {
  if (!options.max_time.empty() && parse_duration("max_time", options.max_time) > 0) {
    max_time_ = with_margin(parse_duration("max_time", options.max_time));
    max_time_name_ = "-max_time " + options.max_time;
  }
  pause_signal = 0;
  handle_pause_signals();
  if (const std::optional<double> left = slurm_seconds_left()) {
    slurm_margin_ = *left - with_margin(*left);
    slurm_end_ = seconds() + with_margin(*left);
    if (slurm_end_ < max_time_) {
      log::info(
          fmt::format("The Slurm job ends in {:.0f} s; the run will pause before that", *left));
    }
  }
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch_preparation(stop); });
}

void Preemption::watch_preparation(const std::stop_token& stop) {
  Stopwatch idle;
  double cpu_seconds = 0;
  // The loop runs once more after it is told to stop: a signal may have ended another rank first,
  // and this one should then pause rather than fail.
  for (bool last = false; !last;
       std::this_thread::sleep_for(std::chrono::milliseconds(last ? 0 : 10))) {
    last = stop.stop_requested();
    if (const double now = cpu_seconds_of_other_threads(); now > cpu_seconds + kIdleCpuSeconds) {
      cpu_seconds = now;
      idle.lap();
    }
    const std::lock_guard lock(mutex_);
    if (training_) return;
    const bool stalled = !last && idle.seconds() > kIdleSeconds;
    const std::string reason = stalled ? reason_to_pause(0) : signal_received();
    if (reason.empty()) continue;
    const std::string message =
        signal_received().empty()
            ? fmt::format(
                  "Paused before training began, for {}: the job was still waiting for its "
                  "corpus or for other ranks, and saved nothing. Run the same command",
                  reason)
            : "Paused before training began; run the same command";
    log::warning(message);
    if (tell_) tell_(message);
    std::_Exit(static_cast<int>(ExitStatus::kPaused));
  }
}

void Preemption::before_early_exit(std::function<void(const std::string&)> tell) {
  const std::lock_guard lock(mutex_);
  tell_ = std::move(tell);
}

void Preemption::begin_training() {
  const std::lock_guard lock(mutex_);
  training_ = true;
}

std::string Preemption::signal_received() {
  const auto signal = std::ranges::find(kPauseSignals, pause_signal.load(), &PauseSignal::number);
  return signal == kPauseSignals.end() ? "" : signal->name;
}

std::string Preemption::reason_to_pause(double upcoming_seconds) {
  if (std::string signal = signal_received(); !signal.empty()) return signal;
  const std::lock_guard lock(mutex_);
  if (seconds() + upcoming_seconds >= max_time_) return max_time_name_;
  if (seconds() + upcoming_seconds < slurm_end_) return "";
  // Slurm may have given the job more time since, as it does with --time-min.
  if (seconds() > slurm_asked_at_ + kAskAgainSeconds) {
    const auto left =
        static_cast<double>(ask_squeue_for_end_time().value_or(0) - std::time(nullptr));
    slurm_asked_at_ = seconds();
    // Slurm's limits are whole minutes, so a gain of under 30 s is no extension.
    if (seconds() + left > slurm_end_ + slurm_margin_ + 30) {
      slurm_margin_ = left - with_margin(left);
      slurm_end_ = seconds() + with_margin(left);
      log::info(left > 1e9 ? "The Slurm job no longer has a time limit"
                           : "The Slurm job now ends in " + spelled_duration(left));
    }
  }
  return seconds() + upcoming_seconds < slurm_end_ ? "" : "the end of the Slurm job";
}

}  // namespace onmt
