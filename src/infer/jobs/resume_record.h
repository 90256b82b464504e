// The hidden file beside -output that says which job wrote it, and from which lines.
#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>

#include "infer/jobs/line_blocks.h"
#include "onmt/base/files.h"

namespace onmt {

// What decides a job's results, apart from its input, rounding and the devices.
struct JobIdentity {
  OptionValues values;     // by the name of their option; empty unless -resume is auto
  bool repeatable = true;  // the same job gives the same results
};

// `options` are the command's own. Call it while `model` still has its tensors.
JobIdentity identify_job(const std::string& command, const InferenceModel& model,
                         const JobOptions& job, OptionValues options);

// `.NAME.resume` holds a title line, a line for each value of the identity, a blank line, and then
// four bytes of hash for each input line. Hashes are written before their results.
class ResumeRecord {
 public:
  // Changes nothing yet. Throws UserError if `kept_lines` results come from another job.
  ResumeRecord(const std::string& output, const JobIdentity& identity, std::uint64_t kept_lines);

  // Whether it knows the input of every kept result.
  bool is_complete() const { return known_lines_ == kept_lines_; }
  // Takes, in order, the parts that have kept results. Throws UserError if a line has changed.
  void check(const Part& part, const LineBlocks& blocks);

  // From here on the file describes this job. One that cannot be written is left out.
  void begin();
  void add(const Part& part);

  // For a job that keeps no record, and replaces the output of one that did.
  static void discard(const std::string& output);

 private:
  void check_identity(std::string_view lines, const JobIdentity& identity) const;
  [[noreturn]] void refuse(const std::string& reason) const;
  void append(const std::string& bytes);

  std::string output_;
  std::string path_;
  std::uint64_t kept_lines_;
  std::uint64_t known_lines_ = 0;
  std::uint64_t checked_lines_ = 0;
  std::optional<MappedFile> earlier_;
  std::size_t header_bytes_ = 0;  // of the earlier file; 0 if it is not continued
  std::string unwritten_;         // the header, or hashes of kept results that were not known
  std::ofstream file_;
};

}  // namespace onmt
