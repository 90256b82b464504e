// Parses a config's `data:` section.
#pragma once

#include <string>
#include <vector>

#include "onmt/data/corpora.h"

namespace onmt {

// The corpora of a config's `data:` section. `tsv_columns` serves those that give none.
std::vector<CorpusSpec> parse_data_section(const std::string& yaml,
                                           const std::vector<int>& tsv_columns);

// Pairs up aligned files and appends TSV files. `names` are the three options, for messages.
struct FileLists {
  Sided<Words> aligned;
  Words tsv;
  std::vector<int> tsv_columns;

  std::vector<CorpusFiles> pair_up(const Sided<std::string>& names) const;
};

// The files that the section names, for the guard of outputs.
NamedFiles files_of_data_section(const std::string& yaml);

}  // namespace onmt
