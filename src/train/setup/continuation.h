// The two ways to go on from a checkpoint.
#pragma once

#include "train/setup/presets.h"
#include "train/setup/train_setup.h"

// Each fills in the setup's options, codec and starting point, and throws UserError where the
// options contradict the checkpoint.
namespace onmt {

// A TrainSetup in the making: the same options and table, but writable.
struct SetupDraft : TrainSetup {
  SetupDraft(TrainOptions& open_options, OptionTable& open_table)
      : TrainSetup{open_options, open_table}, options(open_options), table(open_table) {}

  TrainOptions& options;
  OptionTable& table;
  StartingPoint start;
};

// Continues the run at -save_model from its newest checkpoint.
void resume_run(SetupDraft& setup, Checkpoint newest);

// Notes the job's number of devices, with a warning if that changes the size of a resumed update.
void record_devices(SetupDraft& setup, int devices);

// Begins a new run from -train_from.
void start_from_model(SetupDraft& setup, const CorpusFacts& facts);

// Takes the model's shape from `saved`; with `may_override`, options that the user gave win.
// `advice` ends the message about one that differs.
void adopt_model(SetupDraft& setup, const Checkpoint& saved, bool may_override,
                 const std::string& advice);

// The checkpoint's optimiser options replace the user's, with a warning, as in OpenNMT-py.
void keep_optimizer_options(OptionTable& table, const Checkpoint& origin);

std::string spelled(const Words& words);

}  // namespace onmt
