// Moves beams one token on. One block takes a sentence, and one thread each offer of its rows.
#include "kernels/launchers.h"
#include "kernels/threads.cuh"

namespace onmt::kernels {
namespace {

constexpr int kMostOffers = kMostDeviceBeams * kMostDeviceBeams;

struct Offers {
  float totals[kMostOffers];
  int ids[kMostOffers];         // -1 where there is no offer
  int taken[kMostDeviceBeams];  // the offer of each rank, or -1
};

ONMT_DEVICE int rank_of(int offer, int count, const Offers& offers) {
  int rank = 0;
#pragma unroll 1
  for (int other = 0; other < count; ++other) {
    const float lead = offers.totals[other] - offers.totals[offer];
    if (offers.ids[other] >= 0 && (lead > 0 || (lead == 0 && other < offer))) ++rank;
  }
  return rank;
}

// The whole block writes `row` as the continuation by `offer`, or as padding if that is -1.
ONMT_DEVICE void write_row(const AdvanceBeamsArgs& args, int row, int offer, const Offers& offers) {
  const bool live = offer >= 0 && args.fresh_slots[row] >= 0;
  const int parent = live ? offer / args.choices : 0;
  const std::ptrdiff_t parent_row = block_x() * args.beams + parent;
  const int position = live ? args.key_counts[parent_row] : 0;
  const std::int32_t* from = args.key_slots + parent_row * args.slots_per_row;
  std::int32_t* to = args.next_key_slots + static_cast<std::ptrdiff_t>(row) * args.slots_per_row;
#pragma unroll 1
  for (int key = thread_index(); key < args.slots_per_row; key += block_threads()) {
    const int added = live && key == position ? args.fresh_slots[row] : 0;
    to[key] = key < position ? from[key] : added;
  }
  if (thread_index() != 0) return;
  args.parents[row] = live ? parent : -1;
  args.next_ids[row] = live ? offers.ids[offer] : -1;
  args.next_positions[row] = position;
  args.next_key_counts[row] = live ? position + 1 : 0;
  args.next_totals[row] = live ? offers.totals[offer] : 0;
}

ONMT_KERNEL(kMostOffers, 2) advance_beams_kernel(AdvanceBeamsArgs args) {
  auto& offers = shared_memory<Offers>();
  const int first_row = block_x() * args.beams;
  const int rows = min(args.beams, args.rows - first_row);
  const int count = rows * args.choices;
  const int own = thread_index();
  if (own < count) {
    const int row = first_row + own / args.choices;
    const int at = first_row * args.choices + own;
    offers.ids[own] = args.key_counts[row] > 0 ? args.chosen_ids[at] : -1;
    offers.totals[own] = args.totals[row] + args.chosen_log_probs[at];
  }
  if (own < rows) offers.taken[own] = -1;
  sync_block();
  if (own < count && offers.ids[own] >= 0) {
    const int rank = args.choices == 1 ? own : rank_of(own, count, offers);
    if (rank < rows) offers.taken[rank] = own;
  }
  sync_block();
#pragma unroll 1
  for (int rank = 0, row = 0; row < rows; ++rank) {
    const int offer = rank < rows ? offers.taken[rank] : -1;
    if (rank < rows && (offer < 0 || offers.ids[offer] == args.end_id)) continue;
    write_row(args, first_row + row++, offer, offers);
  }
}

}  // namespace

void advance_beams(const AdvanceBeamsArgs& args, cudaStream_t stream) {
  const Geometry geometry{dim3(ceil_div(args.rows, args.beams)),
                          round_up(args.beams * args.choices, kWarpSize), sizeof(Offers)};
  launch("advance_beams", advance_beams_kernel, geometry, stream, args);
}

}  // namespace onmt::kernels
