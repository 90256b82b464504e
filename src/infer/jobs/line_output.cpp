// Writes an inference job's results so that it can be continued.
#include "infer/jobs/line_output.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "onmt/base/error.h"
#include "onmt/base/file_lock.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

bool is_regular(std::FILE* file) {
  struct stat status {};
  return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
}

bool is_same_regular_file(const std::string& first, const std::string& second) {
  struct stat a {};
  struct stat b {};
  return (first == "-" ? fstat(STDIN_FILENO, &a) : stat(first.c_str(), &a)) == 0 &&
         stat(second.c_str(), &b) == 0 && S_ISREG(a.st_mode) && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

}  // namespace

void refuse_to_overwrite_input(const JobOptions& job) {
  if (is_same_regular_file(job.src, job.output) || is_same_regular_file(job.tgt, job.output)) {
    throw UserError(fmt::format("-output {} is also an input; name another file", job.output));
  }
}

LineOutput::LineOutput(const JobOptions& job, int lines_per_input)
    : name_(job.output), lines_per_input_(lines_per_input), file_(stdout, std::fflush) {
  const bool resume = job.resume == ResumeOutput::kAuto;
  if (name_ == "-") {
    name_ = "stdout";
    if (resume) throw UserError("-resume auto needs a file to continue; name it with -output");
    return;
  }
  refuse_to_overwrite_input(job);
  file_ = {std::fopen(name_.c_str(), resume ? "a+e" : "ae"), std::fclose};
  if (!file_) {
    throw UserError(fmt::format("cannot write -output {}: {}", name_, std::strerror(errno)));
  }
  if (!is_regular(file_.get())) {
    if (resume) throw UserError(fmt::format("-resume auto: -output {} is not a file", name_));
    return;
  }
  if (lock_file(fileno(file_.get())) == LockResult::kHeldByAnother) {
    throw UserError(fmt::format("another job is writing -output {}", name_));
  }
  const off_t size = resume ? measure_complete_results() : 0;
  if (ftruncate(fileno(file_.get()), size) != 0 || std::fseek(file_.get(), 0, SEEK_END) != 0) {
    throw UserError(fmt::format("cannot write -output {}: {}", name_, std::strerror(errno)));
  }
  if (kept_ > 0)
    log::info(fmt::format("Continuing {} after the results of {} lines", name_, kept_));
}

std::int64_t LineOutput::measure_complete_results() {
  std::uint64_t lines = 0;
  std::int64_t bytes = 0;
  std::int64_t complete_bytes = 0;
  for (int byte = 0; (byte = getc_unlocked(file_.get())) != EOF;) {
    ++bytes;
    if (byte == '\n' && ++lines % lines_per_input_ == 0) complete_bytes = bytes;
  }
  if (std::ferror(file_.get()) != 0) {
    throw UserError(fmt::format("cannot read -output {}: {}", name_, std::strerror(errno)));
  }
  kept_ = lines / lines_per_input_;
  return complete_bytes;
}

StreamPlan LineOutput::plan(const EnginePool& pool) const {
  return {pool.block_shape(), pool.workers(), kept_, !is_regular(file_.get())};
}

void LineOutput::write(std::string_view text, std::size_t already_written) {
  for (std::uint64_t line = 0; line < already_written * lines_per_input_; ++line) {
    text.remove_prefix(text.find('\n') + 1);
  }
  if (std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size() ||
      std::fflush(file_.get()) != 0) {
    throw RunError(fmt::format("cannot write {}: {}", name_, std::strerror(errno)));
  }
}

}  // namespace onmt
