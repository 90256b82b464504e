#include <gtest/gtest.h>

#include "fuzz/targets.h"
#include "onmt/base/files.h"
#include "onmt/base/log.h"
#include "onmt/base/paths.h"
#include "onmt/base/random.h"

namespace onmt::testing {
namespace {

TEST(Fuzz, SeedsAreAcceptedAndMutationsNeverCrash) {
  log::set_level(log::Level::kNone);
  for (const FuzzTarget& target : fuzz_targets()) {
    Random random(1, target.name);
    for (const std::string& seed : target.seeds()) {
      EXPECT_NO_THROW(target.parse(seed)) << target.name;
      for (int trial = 0; trial < 100; ++trial) {
        std::string bytes = seed;
        bytes[random.below(bytes.size())] = static_cast<char>(random.bits());
        if (trial % 4 == 0) bytes.erase(random.below(bytes.size()), random.below(20));
        EXPECT_NO_THROW(target.accepts(bytes)) << target.name << " " << trial;
      }
    }
  }
}

// tools/fuzz writes each input that it finds here, as TARGET-*.
TEST(Fuzz, FindingsStayFixed) {
  const std::string folder = "tests/fuzz/findings/";
  for (const FuzzTarget& target : fuzz_targets()) {
    for (const std::string& name : list_folder(folder)) {
      if (!name.starts_with(target.name + "-")) continue;
      EXPECT_NO_THROW(target.accepts(read_file(folder + name))) << name;
    }
  }
}

}  // namespace
}  // namespace onmt::testing
