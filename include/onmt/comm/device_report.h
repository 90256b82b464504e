// What `onmt devices` finds.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "onmt/comm/devices.h"

namespace onmt {

struct DeviceReport {
  GpuInventory inventory;
  std::string numbering;            // how -gpuid counts here
  std::string collectives_problem;  // why several cards cannot train together, if they cannot
  std::vector<std::string> tested;  // the devices that passed the self-test
  int tested_ranks = 0;
  std::vector<std::string> findings;  // of the further check, one line for each tested device

  std::string text() const;
  std::string json() const;
};

// Lists the cards without opening any. If the options name cards, it then runs a GEMM on each and
// an all-reduce between them, and throws DeviceError if that cannot be done.
DeviceReport examine_devices(const DeviceOptions& options);
// The same, and then `check` runs on each card.
using CardCheck = std::function<std::string(Backend&, const DeviceOptions&)>;
DeviceReport examine_devices(const DeviceOptions& options, const CardCheck& check);

}  // namespace onmt
