// Judges single pairs: copies, lengths, scripts, placeholders and numbers.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "data/loader/corpus_encoder.h"

namespace onmt {

struct NamedFilter {
  std::string_view name;  // in -filters
  DropReason reason;
};

inline constexpr std::array<NamedFilter, 7> kFilters = {
    {{"overlap", DropReason::kHeldOut},
     {"copies", DropReason::kCopy},
     {"script", DropReason::kScript},
     {"length", DropReason::kLengthRatio},
     {"placeholders", DropReason::kPlaceholders},
     {"numbers", DropReason::kNumbers},
     {"duplicates", DropReason::kDuplicate}}};

// What -filters takes.
Words filter_choices();

class FilterSet {
 public:
  // From the words of -filters. Throws UserError if "none" stands beside another.
  explicit FilterSet(const Words& names);

  bool empty() const { return reasons_.empty(); }
  bool has(DropReason reason) const { return std::ranges::count(reasons_, reason) > 0; }

 private:
  std::vector<DropReason> reasons_;
};

// Learns from a sample of the corpus what its scripts and lengths usually are. Thread-safe.
class PairFilter {
 public:
  // `length_ratio` is that option's value.
  PairFilter(const Corpus& corpus, FilterSet filters, double length_ratio);

  // Neither side is blank. It knows nothing of duplicates and validation sets.
  DropReason judge(const RawPair& pair) const;
  // "Latin to Cherokee script; targets of 0.31 to 1.20 times the source's length", or nothing.
  std::string expectations() const;

 private:
  // The logarithm of how much longer the target is than expected.
  double excess(Sided<double> lengths) const;

  FilterSet filters_;
  Sided<int> scripts_;
  double scale_ = 1;  // the square root of the usual ratio of target to source
  double largest_excess_ = 0;
};

}  // namespace onmt
