#include <gtest/gtest.h>

#include <algorithm>

#include "onmt/backend/arena.h"
#include "onmt/backend/cpu.h"
#include "onmt/base/error.h"
#include "onmt/base/random.h"
#include "onmt/nn/tape.h"
#include "onmt/nn/weights.h"

namespace onmt {
namespace {

// Allocates and frees at random, checking that live tensors keep their contents.
std::vector<void*> churn(Arena& arena, std::uint64_t seed) {
  Random random(seed, "churn");
  std::vector<std::pair<Tensor, float>> live;
  std::vector<void*> addresses;
  for (int turn = 0; turn < 300; ++turn) {
    if (live.empty() || random.uniform() < 0.55) {
      const int rows = 8 * static_cast<int>(1 + random.below(100));
      const auto& [tensor, mark] = live.emplace_back(arena.tensor(rows, 128, DType::kF32), turn);
      std::fill_n(tensor.matrix.row<float>(0), tensor.matrix.elements(), mark);
      addresses.push_back(tensor.matrix.data);
      continue;
    }
    const auto victim = live.begin() + static_cast<int>(random.below(live.size()));
    const Matrix& matrix = victim->first.matrix;
    EXPECT_EQ(matrix.row<float>(0)[0], victim->second);
    EXPECT_EQ(matrix.row<float>(0)[matrix.elements() - 1], victim->second);
    live.erase(victim);
  }
  return addresses;
}

TEST(Arena, NeverOverlapsAndRepeatsItsAddresses) {
  const auto backend = make_cpu_backend(1);
  Arena arena(*backend);
  const std::vector<void*> first = churn(arena, 1);
  EXPECT_TRUE(arena.empty());
  churn(arena, 2);
  EXPECT_EQ(churn(arena, 1), first);
}

TEST(Arena, JoinsFreedNeighbours) {
  const auto backend = make_cpu_backend(1);
  Arena arena(*backend);
  arena.reserve(std::size_t{64} << 20);
  churn(arena, 3);
  const std::size_t allocated = backend->memory_use().allocated;
  arena.tensor(16 << 10, 1 << 10, DType::kF32);
  EXPECT_EQ(backend->memory_use().allocated, allocated);
}

struct PaddedStore : ::testing::Test {
  PaddedStore() {
    frozen = store.declare({{"frozen", ParamRole::kBias, {}, Axis::of(3)}}, false);
    first = store.declare({{"heads", ParamRole::kMatrix, Axis::of(1, 2), Axis::of(2, 2)}}, true);
    second = store.declare({{"gain", ParamRole::kGain, {}, Axis::of(1)}}, true);
    store.finish();
  }

  ParamStore store;
  Param frozen, first, second;
  TensorMap tensors = {{"frozen", HostTensor::from_floats({3}, {9, 9, 9})},
                       {"heads", HostTensor::from_floats({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8})},
                       {"gain", HostTensor::from_floats({1}, {10})}};
};

TEST_F(PaddedStore, PadsInsideEachHead) {
  std::vector<float> flat = pack_tensors(store, tensors, store.size());
  const Matrix heads = ParamViews(store, {flat.data(), DType::kF32, flat.size()})[first];
  EXPECT_EQ(heads.rows, 16);
  EXPECT_EQ(heads.row<float>(0)[8], 3);
  EXPECT_EQ(heads.row<float>(8)[1], 6);
  EXPECT_EQ(std::ranges::count(flat, 0.0F), flat.size() - 12);
  for (const auto& [name, tensor] : unpack_tensors(store, flat)) {
    EXPECT_EQ(tensor.floats(), tensors.at(name).floats());
  }
}

TEST_F(PaddedStore, RefusesTensorsOfAnotherShape) {
  tensors["gain"] = tensors["frozen"];
  EXPECT_THROW(check_tensors(store, tensors), UserError);
}

TEST_F(PaddedStore, TapeReportsAGradientOnlyAfterItsLastWriter) {
  std::vector<float> flat(store.trainable_size());
  const ParamViews gradients(store, {flat.data(), DType::kF32, flat.size()});
  Tape tape(store, gradients);
  EXPECT_FALSE(tape.gradient_of(frozen));
  for (const Param param : {first, second, first}) {
    EXPECT_TRUE(tape.gradient_of(param));
    tape.record([] {});
  }
  std::vector<std::size_t> complete_from;
  tape.backward([&](std::size_t offset) { complete_from.push_back(offset); });
  EXPECT_EQ(complete_from, (std::vector<std::size_t>{256 + 8, 256, 0}));
}

}  // namespace
}  // namespace onmt
