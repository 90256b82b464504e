// Reads -gpuid and -gpu_memory, and finds the cards that they name.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "onmt/comm/devices.h"

namespace onmt {

// The cards that the options name, in whichever spelling.
struct CardChoice {
  std::string spelling;  // for messages: "-gpuid 2,4"
  bool all = false;
  Words cards;  // ids counted from 1, or UUIDs

  bool on_gpu() const { return all || !cards.empty(); }
};

// Throws UserError for a choice that is wrong on any machine.
CardChoice read_card_choice(const DeviceOptions& options);

// Throws DeviceError for a card that is absent.
std::vector<GpuCard> find_cards(const CardChoice& choice, const GpuInventory& inventory);

// How -gpuid counts, and the ids that it accepts here.
std::string explain_numbering(const GpuInventory& inventory);

// -gpu_memory. Both fields are 0 without a limit.
struct MemoryLimit {
  double share = 0;
  std::size_t bytes = 0;

  static MemoryLimit parse(const std::string& text);
  std::size_t on(const GpuCard& card) const;
};

}  // namespace onmt
