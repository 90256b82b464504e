// Reading a job's shape from launchers' variables and from options. Nothing here opens a socket.
#include "comm/ranks/placement.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>

#include "comm/devices/selection.h"
#include "comm/ranks/message.h"
#include "comm/ranks/rendezvous.h"
#include "onmt/base/error.h"
#include "onmt/base/random.h"

namespace onmt {
namespace {

using Variables = std::map<std::string, std::string>;

Placement placement_under(const Variables& variables, const DeviceOptions& options = {}) {
  struct Environment {
    const Variables& variables;
    ~Environment() {
      for (const auto& [name, value] : variables) unsetenv(name.c_str());
    }
  } const environment{variables};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  return find_placement(options);
}

Variables srun_step(const std::string& job, const std::string& step) {
  return {{"SLURM_JOB_ID", job},
          {"SLURM_STEP_ID", step},
          {"SLURM_STEP_NUM_TASKS", "5"},
          {"SLURM_PROCID", "3"},
          {"SLURM_NODEID", "1"},
          {"SLURM_LOCALID", "1"},
          {"SLURM_STEP_TASKS_PER_NODE", "2(x2),1"},
          {"SLURM_STEP_NODELIST", "rack[2-3]n[07-09,12],login1"}};
}

TEST(Placement, SrunStepsMeetOnTheFirstNodeAtAPortOfTheirOwn) {
  const Placement placement = placement_under(srun_step("4711", "0"));
  EXPECT_EQ(placement.slots, std::vector{3});
  EXPECT_EQ(placement.total_slots, 5);
  EXPECT_EQ(placement.local_process, 1);
  EXPECT_EQ(placement.local_processes, 2);
  EXPECT_EQ(placement.host, "rack2n07");
  EXPECT_EQ(placement.port, placement_under(srun_step("4711", "0")).port);
  EXPECT_NE(placement.port, placement_under(srun_step("4712", "0")).port);
  EXPECT_NE(placement.port, placement_under(srun_step("4711", "1")).port);
}

TEST(Placement, ShellsAndInferenceAreNotDistributed) {
  EXPECT_FALSE(placement_under(srun_step("4711", "4294967290")).distributed());
  EXPECT_FALSE(
      placement_under(srun_step("4711", "0"), {.use = DeviceUse::kInference}).distributed());
}

TEST(Placement, TheInnermostLauncherCountsAndOptionsWin) {
  Variables variables = srun_step("4711", "0");
  variables.insert(
      {{"RANK", "7"}, {"WORLD_SIZE", "8"}, {"MASTER_ADDR", "head"}, {"MASTER_PORT", "29500"}});
  const Placement launched = placement_under(variables);
  EXPECT_EQ(launched.slots, std::vector{7});
  EXPECT_EQ(launched.host, "head");
  EXPECT_EQ(launched.port, 29501);
  const Placement given = placement_under(
      variables, {.world_size = 4, .gpu_ranks = {3, 2}, .master_ip = "other", .master_port = 99});
  EXPECT_EQ(given.slots, (std::vector{2, 3}));
  EXPECT_EQ(given.host, "other");
  EXPECT_EQ(given.port, 99);
}

TEST(Placement, VariablesThatMakeNoJobAreRefused) {
  EXPECT_THROW(placement_under({{"RANK", "2"}, {"WORLD_SIZE", "2"}}), UserError);
  EXPECT_THROW(placement_under({{"RANK", "x"}, {"WORLD_SIZE", "2"}}), UserError);
  // Several nodes, and nothing that names the first.
  EXPECT_THROW(placement_under({{"OMPI_COMM_WORLD_RANK", "0"},
                                {"OMPI_COMM_WORLD_SIZE", "4"},
                                {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}}),
               UserError);
}

TEST(Placement, MpirunsRanksMeetOnTheJobsFirstNode) {
  const Variables second_node = {{"OMPI_COMM_WORLD_RANK", "1"},
                                 {"OMPI_COMM_WORLD_SIZE", "2"},
                                 {"OMPI_COMM_WORLD_LOCAL_SIZE", "1"},
                                 {"SLURM_STEP_NODELIST", "n2"},
                                 {"SLURM_JOB_NODELIST", "n[1-2]"}};
  EXPECT_EQ(placement_under(second_node).host, "n1");
}

TEST(Peers, OnlyEqualListsOfCardsAreDivided) {
  const Words four = {"a", "b", "c", "d"};
  std::vector<Peer> members = {
      {"n1", four}, {"n2", {"e", "f"}}, {"n1", four}, {"n2", {"g", "h"}}, {"n3", four}};
  share_out_cards(members);
  const std::vector<Words> expected = {{"a", "b"}, {"e", "f"}, {"c", "d"}, {"g", "h"}, four};
  for (std::size_t i = 0; i < members.size(); ++i) EXPECT_EQ(members[i].devices, expected[i]);
  std::vector<Peer> three(3, {"n1", four});
  EXPECT_THROW(share_out_cards(three), UserError);
}

TEST(Peers, CoresAreSharedByTheProcessesBoundToThem) {
  Peers peers{{{"n1", {}, "socket 0"},
               {"n1", {}, "socket 1"},
               {"n1", {}, "socket 0"},
               {"n2", {}, "socket 0"}}};
  EXPECT_EQ(peers.sharing_my_cores(), 2);
  peers.self = 1;
  EXPECT_EQ(peers.sharing_my_cores(), 1);
}

TEST(MemoryLimit, IsAShareOrASize) {
  const GpuCard card{.total_bytes = 1000};
  EXPECT_EQ(MemoryLimit::parse("0.25").on(card), 250);
  EXPECT_EQ(MemoryLimit::parse("6G").on(card), std::size_t{6} << 30);
  EXPECT_EQ(MemoryLimit::parse("1.5mib").on(card), 3 << 19);
  for (const char* text : {"0", "2", "-1G", "G", "nan", "infG", "6X"}) {
    EXPECT_THROW(MemoryLimit::parse(text), UserError) << text;
  }
}

TEST(Message, AnyFieldsSurviveEncoding) {
  Random random(1, "messages");
  for (int round = 0; round < 200; ++round) {
    Message fields(random.below(5));
    for (std::string& field : fields) {
      field.resize(random.below(12));
      for (char& letter : field) letter = "0123456789:,\n\0\xFF"[random.below(15)];
    }
    EXPECT_EQ(decode(encode(fields)), fields);
  }
}

}  // namespace
}  // namespace onmt
