// The parsers that are fuzzed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onmt::testing {

// A parser of ours, and sound inputs from which to mutate.
struct FuzzTarget {
  std::string name;
  void (*parse)(std::string_view bytes);
  std::vector<std::string> (*seeds)();

  // Whether `bytes` were accepted. Any exception but a UserError escapes, as a finding.
  bool accepts(std::string_view bytes) const;
};

std::vector<FuzzTarget> fuzz_targets();
// Those of them that read pairs and documents.
std::vector<FuzzTarget> pair_targets();

}  // namespace onmt::testing
