// Suggestions for mistyped names.
#include "onmt/base/suggest.h"

#include <gtest/gtest.h>

namespace onmt {
namespace {

TEST(Suggest, CountsEachKindOfSlipOnce) {
  EXPECT_EQ(edit_distance("kitten", "sitting"), 3);
  EXPECT_EQ(edit_distance("", "abc"), 3);
  EXPECT_EQ(edit_distance("abc", ""), 3);
  EXPECT_EQ(edit_distance("heads", "haeds"), 1);
  EXPECT_EQ(edit_distance("same", "same"), 0);
}

TEST(Suggest, FindsSlipsAndAbbreviationsButNothingFarFetched) {
  const std::vector<std::string> names = {"seed", "heads", "learning_rate", "learning_rate_decay"};
  EXPECT_EQ(nearest_name("haeds", names), "heads");
  EXPECT_EQ(nearest_name("Learning-Rate", names), "learning_rate");
  EXPECT_EQ(nearest_name("learn", names), "learning_rate");
  EXPECT_EQ(nearest_name("decay", names), "learning_rate_decay");
  EXPECT_EQ(nearest_name("port", {"report_align"}), std::nullopt);
  EXPECT_EQ(nearest_name("training", {"train_tgt"}), std::nullopt);
  EXPECT_EQ(nearest_name("banana", names), std::nullopt);
  EXPECT_EQ(did_you_mean("sed", names, "-"), "; did you mean -seed?");
  EXPECT_EQ(did_you_mean(std::string(100000, 'x'), names), "");
}

}  // namespace
}  // namespace onmt
