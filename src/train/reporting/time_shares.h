// Where a replica's time goes.
#pragma once

#include <array>
#include <numeric>

namespace onmt {

enum class Activity { kDataWait, kCompute, kExchange, kValidation, kSaving };

// As the metrics file spells them.
inline constexpr std::array kActivityNames = {"data_wait", "compute", "exchange", "validation",
                                              "saving"};

// Seconds of one replica's host thread, by Activity.
struct TimeShares {
  std::array<double, kActivityNames.size()> seconds{};

  double& operator[](Activity activity) { return seconds[static_cast<int>(activity)]; }
  double operator[](Activity activity) const { return seconds[static_cast<int>(activity)]; }
  double total() const { return std::accumulate(seconds.begin(), seconds.end(), 0.0); }
  double share(std::size_t activity) const { return total() > 0 ? seconds[activity] / total() : 0; }

  TimeShares since(const TimeShares& earlier) const {
    TimeShares difference = *this;
    for (std::size_t i = 0; i < seconds.size(); ++i) difference.seconds[i] -= earlier.seconds[i];
    return difference;
  }
};

}  // namespace onmt
