// The operation that advances a beam search on the device.
#pragma once

#include <cstdint>

// The operation that carries a search from one decoding step to the next without the host.
namespace onmt {

inline constexpr int kMostDeviceBeams = 16;

// Sentence s has the `beams` rows from s * beams on. All arrays are in device memory.
//
// A row with keys offers its `choices` tokens. With one choice each, all offers are taken in the
// order of their rows. Otherwise the `beams` best by total log-probability are, best first, and
// among equals the earlier offer. Those that are not `end_id` fill the sentence's first rows.
// The other rows become padding: id and parent -1, and no keys.
struct AdvanceBeamsArgs {
  int rows = 0;
  int beams = 0;  // at most kMostDeviceBeams, as is `choices`
  int choices = 0;
  int slots_per_row = 0;
  std::int32_t end_id = 0;
  const std::int32_t* chosen_ids = nullptr;  // [rows, choices]; -1 where there is none
  const float* chosen_log_probs = nullptr;
  const float* totals = nullptr;
  const std::int32_t* key_counts = nullptr;
  const std::int32_t* key_slots = nullptr;    // [rows, slots_per_row]
  const std::int32_t* fresh_slots = nullptr;  // for each new row's key; -1 makes it padding

  std::int32_t* parents = nullptr;  // counted within the sentence
  std::int32_t* next_ids = nullptr;
  std::int32_t* next_positions = nullptr;
  std::int32_t* next_key_counts = nullptr;
  std::int32_t* next_key_slots = nullptr;  // zero beyond each row's count
  float* next_totals = nullptr;
};

// Implemented by the back ends for which asking the host at every step costs time.
class BeamOperations {
 public:
  virtual ~BeamOperations() = default;
  virtual void advance_beams(const AdvanceBeamsArgs& args) = 0;
};

}  // namespace onmt
