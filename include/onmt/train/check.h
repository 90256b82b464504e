// The work of `onmt check`: finds what would stop a run, without a GPU.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onmt/data/survey.h"
#include "onmt/train/options.h"

namespace onmt {

// What `train` would meet with these options, as far as can be told without its devices.
struct CheckReport {
  std::vector<std::string> errors;  // each would stop the run
  // The rest is empty or zero if an error came first.
  Survey survey;
  std::vector<std::string> description;  // the lines with which the run's log would open
  std::int64_t resumes_after_step = -1;
  std::int64_t parameters = 0;
  std::int64_t device_bytes = 0;  // per device, without a GPU's context
  std::int64_t host_bytes = 0;
  std::int64_t checkpoint_bytes = 0;
  std::int64_t disk_bytes = 0;  // the checkpoints that are kept, and the corpus cache
  std::int64_t free_disk_bytes = 0;

  std::string text() const;
  std::string json() const;
};

// Changes no file of the run, and touches no GPU.
CheckReport check_training(TrainOptions& options, OptionTable& table);

}  // namespace onmt
