// The two ways to go on from a checkpoint.
#pragma once

#include "train/setup/presets.h"
#include "train/setup/train_setup.h"

// Each fills in the job's options, codec and starting
// point, and throws UserError where the options contradict the checkpoint.
namespace onmt {

// Continues the run at -save_model from its newest checkpoint.
void resume_run(TrainSetup& setup, Checkpoint newest);

// Notes the job's number of devices, with a warning if that changes the size of a resumed update.
void record_devices(TrainSetup& setup, int devices);

// Begins a new run from -train_from.
void start_from_model(TrainSetup& setup, const CorpusFacts& facts);

// Takes the model's shape from `saved`; with `may_override`, options that the user gave win.
// `advice` ends the message about one that differs.
void adopt_model(TrainSetup& setup, const Checkpoint& saved, bool may_override,
                 const std::string& advice);

// The checkpoint's optimiser options replace the user's, with a warning, as in OpenNMT-py.
void keep_optimizer_options(OptionTable& table, const Checkpoint& origin);

std::string spelled(const Words& words);

}  // namespace onmt
