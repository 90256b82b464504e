// Writes an inference job's results so that it can be continued.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "infer/jobs/resume_record.h"
#include "infer/jobs/stream.h"

namespace onmt {

// Throws UserError if -output is one of the input files.
void refuse_to_overwrite_input(const JobOptions& job);

// -output as text that grows by whole parts. The file stays as it was until the first results are
// ready, so a job that is refused before then loses nothing.
class LineOutput {
 public:
  // With -resume auto it keeps the complete results that the file holds. Throws UserError.
  LineOutput(const JobOptions& job, int lines_per_input, const JobIdentity& identity);
  ~LineOutput();
  LineOutput(const LineOutput&) = delete;
  LineOutput& operator=(const LineOutput&) = delete;

  // Runs the job: `work` is as for stream_parts, and writes through `write`.
  void fill(LineBlocks& blocks, const EnginePool& pool, const PartWork& work);
  // Writes and flushes the results of the part's first lines, except those that are kept.
  void write(const Part& part, std::string_view text);

 private:
  std::string_view kept_text() const { return earlier_->bytes().substr(0, kept_bytes_); }
  void measure_complete_results();
  void compare_with_kept(std::string_view repeated) const;
  void begin();

  std::string name_;
  std::uint64_t lines_per_input_;
  bool repeatable_;
  bool replaces_file_ = false;  // a regular one, which `begin` has yet to cut
  bool created_file_ = false;
  std::optional<MappedFile> earlier_;
  std::uint64_t kept_ = 0;  // input lines
  std::size_t kept_bytes_ = 0;
  std::optional<ResumeRecord> record_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace onmt
