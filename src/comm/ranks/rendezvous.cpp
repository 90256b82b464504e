// Connects the processes of a job at its start.
#include "comm/ranks/rendezvous.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <asio/ip/host_name.hpp>
#include <asio/ip/v6_only.hpp>
#include <map>
#include <set>
#include <thread>

#include "comm/ranks/connection.h"
#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "onmt/base/stopwatch.h"

namespace onmt {
namespace {

// A caller sends {protocol, job, total slots, slots, member}. The hub answers {"welcome", index,
// hub's address, members...}, {"refused", reason} or {"incomplete", reason}.
constexpr const char* kProtocol = "onmt-rendezvous-2";
constexpr std::uint32_t kMaxHelloBytes = 1 << 16;
constexpr std::uint32_t kMaxAnswerBytes = 1 << 26;
// For one attempt to connect, and for the hub's answers to leave.
constexpr double kAttemptSeconds = 2;

using Link = std::shared_ptr<Connection>;

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

// "localhost" is always IPv4, so that both ends agree.
Tcp::resolver::results_type resolve(asio::io_context& io, const std::string& host, int port,
                                    std::error_code& error) {
  return Tcp::resolver(io).resolve(host == "localhost" ? "127.0.0.1" : host, std::to_string(port),
                                   Tcp::resolver::flags(), error);
}

Tcp::acceptor listen_at(asio::io_context& io, const std::string& host, int port) {
  std::error_code error;
  // A node's own name often resolves to loopback, so that address will not do for other nodes.
  for (const std::string& address : is_loopback(host) ? Words{host} : Words{"::", "0.0.0.0"}) {
    for (const Tcp::endpoint endpoint : resolve(io, address, port, error)) {
      Tcp::acceptor listener(io);
      if (listener.open(endpoint.protocol(), error)) continue;
      listener.set_option(Tcp::acceptor::reuse_address(true));
      if (endpoint.address().is_v6()) listener.set_option(asio::ip::v6_only(false));
      if (!listener.bind(endpoint, error) && !listener.listen(SOMAXCONN, error)) return listener;
    }
  }
  throw UserError(fmt::format("rank 0 cannot listen on port {}: {}. Choose another -master_port",
                              port, error.message()));
}

std::string affinity_mask() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof mask, &mask);
  return {reinterpret_cast<const char*>(&mask), sizeof mask};
}

std::string encode_member(const Peer& member) {
  return encode({member.host, encode(member.devices), member.cores});
}

Peer decode_member(const std::string& bytes) {
  const Message fields = decode(bytes);
  return fields.size() == 3 ? Peer{fields[0], decode(fields[1]), fields[2]} : Peer{};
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
  Reception(const Placement& placement, Peers& peers)
      : placement_(placement),
        peers_(peers),
        listener_(listen_at(*peers.io, placement.host, placement.port)) {
    for (int slot = 0; slot < placement.total_slots; ++slot) free_slots_.insert(slot);
    for (const int slot : placement.slots) free_slots_.erase(slot);
  }

  void gather(double timeout) {
    accept_next();
    run_io(*peers_.io, timeout);
    listener_.close();
    for (const Link& caller : undecided_) caller->close();
    if (!free_slots_.empty()) give_up(timeout);
    welcome();
    run_io(*peers_.io, kAttemptSeconds);
  }

 private:
  struct Guest {
    Peer member;
    Link link;
  };

  void accept_next() {
    listener_.async_accept([this](std::error_code error, Tcp::socket socket) {
      if (!listener_.is_open()) return;
      accept_next();
      if (error) return;
      const Link caller = *undecided_.insert(std::make_shared<Connection>(std::move(socket))).first;
      const auto on_hello = [this, caller](const std::optional<Message>& hello) {
        undecided_.erase(caller);
        if (hello && listener_.is_open()) admit_or_refuse(caller, *hello);
      };
      caller->receive(on_hello, kMaxHelloBytes);
    });
  }

  void admit_or_refuse(const Link& caller, const Message& hello) {
    if (const std::string reason = objection(hello); !reason.empty()) {
      log::warning("Turned a process away: " + reason);
      caller->send({"refused", reason});
      return;
    }
    const std::vector<int> slots = slots_of(hello);
    for (const int slot : slots) free_slots_.erase(slot);
    guests_.emplace(slots.front(), Guest{decode_member(hello[4]), caller});
    if (free_slots_.empty()) peers_.io->stop();
  }

  static std::vector<int> slots_of(const Message& hello) {
    std::vector<int> slots;
    for (const std::string& slot : decode(hello[3])) {
      slots.push_back(static_cast<int>(parse_count(slot).value_or(-1)));
    }
    return slots;
  }

  std::string objection(const Message& hello) const {
    if (hello.size() != 5 || hello[0] != kProtocol || slots_of(hello).empty() ||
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
    for (const int slot : slots_of(hello)) {
      if (!free_slots_.contains(slot)) return fmt::format("rank {} is already taken", slot);
    }
    if ((decode_member(hello[4]).devices.front() == "cpu") !=
        (peers_.mine().devices.front() == "cpu")) {
      return "CPU and GPU ranks cannot train together";
    }
    return "";
  }

  [[noreturn]] void give_up(double timeout) {
    const std::string reason = fmt::format(
        "rank {} did not come to {}:{} within {} s. Start every rank with the same -master_ip and "
        "-master_port, or raise -timeout",
        fmt::join(free_slots_, ", rank "), placement_.host, placement_.port, timeout);
    for (auto& [slot, guest] : guests_) guest.link->send({"incomplete", reason});
    run_io(*peers_.io, kAttemptSeconds);
    throw RunError(reason);
  }

  void welcome() {
    for (auto& [slot, guest] : guests_) {
      if (peers_.address.empty() || is_loopback(peers_.address)) {
        peers_.address = guest.link->local_address();
      }
      peers_.members.push_back(guest.member);
      peers_.links.push_back(guest.link);
    }
    Message answer = {"welcome", "", peers_.address};
    for (const Peer& member : peers_.members) answer.push_back(encode_member(member));
    for (std::size_t i = 0; i < peers_.links.size(); ++i) {
      answer[1] = std::to_string(i + 1);
      peers_.links[i]->send(answer);
    }
  }

  const Placement& placement_;
  Peers& peers_;
  Tcp::acceptor listener_;
  std::set<int> free_slots_;
  std::set<Link> undecided_;
  std::map<int, Guest> guests_;  // by first slot
};

Link call_hub(asio::io_context& io, const Placement& placement, double timeout) {
  std::error_code error;
  for (const Stopwatch watch; watch.seconds() < timeout;) {
    for (const Tcp::endpoint endpoint : resolve(io, placement.host, placement.port, error)) {
      Tcp::socket socket(io);
      error = asio::error::timed_out;
      socket.async_connect(endpoint, [&](std::error_code result) {
        if (result != asio::error::operation_aborted) error = result;
      });
      run_io(io, kAttemptSeconds);
      if (!error) return std::make_shared<Connection>(std::move(socket));
      socket.close();
      run_io(io, kAttemptSeconds);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  throw RunError(fmt::format(
      "rank 0 could not be reached at {}:{} within {} s ({}). Check -master_ip and -master_port, "
      "or raise -timeout",
      placement.host, placement.port, timeout, error.message()));
}

void visit_hub(const Placement& placement, Peers& peers, double timeout) {
  const Link link = call_hub(*peers.io, placement, timeout);
  Message slots;
  for (const int slot : placement.slots) slots.push_back(std::to_string(slot));
  link->send({kProtocol, placement.job, std::to_string(placement.total_slots), encode(slots),
              encode_member(peers.mine())});
  Message answer;
  link->receive([&](const std::optional<Message>& got) { answer = got.value_or(Message{}); },
                kMaxAnswerBytes);
  // One second longer than the hub waits, so that its answer, which names the missing ranks,
  // arrives.
  run_io(*peers.io, timeout + 1);
  const std::string hub = fmt::format("rank 0 at {}:{}", placement.host, placement.port);
  if (answer.size() == 2 && answer[0] == "incomplete") throw RunError(answer[1]);
  if (answer.size() == 2 && answer[0] == "refused") {
    throw UserError(fmt::format("{} turned this process away: {}", hub, answer[1]));
  }
  const std::int64_t index = answer.size() > 3 ? parse_count(answer[1]).value_or(0) : 0;
  if (index == 0 || index >= std::ssize(answer) - 3 || answer[0] != "welcome") {
    throw RunError(hub + " did not answer. It has ended, or another program uses that port");
  }
  peers.self = static_cast<int>(index);
  peers.address = is_loopback(link->local_address()) ? answer[2] : link->local_address();
  peers.members.clear();
  for (std::size_t i = 3; i < answer.size(); ++i) peers.members.push_back(decode_member(answer[i]));
  peers.links = {link};
}

}  // namespace

bool Peers::on_one_node() const {
  return std::ranges::count(members, mine().host, &Peer::host) == std::ssize(members);
}

int Peers::sharing_my_cores() const {
  return static_cast<int>(std::ranges::count_if(members, [&](const Peer& member) {
    return member.host == mine().host && member.cores == mine().cores;
  }));
}

void share_out_cards(std::vector<Peer>& members) {
  std::map<std::pair<std::string, Words>, std::vector<Peer*>> sharers_of;
  for (Peer& member : members) sharers_of[{member.host, member.devices}].push_back(&member);
  for (const auto& [list, sharers] : sharers_of) {
    const auto& [host, cards] = list;
    const std::ptrdiff_t each = std::ssize(cards) / std::ssize(sharers);
    if (each == 0) continue;  // CPU ranks, or too few cards, which assign_ranks refuses
    if (cards.size() % sharers.size() != 0) {
      throw UserError(fmt::format("-gpuid: {} cards cannot be shared out among {} processes on {}",
                                  cards.size(), sharers.size(), host));
    }
    for (std::ptrdiff_t i = 0; i < std::ssize(sharers); ++i) {
      sharers[i]->devices.assign(cards.begin() + i * each, cards.begin() + (i + 1) * each);
    }
  }
}

Peers rendezvous(const Placement& placement, const Words& devices, double timeout) {
  Peers peers{.members = {{asio::ip::host_name(), devices, affinity_mask()}},
              .io = std::make_shared<asio::io_context>()};
  if (!placement.distributed()) return peers;
  log::info(fmt::format("Rank {} of {}: meeting the others at {}:{}",
                        fmt::join(placement.slots, ","), placement.total_slots, placement.host,
                        placement.port));
  if (placement.slots.front() == 0) {
    Reception(placement, peers).gather(timeout);
  } else {
    visit_hub(placement, peers, timeout);
  }
  // -gpu_ranks says itself how many cards a process has.
  if (!placement.launcher.empty()) share_out_cards(peers.members);
  assign_ranks(peers.members);
  return peers;
}

}  // namespace onmt
