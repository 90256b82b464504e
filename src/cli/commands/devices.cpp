// The command `onmt devices`.
#include <fmt/core.h>

#include "cli/command.h"
#include "onmt/comm/device_report.h"
#include "onmt/train/card_check.h"

namespace onmt {
namespace {

class DevicesCommand final : public Command {
 public:
  DevicesCommand() {
    summary = "List the GPUs that -gpuid accepts, or say why there are none";
    examples =
        "onmt devices\n"
        "onmt devices -gpuid 2,4    # test these cards, as a job script's first line";

    table.group("Output");
    table.add("json", &json_, "Print JSON instead of a table.");
    devices_.declare(table, DeviceUse::kTraining);
  }

  ExitStatus run() override {
    const DeviceReport report =
        examine_devices(devices_, devices_.self_check ? check_card : CardCheck());
    fmt::print("{}", json_ ? report.json() : report.text());
    return ExitStatus::kFinished;
  }

 private:
  DeviceOptions devices_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_devices_command() {
  return std::make_unique<DevicesCommand>();
}

}  // namespace onmt
