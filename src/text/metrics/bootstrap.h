// Confidence intervals and paired tests by resampling sentences (Koehn 2004), as sacreBLEU's.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "onmt/text/metrics.h"

namespace onmt {

// The scores of `resamples` test sets, drawn with replacement from the sentences whose counts are
// given. Equal seeds draw the same sentences, which pairs systems, and the same as sacreBLEU does.
std::vector<double> resampled_scores(const Metric& metric,
                                     std::span<const Metric::Counts> sentences, int resamples,
                                     std::uint32_t seed);

double mean_of(std::span<const double> scores);
// Half the width of the middle 95% of the scores.
double half_interval(std::vector<double> scores);

// How often resampling moves the gap between two systems by more than their real `difference`.
double paired_p_value(std::span<const double> baseline, std::span<const double> system,
                      double difference);

}  // namespace onmt
