// The table of OpenNMT's options that no command declares.
#pragma once

#include <span>
#include <string_view>

namespace onmt {

// Options of OpenNMT-py (0.x to 3.5), Eole and Lua OpenNMT that no command here declares.
struct ForeignOption {
  enum class Treatment {
    kNoEffect,  // accepted with a note
    kRefused,   // an error, unless it has the value that leaves the feature off
    kAlias,     // stands for other options
  };
  // The upstream programs that have it. Ours that take their options inherit it.
  enum Scope { kTrain = 1, kTranslate = 2, kBuildVocab = 4 };

  Treatment treatment;
  int scope;
  // Separated by spaces. A refused name is `name=VALUE|VALUE...` if some values are harmless. A
  // final `*` matches any ending.
  std::string_view names;
  // The reason; for kAlias, the options meant, with VALUE for the user's, if it is not a flag.
  std::string_view text;
};

std::span<const ForeignOption> foreign_options();

}  // namespace onmt
