// The program's entry point, and the only place that prints an error and exits.
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <new>

#include "cli/program.h"
#include "onmt/base/log.h"
#include "onmt/base/mapping_faults.h"
#include "onmt/base/paths.h"

namespace {

// Otherwise the first file opened takes a closed stream's number, and the log is written into it.
// The stand-in is opened the wrong way round, so that using the stream still fails.
void occupy_closed_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

void finish_standard_output() {
  errno = EIO;
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw onmt::RunError("cannot write to standard output: " + onmt::system_reason());
  }
}

onmt::ExitStatus report_failure(onmt::ExitStatus status, const char* message) {
  onmt::log::set_level(onmt::log::Level::kError);
  onmt::log::error(message);
  return status;
}

onmt::ExitStatus run_and_report(const onmt::Words& arguments) {
  try {
    const onmt::ExitStatus status = onmt::run_program(arguments);
    finish_standard_output();
    return status;
  } catch (const onmt::Error& error) {
    return report_failure(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return report_failure(onmt::ExitStatus::kFailed, "out of host memory");
  } catch (const std::exception& error) {
    return report_failure(onmt::ExitStatus::kFailed, error.what());
  }
}

}  // namespace

int main(int argc, char** argv) {
  occupy_closed_standard_streams();
  onmt::report_mapping_faults();
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit is then a write error like any other
  return static_cast<int>(run_and_report({argv, argv + argc}));
}
