#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/cases/bench.h"
#include "backend/cases/cases.h"

namespace onmt::cases {

// `run` is called once with the reference and once with the back end under test.
struct Case {
  std::string name;
  Size size;
  std::function<void(Bench&)> run;
};
using CaseList = std::vector<Case>;

// One case for each of `specs`, which have a name and a size.
template <typename Spec>
CaseList cases_of(void (*run)(Bench&, const Spec&), std::initializer_list<Spec> specs) {
  CaseList list;
  for (const Spec& spec : specs) {
    list.push_back({spec.name, spec.size, [run, spec](Bench& bench) { run(bench, spec); }});
  }
  return list;
}

CaseList memory_cases();
CaseList gemm_cases();
CaseList embed_cases();
CaseList add_norm_cases();
CaseList activation_cases();
CaseList rotary_cases();
CaseList pool_cases();
CaseList attention_cases();
CaseList cached_attention_cases();
CaseList output_loss_cases();
CaseList twin_loss_cases();
CaseList update_cases();
CaseList combine_cases();
CaseList adafactor_cases();
CaseList shortlist_logits_cases();
CaseList top_k_cases();
CaseList sample_cases();

}  // namespace onmt::cases
