// What `onmt devices` finds.
#include "onmt/comm/device_report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "comm/devices/selection.h"
#include "onmt/base/error.h"
#include "onmt/comm/self_test.h"

namespace onmt {
namespace {

std::string library_problem(bool with_collectives) {
  try {
    check_gpu_libraries(with_collectives);
    return "";
  } catch (const DeviceError& error) {
    return error.what();
  }
}

Words tensor_core_types(const GpuCard& card) {
  if (card.has_bf16()) return {"fp16", "bf16"};
  return card.arch >= 70 ? Words{"fp16"} : Words{};
}

std::string card_table(const std::vector<GpuCard>& cards) {
  constexpr const char* kRow = "{:>6}  {:<26}  {:<6}  {:>15}  {:>4}  {:>9}  {:<12}  {}\n";
  std::string table = fmt::format(kRow, "-gpuid", "name", "arch", "used/total MiB", "load",
                                  "processes", "Tensor Cores", "UUID");
  for (const GpuCard& card : cards) {
    std::string types;
    for (const std::string& type : tensor_core_types(card)) types += type + " ";
    table += fmt::format(kRow, card.gpuid, card.name, fmt::format("sm_{}", card.arch),
                         fmt::format("{}/{}", card.used_bytes >> 20, card.total_bytes >> 20),
                         card.utilization < 0 ? "?" : fmt::format("{}%", card.utilization),
                         card.processes, types.empty() ? "none" : types, card.uuid);
  }
  return table;
}

nlohmann::json text_or_null(const std::string& text) {
  return text.empty() ? nlohmann::json() : nlohmann::json(text);
}

}  // namespace

std::string DeviceReport::text() const {
  std::string text;
  if (!inventory.cards.empty()) {
    text = fmt::format("Driver {}\n{}", inventory.driver, card_table(inventory.cards));
  }
  if (!inventory.problem.empty()) {
    return text + fmt::format("No GPU can be used: {}.\nThe CPU is -gpuid 0.\n", inventory.problem);
  }
  for (const GpuCard& card : inventory.cards) {
    if (card.problem.empty()) continue;
    text += fmt::format("GPU {} cannot be used: {}.\n", card.gpuid, card.problem);
  }
  if (!collectives_problem.empty()) {
    text += fmt::format("Only one card at a time can train: {}.\n", collectives_problem);
  }
  text += numbering + ".\n";
  for (const std::string& name : tested) text += fmt::format("Self-test passed: {}, GEMM\n", name);
  if (tested_ranks > 1) {
    text += fmt::format("Self-test passed: all-reduce between {} ranks\n", tested_ranks);
  }
  for (const std::string& finding : findings) text += finding + "\n";
  return text;
}

std::string DeviceReport::json() const {
  nlohmann::json cards = nlohmann::json::array();
  for (const GpuCard& card : inventory.cards) {
    cards.push_back({{"gpuid", card.gpuid},
                     {"name", card.name},
                     {"uuid", card.uuid},
                     {"arch", card.arch},
                     {"total_bytes", card.total_bytes},
                     {"used_bytes", card.used_bytes},
                     {"utilization", card.utilization},
                     {"processes", card.processes},
                     {"tensor_cores", tensor_core_types(card)},
                     {"problem", text_or_null(card.problem)}});
  }
  nlohmann::json report = {{"devices", cards},
                           {"driver", text_or_null(inventory.driver)},
                           {"problem", text_or_null(inventory.problem)},
                           {"collectives_problem", text_or_null(collectives_problem)}};
  if (!tested.empty()) report["self_test"] = {{"passed", tested}, {"ranks", tested_ranks}};
  if (!findings.empty()) report["self_test"]["findings"] = findings;
  return report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

DeviceReport examine_devices(const DeviceOptions& options) {
  return examine_devices(options, {});
}

DeviceReport examine_devices(const DeviceOptions& options, const CardCheck& check) {
  DeviceReport report{list_gpus()};
  GpuInventory& inventory = report.inventory;
  report.numbering = explain_numbering(inventory);
  if (inventory.problem.empty()) inventory.problem = library_problem(false);
  if (inventory.problem.empty() && inventory.cards.size() > 1) {
    report.collectives_problem = library_problem(true);
  }
  if (!describe_request(options).on_gpu) return report;

  Devices devices(options, Precision::kFp16);
  report.tested.resize(devices.local_count());
  if (check && devices.on_gpu()) report.findings.resize(devices.local_count());
  report.tested_ranks = devices.world_size();
  devices.run([&](Replica& replica) {  // which begins with the all-reduce
    test_gemm(replica.backend);
    report.tested[replica.local_index] = replica.backend.info().name;
    if (report.findings.empty()) return;
    replica.communicator.while_busy(
        [&] { report.findings[replica.local_index] = check(replica.backend, options); });
  });
  return report;
}

}  // namespace onmt
