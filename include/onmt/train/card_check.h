// The self-check of `onmt devices -gpuid`.
#pragma once

#include <string>

#include "onmt/comm/devices.h"

namespace onmt {

// Holds a training step and some decoding steps of a small model on `card` to the CPU's, and
// returns one line that says how well they agree. Throws DeviceError if they do not.
std::string check_card(Backend& card, const DeviceOptions& options);

}  // namespace onmt
