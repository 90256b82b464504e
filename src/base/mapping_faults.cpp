// Turns the SIGBUS of a mapped file into a message, or into zeros.
#include "onmt/base/mapping_faults.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>

#include "onmt/base/error.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

// A handler can reach only globals.
std::atomic<int> live_shields = 0;
std::atomic<std::uint64_t> shielded_faults = 0;

bool map_zeros_at(char* address) {
  const std::uintptr_t page = getpagesize();
  char* start = address - reinterpret_cast<std::uintptr_t>(address) % page;
  return mmap(start, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

// Empty if no file is mapped there. A line of the table is "START-END ... /PATH".
std::string file_mapped_at(std::uintptr_t address) {
  std::ifstream table("/proc/self/maps");
  for (std::string line; std::getline(table, line);) {
    char* dash = nullptr;
    const std::uintptr_t start = std::strtoull(line.c_str(), &dash, 16);
    if (address < start || address >= std::strtoull(dash + 1, nullptr, 16)) continue;
    return line.substr(std::min(line.find('/'), line.size()));
  }
  return "";
}

// The fault comes from this thread's own read of a file, which is never inside the allocator or the
// log, so the handler may use both.
void on_bus_error(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  if (fault->si_code == BUS_ADRERR) {
    if (live_shields > 0 && map_zeros_at(static_cast<char*>(fault->si_addr))) {
      ++shielded_faults;
      return;
    }
    static std::mutex one_message;
    const std::lock_guard lock(one_message);
    const std::string path = file_mapped_at(reinterpret_cast<std::uintptr_t>(fault->si_addr));
    if (!path.empty()) {
      log::set_level(log::Level::kError);
      log::error(
          fmt::format("{} was overwritten, or its disk stopped serving it, while it was in use. "
                      "Run the command again. To replace a file that is in use, copy the new one "
                      "beside it and `mv` that into place; on a network file system, give the job "
                      "a copy of its own",
                      path));
      std::_Exit(static_cast<int>(ExitStatus::kFailed));
    }
  }
  std::signal(SIGBUS, SIG_DFL);
  std::raise(SIGBUS);
}

}  // namespace

void report_mapping_faults() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
}

MappingFaultShield::MappingFaultShield() : faults_before_(shielded_faults) {
  ++live_shields;
}

MappingFaultShield::~MappingFaultShield() {
  --live_shields;
}

bool MappingFaultShield::was_hit() const {
  return shielded_faults != faults_before_;
}

}  // namespace onmt
