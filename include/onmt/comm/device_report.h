// What `onmt devices` finds.
#pragma once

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

  std::string text() const;
  std::string json() const;
};

// Lists the cards without opening any. If the options name cards, it then runs a GEMM on each and
// an all-reduce between them, and throws DeviceError if that cannot be done.
DeviceReport examine_devices(const DeviceOptions& options);

}  // namespace onmt
