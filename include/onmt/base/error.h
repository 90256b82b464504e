// The exceptions that carry an exit status.
#pragma once

#include <stdexcept>
#include <string>

namespace onmt {

enum class ExitStatus {
  kFinished = 0,
  kFailed = 1,
  kBadInput = 2,
  kGpuUnusable = 3,
  kPaused = 75,
};

// Only `main` prints an error and exits; everything else throws one of these.
class Error : public std::runtime_error {
 public:
  Error(ExitStatus status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  ExitStatus status() const { return status_; }

 private:
  ExitStatus status_;
};

// Bad options or input. The message names the option, or the file and line, and what to do.
struct UserError : Error {
  explicit UserError(const std::string& message) : Error(ExitStatus::kBadInput, message) {}
};

// A requested GPU cannot be used. The message names the cause and the cure.
struct DeviceError : Error {
  explicit DeviceError(const std::string& message) : Error(ExitStatus::kGpuUnusable, message) {}
};

// A sound job failed while running: divergence, a dead rank, a full disk.
struct RunError : Error {
  explicit RunError(const std::string& message) : Error(ExitStatus::kFailed, message) {}
};

// A device, or the share of it that the user allowed, has no room for an allocation.
struct OutOfMemory : RunError {
  using RunError::RunError;
};

// A broken invariant: a bug in this program.
struct InternalError : Error {
  explicit InternalError(const std::string& message)
      : Error(ExitStatus::kFailed, "internal error: " + message) {}
};

inline void require(bool invariant, const char* message) {
  if (!invariant) throw InternalError(message);
}

}  // namespace onmt
