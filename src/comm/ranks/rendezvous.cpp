// Connects the processes of a job at its start.
#include "comm/ranks/rendezvous.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <set>
#include <thread>

#include "onmt/base/error.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

// A caller sends {protocol, job, total slots, slots, member}. The hub answers {"welcome", index,
// hub's address, members...}, {"refused", reason} or {"incomplete", reason}.
constexpr const char* kProtocol = "onmt-rendezvous-1";
constexpr std::size_t kMaxHelloBytes = 1 << 16;
constexpr int kPollMilliseconds = 20;

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string encode_member(const Peer& member) {
  Message fields = member.devices;
  fields.push_back(member.host);
  return encode(fields);
}

Peer decode_member(const std::string& bytes) {
  Message fields = decode(bytes);
  if (fields.empty()) return {};
  const std::string host = fields.back();
  fields.pop_back();
  return {host, fields};
}

void assign_ranks(std::vector<Peer>& members) {
  std::map<std::string, int> rank_of_card;
  int rank = 0;
  for (Peer& member : members) {
    member.first_rank = rank;
    for (const std::string& device : member.devices) {
      const auto [owner, is_first] = rank_of_card.emplace(member.host + device, rank);
      if (!is_first && device != "cpu") {
        throw UserError(fmt::format(
            "ranks {} and {} would share the card {} on {}. List one card per process in -gpuid",
            owner->second, rank, device, member.host));
      }
      ++rank;
    }
  }
}

// Rank 0's side of the rendezvous.
class Reception {
 public:
  Reception(const Placement& placement, const Peer& self)
      : placement_(placement), self_(self), listener_(listen_at(placement.host, placement.port)) {
    for (int slot = 0; slot < placement.total_slots; ++slot) free_slots_.insert(slot);
    for (const int slot : placement.slots) free_slots_.erase(slot);
  }

  Peers gather(double timeout) {
    const auto start = Clock::now();
    while (!free_slots_.empty()) {
      if (seconds_since(start) > timeout) give_up(timeout);
      std::this_thread::sleep_for(std::chrono::milliseconds(kPollMilliseconds));
      while (Socket caller = accept_caller(listener_)) callers_.emplace_back(std::move(caller));
      callers_.remove_if([this](Connection& caller) { return deal_with(caller); });
    }
    return welcome();
  }

 private:
  struct Guest {
    Peer member;
    Connection link;
  };

  // Whether the caller has been admitted or sent away.
  bool deal_with(Connection& caller) {
    const std::optional<Message> hello = caller.receive();
    if (!hello) return caller.closed() || caller.unread_bytes() > kMaxHelloBytes;
    const std::string reason = objection(*hello);
    if (!reason.empty()) {
      log::warning("Turned a process away: " + reason);
      caller.send({"refused", reason});
      return true;
    }
    const std::vector<int> slots = seats_of(*hello);
    for (const int slot : slots) free_slots_.erase(slot);
    guests_.emplace(slots.front(), Guest{decode_member((*hello)[4]), std::move(caller)});
    return true;
  }

  static std::vector<int> seats_of(const Message& hello) {
    std::vector<int> slots;
    for (const std::string& slot : decode(hello[3])) {
      slots.push_back(static_cast<int>(parse_count(slot).value_or(-1)));
    }
    return slots;
  }

  std::string objection(const Message& hello) const {
    if (hello.size() != 5 || hello[0] != kProtocol || seats_of(hello).empty() ||
        decode_member(hello[4]).devices.empty()) {
      return "it is not this version of onmt";
    }
    if (hello[1] != placement_.job) {
      return fmt::format("it belongs to another job ('{}', and rank 0 to '{}')", hello[1],
                         placement_.job);
    }
    if (hello[2] != std::to_string(placement_.total_slots)) {
      return fmt::format("its world size is {} and rank 0's is {}", hello[2],
                         placement_.total_slots);
    }
    for (const int slot : seats_of(hello)) {
      if (!free_slots_.contains(slot)) return fmt::format("rank {} is already taken", slot);
    }
    if ((decode_member(hello[4]).devices.front() == "cpu") != (self_.devices.front() == "cpu")) {
      return "CPU and GPU ranks cannot train together";
    }
    return "";
  }

  [[noreturn]] void give_up(double timeout) {
    const std::string reason = fmt::format(
        "rank {} did not come to {}:{} within {} s. Start every rank with the same -master_ip and "
        "-master_port, or raise -timeout",
        fmt::join(free_slots_, ", rank "), placement_.host, placement_.port, timeout);
    for (auto& [slot, guest] : guests_) guest.link.send({"incomplete", reason});
    throw RunError(reason);
  }

  Peers welcome() {
    Peers peers{{self_}};
    for (auto& [slot, guest] : guests_) {
      if (peers.address.empty() || is_loopback(peers.address)) {
        peers.address = guest.link.local_address();
      }
      peers.members.push_back(guest.member);
      peers.links.push_back(std::move(guest.link));
    }
    Message answer = {"welcome", "", peers.address};
    for (const Peer& member : peers.members) answer.push_back(encode_member(member));
    for (std::size_t i = 0; i < peers.links.size(); ++i) {
      answer[1] = std::to_string(i + 1);
      peers.links[i].send(answer);
    }
    return peers;
  }

  const Placement& placement_;
  const Peer& self_;
  Socket listener_;
  std::set<int> free_slots_;
  std::list<Connection> callers_;
  std::map<int, Guest> guests_;  // by first slot
};

Connection call_hub(const Placement& placement, double timeout) {
  std::string problem;
  for (const auto start = Clock::now(); seconds_since(start) < timeout;) {
    Socket socket = connect_to(placement.host, placement.port, problem);
    if (socket) return Connection(std::move(socket));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  throw RunError(fmt::format(
      "rank 0 could not be reached at {}:{} within {} s ({}). Check -master_ip and -master_port, "
      "or raise -timeout",
      placement.host, placement.port, timeout, problem));
}

Message await_answer(Connection& link, double timeout) {
  for (const auto start = Clock::now(); seconds_since(start) < timeout;) {
    if (std::optional<Message> answer = link.receive()) return *answer;
    if (link.closed()) break;
    pollfd ready = link.interest();
    poll(&ready, 1, kPollMilliseconds);
  }
  return {};
}

Peers visit_hub(const Placement& placement, const Peer& self, double timeout) {
  Connection link = call_hub(placement, timeout);
  Message slots;
  for (const int slot : placement.slots) slots.push_back(std::to_string(slot));
  link.send({kProtocol, placement.job, std::to_string(placement.total_slots), encode(slots),
             encode_member(self)});
  // The hub's own deadline comes first, and its answer names those who are missing.
  const Message answer = await_answer(link, timeout + 1);
  const std::string hub = fmt::format("rank 0 at {}:{}", placement.host, placement.port);
  if (answer.size() == 2 && answer[0] == "incomplete") throw RunError(answer[1]);
  if (answer.size() == 2 && answer[0] == "refused") {
    throw UserError(fmt::format("{} turned this process away: {}", hub, answer[1]));
  }
  const std::int64_t index = answer.size() > 3 ? parse_count(answer[1]).value_or(0) : 0;
  if (index == 0 || index >= std::ssize(answer) - 3 || answer[0] != "welcome") {
    throw RunError(hub + " did not answer. It has ended, or another program uses that port");
  }
  Peers peers{.self = static_cast<int>(index), .address = link.local_address()};
  if (is_loopback(peers.address)) peers.address = answer[2];
  for (std::size_t i = 3; i < answer.size(); ++i) peers.members.push_back(decode_member(answer[i]));
  peers.links.push_back(std::move(link));
  return peers;
}

}  // namespace

bool Peers::on_one_node() const {
  return std::ranges::count(members, mine().host, &Peer::host) == std::ssize(members);
}

Peers rendezvous(const Placement& placement, const Words& devices, double timeout) {
  const Peer self{host_name(), devices};
  if (!placement.distributed()) return {{self}};
  log::info(fmt::format("Rank {} of {}: meeting the others at {}:{}",
                        fmt::join(placement.slots, ","), placement.total_slots, placement.host,
                        placement.port));
  Peers peers = placement.slots.front() == 0 ? Reception(placement, self).gather(timeout)
                                             : visit_hub(placement, self, timeout);
  assign_ranks(peers.members);
  return peers;
}

}  // namespace onmt
