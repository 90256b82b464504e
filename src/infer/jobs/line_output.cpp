// Writes an inference job's results so that it can be continued.
#include "infer/jobs/line_output.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "onmt/base/error.h"
#include "onmt/base/file_lock.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"

namespace onmt {
namespace {

bool is_regular(std::FILE* file) {
  struct stat status {};
  return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

void refuse_to_overwrite_input(const JobOptions& job) {
  for (const std::string& input : {job.src, job.tgt}) {
    if (!is_file(job.output) || !is_same_file(input == "-" ? "/dev/stdin" : input, job.output))
      continue;
    throw UserError(fmt::format("-output {} is also an input; name another file", job.output));
  }
}

LineOutput::LineOutput(const JobOptions& job, int lines_per_input, const JobIdentity& identity)
    : name_(job.output),
      lines_per_input_(lines_per_input),
      repeatable_(identity.repeatable),
      file_(stdout, std::fflush) {
  const bool resume = job.resume == ResumeOutput::kAuto;
  if (name_ == "-") {
    name_ = "stdout";
    if (resume) throw UserError("-resume auto needs a file to continue; name it with -output");
    return;
  }
  refuse_to_overwrite_input(job);
  struct stat status {};
  const bool existed = lstat(name_.c_str(), &status) == 0;
  file_ = {std::fopen(name_.c_str(), "ae"), std::fclose};
  if (!file_) {
    throw UserError(fmt::format("cannot write -output {}: {}", name_, system_reason()));
  }
  if (!is_regular(file_.get())) {
    if (resume) throw UserError(fmt::format("-resume auto: -output {} is not a file", name_));
    return;
  }
  if (lock_file(fileno(file_.get())) == LockResult::kHeldByAnother ||
      !has_name(fileno(file_.get()), name_)) {
    throw UserError(fmt::format("another job is writing -output {}", name_));
  }
  replaces_file_ = true;
  created_file_ = !existed;
  if (!resume) return;
  measure_complete_results();
  record_.emplace(name_, identity, kept_);
}

LineOutput::~LineOutput() {
  if (replaces_file_ && created_file_) unlink(name_.c_str());
}

void LineOutput::measure_complete_results() {
  const std::string_view text = earlier_.emplace(name_).bytes();
  std::uint64_t lines = 0;
  for (std::size_t end = text.find('\n'); end != std::string_view::npos;
       end = text.find('\n', end + 1)) {
    if (++lines % lines_per_input_ == 0) kept_bytes_ = end + 1;
  }
  kept_ = lines / lines_per_input_;
}

void LineOutput::fill(LineBlocks& blocks, const EnginePool& pool, const PartWork& work) {
  StreamPlan plan = plan_stream(pool);
  plan.results_on_terminal = !is_regular(file_.get());
  if (kept_ > 0) {
    plan.already_written = kept_;
    plan.check_written = [&](const Part& part) { record_->check(part, blocks); };
    plan.repeats_last_written = !record_->is_complete() && repeatable_;
  }
  stream_parts(blocks, plan, work);
  if (replaces_file_) begin();
}

// Without a record, the last kept results are the only evidence. Another device may round a few of
// them differently.
void LineOutput::compare_with_kept(std::string_view repeated) const {
  const auto pop_last_line = [](std::string_view& text) {
    text.remove_suffix(1);
    const std::string_view line = text.substr(text.rfind('\n') + 1);
    text.remove_suffix(line.size());
    return line;
  };
  std::uint64_t same = 0;
  std::uint64_t different = 0;
  for (std::string_view kept = kept_text(); !repeated.empty();) {
    const std::string_view line = pop_last_line(repeated);
    const bool is_same = line == pop_last_line(kept);
    if (!line.empty() || !is_same) ++(is_same ? same : different);
  }
  if (10 * different <= same) return;
  throw UserError(fmt::format(
      "-resume auto: -output {} comes from another job: {} of its last {} lines are not what this "
      "one gives. Name another -output, or start again with -resume never",
      name_, different, same + different));
}

void LineOutput::begin() {
  earlier_.reset();
  if (ftruncate(fileno(file_.get()), static_cast<off_t>(kept_bytes_)) != 0) {
    throw UserError(fmt::format("cannot write -output {}: {}", name_, system_reason()));
  }
  replaces_file_ = false;
  if (!record_) return ResumeRecord::discard(name_);
  if (kept_ > 0) {
    log::info(fmt::format("Continuing {} after the results of {} lines", name_, kept_));
  }
  if (!record_->is_complete()) {
    log::warning(fmt::format(
        "{} has no record of the job that began it, so {}. Give -resume auto from the start", name_,
        repeatable_ ? "only its last results were checked" : "its results could not be checked"));
  }
  record_->begin();
}

void LineOutput::write(const Part& part, std::string_view text) {
  std::size_t repeated = 0;
  for (std::uint64_t line = 0; line < part.already_written * lines_per_input_; ++line) {
    if (repeated == text.size()) return;  // a line failed that once did not
    repeated = text.find('\n', repeated) + 1;
  }
  if (text.empty()) return;
  if (replaces_file_) {
    if (record_ && !record_->is_complete() && repeatable_) {
      compare_with_kept(text.substr(0, repeated));
    }
    begin();
  }
  if (record_) record_->add(part);
  text.remove_prefix(repeated);
  if (std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size() ||
      std::fflush(file_.get()) != 0) {
    throw RunError(fmt::format("cannot write {}: {}", name_, system_reason()));
  }
}

}  // namespace onmt
