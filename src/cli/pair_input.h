// Lets a command that reads -src and -tgt take a memory, a catalogue or a table instead.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

#include "onmt/documents/pair_file.h"

namespace onmt {

class PairInput {
 public:
  void declare(OptionTable& table);
  // Empty if -pair_file is not given.
  const std::string& path() const { return path_; }

  // With -pair_file, copies its two sides to nameless files that last as long as this, and puts
  // their paths in `src` and `tgt`. Throws UserError.
  void open(const OptionTable& table, const Sided<std::string>& languages, std::string& src,
            std::string& tgt);

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string path_;
  PairChoice choice_;
  Sided<std::unique_ptr<std::FILE, Closer>> copies_;
};

}  // namespace onmt
