// Parses a config's `data:` section.
#pragma once

#include <string>
#include <vector>

#include "onmt/data/corpora.h"

namespace onmt {

// The corpora of a config's `data:` section.
std::vector<CorpusSpec> parse_data_section(const CorpusOptions& options);

// Pairs up aligned files and appends those that hold both sides. `names` are the first two options,
// for messages.
struct FileLists {
  Sided<Words> aligned;
  Words tsv;
  std::vector<int> tsv_columns;
  Words by_format;
  PairFormat format = PairFormat::kAuto;

  std::vector<CorpusFiles> pair_up(const Sided<std::string>& names) const;
};

// The files that the section names, for the guard of outputs.
NamedFiles files_of_data_section(const std::string& yaml);

}  // namespace onmt
