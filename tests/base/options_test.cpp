#include "onmt/base/options.h"

#include <gmock/gmock.h>

#include "onmt/base/error.h"

namespace onmt {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

enum class Colour { kRed, kGreen };

struct OptionTableTest : ::testing::Test {
  OptionTableTest() {
    table.add("steps", &steps, "").range(1).alias("old_steps");
    table.add("rates", &rates, "").range(0, 1);
    table.add("verbose", &verbose, "");
    table.add_enum("colour", &colour, {"red", "green"}, "");
  }

  void expect_refusal(const std::string& name, const Words& words, const std::string& message) {
    EXPECT_THAT([&] { table.set(name, words); }, ThrowsMessage<UserError>(HasSubstr(message)));
  }

  int steps = 5;
  std::vector<double> rates = {0.3};
  bool verbose = false;
  Colour colour = Colour::kGreen;
  OptionTable table;
};

TEST_F(OptionTableTest, StoresTypedValues) {
  table.set("old_steps", {"100_000"});
  table.set("rates", {"0.1,2e-1", "1"});
  table.set("verbose", {"Yes"});
  table.set("colour", {"red"});
  EXPECT_EQ(steps, 100000);
  EXPECT_THAT(rates, ElementsAre(0.1, 0.2, 1.0));
  EXPECT_TRUE(verbose);
  EXPECT_EQ(colour, Colour::kRed);
  EXPECT_THAT(table.values().at("rates"), ElementsAre("0.1", "0.2", "1"));
  EXPECT_THAT(table.find("colour")->default_value(), ElementsAre("green"));
}

TEST_F(OptionTableTest, DefaultsNeverOverrideTheUser) {
  table.set("steps", {"7"});
  table.set_default("steps", {"9"});
  table.set_default("verbose", {"true"});
  EXPECT_EQ(steps, 7);
  EXPECT_TRUE(verbose);
  EXPECT_FALSE(table.given("verbose"));
}

TEST_F(OptionTableTest, RefusalsNameTheOptionAndKeepTheValue) {
  expect_refusal("steps", {"1e5"}, "-steps must be a whole number");
  expect_refusal("steps", {"99999999999"}, "-steps must be a whole number");
  expect_refusal("steps", {"0"}, "at least 1");
  expect_refusal("steps", {"1", "2"}, "takes one value");
  expect_refusal("rates", {"0.1,"}, "-rates must be a number");
  expect_refusal("rates", {"nan"}, "-rates must be a number");
  expect_refusal("colour", {"blue"}, "one of red, green");
  EXPECT_EQ(steps, 5);
  EXPECT_THAT(rates, ElementsAre(0.3));
}

TEST(Duration, ReadsUnitsAndRefusesTheRest) {
  EXPECT_EQ(parse_duration("t", "90"), 90);
  EXPECT_EQ(parse_duration("t", "1h30m"), 5400);
  EXPECT_EQ(parse_duration("t", "0.5d"), 43200);
  for (const char* text : {"", "h", "4x", "-1s", "1h30", "1:30"}) {
    EXPECT_THROW(parse_duration("t", text), UserError) << text;
  }
}

}  // namespace
}  // namespace onmt
