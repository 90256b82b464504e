// Proves a card right before a run trusts it.
#pragma once

#include <string>
#include <vector>

#include "onmt/comm/devices.h"
#include "onmt/data/update.h"
#include "train/setup/train_setup.h"

namespace onmt {

// A collective call. Each process checks one of every kind of card that it has and that `checked`
// does not list, and logs one line for it. A kind is the card's model, the precision and the
// options that choose kernels. Returns `checked` with all ranks' kinds added. Throws DeviceError,
// naming the operation and what to try, if a card is wrong.
//
// It works on a back end of its own, so it changes no result and no count of the run. `weights` are
// the model's, and `limit` is its largest micro-batch.
std::vector<std::string> self_check(const TrainSetup& setup, const TensorMap& weights,
                                    const BatchSize& limit, const Devices& devices,
                                    Replica& replica, std::vector<std::string> checked);

}  // namespace onmt
