#include "backend/cases/cases.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <utility>

#include "backend/cases/case_list.h"
#include "support/reference/reference.h"

namespace onmt::cases {
namespace {

struct Family {
  const char* name;
  CaseList (*list)();
};

constexpr Family kFamilies[] = {
    {"Memory", memory_cases},
    {"Gemm", gemm_cases},
    {"Embed", embed_cases},
    {"AddNorm", add_norm_cases},
    {"Activation", activation_cases},
    {"Rotary", rotary_cases},
    {"Pool", pool_cases},
    {"Attention", attention_cases},
    {"CachedAttention", cached_attention_cases},
    {"OutputLoss", output_loss_cases},
    {"TwinLoss", twin_loss_cases},
    {"Update", update_cases},
    {"Combine", combine_cases},
    {"Adafactor", adafactor_cases},
    {"ShortlistLogits", shortlist_logits_cases},
    {"TopK", top_k_cases},
    {"Sample", sample_cases},
};

class FamilyTest : public testing::Test {
 public:
  FamilyTest(Subject subject, Family family) : subject_(std::move(subject)), family_(family) {}

  void TestBody() override {
    const std::unique_ptr<Backend> backend = subject_.make();
    if (!backend) GTEST_SKIP() << subject_.name << " is not available here";
    const std::unique_ptr<Backend> reference = make_reference_backend(backend->info().dtype);
    const char* wanted = std::getenv("ONMT_CASE");
    for (const Case& entry : family_.list()) {
      if (entry.size > subject_.largest) continue;
      if (wanted != nullptr && entry.name.find(wanted) == std::string::npos) continue;
      SCOPED_TRACE("case " + entry.name);
      Bench expected(*reference, entry.name);
      Bench actual(*backend, entry.name);
      entry.run(expected);
      entry.run(actual);
      for (const std::string& fault : actual.differences_from(expected)) ADD_FAILURE() << fault;
    }
  }

 private:
  Subject subject_;
  Family family_;
};

}  // namespace

bool register_backend(const Subject& subject) {
  for (const Family& family : kFamilies) {
    testing::RegisterTest(
        subject.name.c_str(), family.name, nullptr, nullptr, __FILE__, __LINE__,
        [subject, family]() -> testing::Test* { return new FamilyTest(subject, family); });
  }
  return true;
}

}  // namespace onmt::cases
