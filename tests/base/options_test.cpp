// The option table: parsing, precedence, file roles and idle options.
#include "onmt/base/options.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstdlib>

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
  expect_refusal("steps", {"1.5"}, "-steps must be a whole number");
  expect_refusal("steps", {"1e10"}, "-steps must be a whole number");
  expect_refusal("steps", {"99999999999"}, "-steps must be a whole number");
  expect_refusal("steps", {"0"}, "at least 1");
  expect_refusal("steps", {"1", "2"}, "takes one value");
  expect_refusal("rates", {"0.1,"}, "-rates must be a number");
  expect_refusal("rates", {"nan"}, "-rates must be a number");
  expect_refusal("colour", {"blue"}, "one of red, green");
  EXPECT_EQ(steps, 5);
  EXPECT_THAT(rates, ElementsAre(0.3));
}

TEST_F(OptionTableTest, AWholeNumberMayHaveAnExponent) {
  table.set("steps", {"1.5e3"});
  EXPECT_EQ(steps, 1500);
}

TEST(Precedence, TheStrongestSourceWinsInEveryOrder) {
  for (int sources = 2; sources <= 6; ++sources) {
    std::array order = {1, 2, 3, 4, 5, 6};
    do {
      int value = 0;
      OptionTable table;
      table.add("value", &value, "");
      for (int i = 0; i < sources; ++i) {
        table.offer("value", {std::to_string(order[i])}, static_cast<OptionSource>(order[i]));
      }
      ASSERT_EQ(value, sources);
      ASSERT_EQ(table.source("value"), static_cast<OptionSource>(sources));
    } while (std::next_permutation(order.begin(), order.begin() + sources));
  }
}

TEST_F(OptionTableTest, AnOlderCheckpointImpliesAValue) {
  table.at("colour").if_absent({"red"});
  EXPECT_EQ(table.completed({}), (OptionValues{{"colour", {"red"}}}));
  EXPECT_THAT(table.completed({{"colour", {"green"}}}).at("colour"), ElementsAre("green"));
}

TEST_F(OptionTableTest, AnIdleOptionIsNamedOnceAndOnlyIfGiven) {
  table.at("steps").idle_if([&] { return !verbose; }, "without -verbose");
  const auto logged = [&] {
    ::testing::internal::CaptureStderr();
    table.warn_of_idle_options();
    return ::testing::internal::GetCapturedStderr();
  };
  table.offer("steps", {"6"}, OptionSource::kPreset);
  EXPECT_EQ(logged(), "");
  table.offer("steps", {"7"}, OptionSource::kConfig);
  EXPECT_THAT(logged(), HasSubstr("WARNING] -steps has no effect without -verbose"));
  EXPECT_EQ(logged(), "");
}

TEST(Paths, AConfigsVariablesAreExpanded) {
  setenv("HOME", "/home/me", 1);
  setenv("ONMT_TEST_DISK", "/disk", 1);
  const auto stored = [](const std::string& text, OptionSource source) {
    std::string path;
    OptionTable table;
    table.add("path", &path, "").writes(FileKind::kText);
    table.offer("path", {text}, source);
    return path;
  };
  using enum OptionSource;
  EXPECT_EQ(stored("~/a$ONMT_TEST_DISK/${ONMT_TEST_DISK}b", kConfig), "/home/me/a/disk//diskb");
  EXPECT_EQ(stored("a~/5$/$1/${x", kConfig), "a~/5$/$1/${x");
  EXPECT_EQ(stored("~/$ONMT_TEST_DISK", kCommandLine), "/home/me/$ONMT_TEST_DISK");
  EXPECT_EQ(stored("~/a", kCheckpoint), "~/a");
  EXPECT_THAT([&] { stored("$ONMT_TEST_UNSET/a", kConfig); },
              ThrowsMessage<UserError>(HasSubstr("ONMT_TEST_UNSET is not set")));
}

TEST(Duration, ReadsUnitsAndRefusesTheRest) {
  EXPECT_EQ(parse_duration("t", "90"), 90);
  EXPECT_EQ(parse_duration("t", "1h30m"), 5400);
  EXPECT_EQ(parse_duration("t", "0.5d"), 43200);
  EXPECT_EQ(parse_duration("t", "4:00:30"), 14430);
  EXPECT_EQ(parse_duration("t", "1-12"), 129600);
  EXPECT_EQ(parse_duration("t", "1-00:02:03"), 86523);
  for (const char* text : {"", "h", "4x", "-1s", "1h30", "1:30", "1:2:3:4", "1-", "1:2-3"}) {
    EXPECT_THROW(parse_duration("t", text), UserError) << text;
  }
}

}  // namespace
}  // namespace onmt
