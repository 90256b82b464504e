// Runs many small operations of one kind in one launch.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/threads.cuh"

namespace onmt::kernels {

// Block y of the kernel takes `of[y]`. A kernel's arguments may fill 4 KiB.
template <typename Args>
struct Several {
  static constexpr int kMost = std::min<int>(4096 / sizeof(Args), 64);
  Args of[kMost];
};

// An operation on more elements fills the card, and gains nothing from company.
inline constexpr std::size_t kMostElementsInCompany = std::size_t{1} << 18;

// Calls alone(args) for each large operation, and together(several, count, the largest size) for
// as many of the others as one launch holds.
template <typename Args, typename Size, typename Alone, typename Together>
void in_few_launches(std::span<const Args> all, Size size, Alone alone, Together together) {
  Several<Args> several = {};
  int count = 0;
  std::size_t largest = 0;
  for (const Args& args : all) {
    if (size(args) > kMostElementsInCompany) {
      alone(args);
    } else {
      several.of[count++] = args;
      largest = std::max(largest, size(args));
    }
    if (count == 0 || (count < several.kMost && &args != &all.back())) continue;
    together(several, count, largest);
    several = {};
    count = 0;
    largest = 0;
  }
}

}  // namespace onmt::kernels
