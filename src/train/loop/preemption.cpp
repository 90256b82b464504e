// Decides when a job must pause: on a signal or before a time limit.
#include "train/loop/preemption.h"

#include <fmt/core.h>
#include <unistd.h>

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
constexpr int kPreparing = -1;
constexpr int kTraining = 0;

// One of the two constants, or the signal received. A handler can reach only a global.
std::atomic<int> signal_state = kPreparing;

void on_pause_signal(int signal) {
  const int before = signal_state.exchange(signal);
  if (before == kPreparing) {
    constexpr std::string_view kMessage = "Paused before training began; run the same command\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
    _exit(static_cast<int>(ExitStatus::kPaused));
  }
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

// Slurm before 23.02 does not put the end time in the environment.
std::optional<long> ask_squeue_for_end_time(long job) {
  const std::string command =
      fmt::format("SLURM_TIME_FORMAT=%s timeout 5 squeue -h -j {} -o %e 2>/dev/null", job);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  std::array<char, 64> line{};
  if (!pipe || std::fgets(line.data(), line.size(), pipe.get()) == nullptr) return std::nullopt;
  char* end = nullptr;
  const long time = std::strtol(line.data(), &end, 10);
  return *end == '\n' && time > 0 ? std::optional(time) : std::nullopt;
}

std::optional<double> slurm_seconds_left() {
  std::optional<long> end = number_in_environment("SLURM_JOB_END_TIME");
  const std::optional<long> job = number_in_environment("SLURM_JOB_ID");
  if (!end && job) end = ask_squeue_for_end_time(*job);
  if (!end || *end <= 0) return std::nullopt;
  const auto left = static_cast<double>(*end - std::time(nullptr));
  if (left > -kStaleEndSeconds) return left;
  log::warning(fmt::format("The Slurm job's end time was {:.0f} s ago, so it is ignored", -left));
  return std::nullopt;
}

// Room for a save that is slower than any so far.
double with_margin(double seconds) {
  return seconds - std::clamp(seconds / 20, 0.5, 60.0);
}

}  // namespace

Preemption::Preemption(const RunOptions& options) {
  if (!options.max_time.empty() && parse_duration("max_time", options.max_time) > 0) {
    deadline_ = with_margin(parse_duration("max_time", options.max_time));
    deadline_name_ = "-max_time " + options.max_time;
  }
  signal_state = kPreparing;
  handle_pause_signals();
  const std::optional<double> left = slurm_seconds_left();
  if (left && watch_.seconds() + with_margin(*left) < deadline_) {
    deadline_ = watch_.seconds() + with_margin(*left);
    deadline_name_ = "the end of the Slurm job";
    log::info(fmt::format("The Slurm job ends in {:.0f} s; the run will pause before that", *left));
  }
}

void Preemption::begin_training() {
  int expected = kPreparing;
  signal_state.compare_exchange_strong(expected, kTraining);
}

std::string Preemption::reason_to_pause(double upcoming_seconds) const {
  const auto signal = std::ranges::find(kPauseSignals, signal_state.load(), &PauseSignal::number);
  if (signal != kPauseSignals.end()) return signal->name;
  return watch_.seconds() + upcoming_seconds >= deadline_ ? deadline_name_ : "";
}

}  // namespace onmt
