// An option that belongs to one optimiser or loss, and is declared in that one's file.
#pragma once

#include "onmt/train/options.h"

namespace onmt {

struct MethodOption {
  const char* name;
  double fallback;
  double low, high;
  const char* help;

  Option& declare(OptionTable& table, MethodValues& values) const {
    return table.add(name, &values.try_emplace(name, fallback).first->second, help)
        .range(low, high);
  }
  double value_in(const MethodValues& values) const {
    const auto found = values.find(name);
    return found == values.end() ? fallback : found->second;
  }
};

}  // namespace onmt
