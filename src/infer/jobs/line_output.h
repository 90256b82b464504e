// Writes an inference job's results so that it can be continued.
#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "infer/jobs/stream.h"
#include "infer/translator/engine_pool.h"

namespace onmt {

// Throws UserError if -output is one of the input files.
void refuse_to_overwrite_input(const JobOptions& job);

// -output as text that grows by whole parts, so that a killed job can be continued.
class LineOutput {
 public:
  // With -resume auto it keeps the complete results that the file holds. Throws UserError.
  LineOutput(const JobOptions& job, int lines_per_input);

  StreamPlan plan(const EnginePool& pool) const;
  // Writes and flushes a part's results, except those of its first `already_written` lines.
  void write(std::string_view text, std::size_t already_written);

 private:
  // Sets `kept_`, and returns the bytes of those results.
  std::int64_t measure_complete_results();

  std::string name_;
  std::uint64_t lines_per_input_;
  std::uint64_t kept_ = 0;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace onmt
