// The ranks of a job: small gathers, heartbeats and failures.
#include "comm/ranks/process_group.h"

#include <fmt/format.h>

#include <algorithm>
#include <asio/executor_work_guard.hpp>
#include <cstdlib>

#include "comm/ranks/connection.h"
#include "onmt/base/log.h"

namespace onmt {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 100ms;
// A longer gap between ticks means that the whole process was suspended, and its peers with it
// when a scheduler did that.
constexpr double kSuspendedSeconds = 5;
// How long a failed process waits for threads that are computing rather than waiting.
constexpr double kLeastGraceSeconds = 10;
constexpr std::int64_t kLowHalf = 0xFFFFFFFF;

}  // namespace

ProcessGroup::ProcessGroup(Peers peers, double timeout)
    : peers_(std::move(peers)),
      timeout_(timeout),
      local_values_(peers_.mine().ranks()),
      all_values_(peers_.world_size()),
      progress_(peers_.world_size()),
      heard_(peers_.links.size(), Clock::now()),
      excused_(Clock::now()),
      tick_(Clock::now()) {
  peers_.io->restart();
  for (std::size_t link = 0; link < peers_.links.size(); ++link) read_link(link);
  server_ = std::thread([this] { serve(); });
}

ProcessGroup::~ProcessGroup() {
  peers_.io->stop();
  server_.join();
  // Closing a socket with unread bytes could discard the last message that we sent.
  for (const auto& link : peers_.links) link->finish();
  run_io(*peers_.io, 0.5);
}

std::string ProcessGroup::describe(int rank) const {
  const auto after = std::ranges::upper_bound(peers_.members, rank, {}, &Peer::first_rank);
  const Peer& member = *std::prev(after);
  return fmt::format("rank {} ({} on {})", rank, member.devices[rank - member.first_rank],
                     member.host);
}

std::vector<std::string> ProcessGroup::all_gather(int rank, const std::string& value,
                                                  const WaitMonitor& monitor) {
  std::unique_lock lock(mutex_);
  if (failure_) throw Error(failure_->error);
  const std::uint64_t round = gathers_done_;
  progress_[rank] = (progress_[rank] & ~kLowHalf) | ((progress_[rank] + 1) & kLowHalf);
  local_values_[rank - peers_.mine().first_rank] = value;
  if (++local_arrivals_ == peers_.mine().ranks()) {
    local_arrivals_ = 0;
    if (is_hub()) {
      add_contribution(0, local_values_);
    } else {
      send_to_all({"give", encode(local_values_)});
    }
  }
  await_round(lock, gathers_done_, round, monitor);
  return gathered_;
}

void ProcessGroup::local_barrier(const WaitMonitor& monitor) {
  std::unique_lock lock(mutex_);
  if (failure_) throw Error(failure_->error);
  const std::uint64_t round = barriers_done_;
  if (++barrier_arrivals_ == peers_.mine().ranks()) {
    barrier_arrivals_ = 0;
    ++barriers_done_;
    changed_.notify_all();
  }
  await_round(lock, barriers_done_, round, monitor);
}

void ProcessGroup::await_round(std::unique_lock<std::mutex>& lock, const std::uint64_t& rounds_done,
                               std::uint64_t round, const WaitMonitor& monitor) {
  const auto start = Clock::now();
  while (!changed_.wait_for(lock, kTick, [&] { return rounds_done > round || failure_; })) {
    lock.unlock();
    monitor(seconds_since(start));
    lock.lock();
  }
  if (rounds_done == round) throw Error(failure_->error);
}

void ProcessGroup::add_contribution(int member, Message values) {
  values.resize(peers_.members[member].ranks());
  std::ranges::move(values, all_values_.begin() + peers_.members[member].first_rank);
  if (++member_arrivals_ < peers_.members.size()) return;
  member_arrivals_ = 0;
  send_to_all({"gathered", encode(all_values_)});
  publish(all_values_);
}

void ProcessGroup::publish(Message gathered) {
  gathered_ = std::move(gathered);
  gathered_.resize(peers_.world_size());
  ++gathers_done_;
  changed_.notify_all();
}

void ProcessGroup::report_sums(int rank, std::uint32_t reached) {
  const std::lock_guard lock(mutex_);
  progress_[rank] = std::int64_t{reached & 0x7FFFFFFF} << 32 | (progress_[rank] & kLowHalf);
}

void ProcessGroup::begin_busy() {
  const std::lock_guard lock(mutex_);
  ++busy_;
}

void ProcessGroup::end_busy() {
  const std::lock_guard lock(mutex_);
  --busy_;
  excused_ = Clock::now();
}

void ProcessGroup::set_running(bool running) {
  const std::lock_guard lock(mutex_);
  running_ = running;
}

void ProcessGroup::check() const {
  const std::lock_guard lock(mutex_);
  if (failure_) throw Error(failure_->error);
}

void ProcessGroup::check_deadline(double waited) {
  {
    const std::lock_guard lock(mutex_);
    if (std::min(waited, seconds_since(excused_)) > timeout_ &&
        seconds_since(tick_) < kSuspendedSeconds) {
      fail_locked(
          RunError(fmt::format("no progress for {} s (-timeout): {}", timeout_, laggards())));
    }
  }
  check();
}

std::string ProcessGroup::laggards() const {
  Words names;
  for (std::size_t link = 0; link < heard_.size(); ++link) {
    if (seconds_since(heard_[link]) < timeout_ / 2) continue;
    names.push_back(describe(peers_.members[member_at(link)].first_rank));
  }
  if (!names.empty()) return fmt::format("{} is not responding", fmt::join(names, ", "));
  const auto [least, most] = std::ranges::minmax(progress_);
  if (least == most) {
    return "every rank has reached the same collective, so the link between them is at fault. On "
           "GPUs, NCCL_DEBUG=INFO shows the link and NCCL_P2P_DISABLE=1 avoids a broken one";
  }
  for (int rank = 0; rank < peers_.world_size(); ++rank) {
    if (progress_[rank] == least) names.push_back(describe(rank));
  }
  return fmt::format("{} is stuck", fmt::join(names, ", "));
}

void ProcessGroup::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  fail_locked(error);
}

void ProcessGroup::fail_locked(const Error& error) {
  if (failure_) return;
  failure_ = Failure{error, Clock::now()};
  send_to_all({"failed", std::to_string(static_cast<int>(error.status())), error.what()});
  changed_.notify_all();
}

void ProcessGroup::send_to_all(const Message& message) {
  for (const auto& link : peers_.links) link->send(message);
}

void ProcessGroup::serve() {
  const auto even_without_links = asio::make_work_guard(*peers_.io);
  while (!peers_.io->stopped()) {
    peers_.io->run_for(kTick);
    peers_.io->poll();  // what came while this process was suspended
    const std::lock_guard lock(mutex_);
    keep_time();
  }
}

void ProcessGroup::read_link(std::size_t link) {
  peers_.links[link]->receive([this, link](const std::optional<Message>& message) {
    const std::lock_guard lock(mutex_);
    if (!message) {
      return fail_locked(RunError(describe(peers_.members[member_at(link)].first_rank) +
                                  " has ended or lost its connection; its own log may say why"));
    }
    heard_[link] = Clock::now();
    handle(*message, link);
    read_link(link);
  });
}

void ProcessGroup::handle(const Message& message, std::size_t link) {
  if (message.size() == 2 && message[0] == "give" && is_hub()) {
    add_contribution(member_at(link), decode(message[1]));
  } else if (message.size() == 2 && message[0] == "gathered" && !is_hub()) {
    publish(decode(message[1]));
  } else if (message.size() == 3 && message[0] == "failed") {
    const std::int64_t status = parse_count(message[1]).value_or(0);
    const bool known = status == 2 || status == 3 || status == 75;
    fail_locked(Error(known ? static_cast<ExitStatus>(status) : ExitStatus::kFailed, message[2]));
  } else if (message.size() == 2 + progress_.size() && message[0] == "alive") {
    if (message[1] == "busy") excused_ = Clock::now();
    busy_news_ = busy_news_ || (is_hub() && message[1] == "busy");
    // The hub takes the progress of the sender's ranks. The others take that of all ranks but their
    // own.
    const Peer& member = peers_.members[is_hub() ? member_at(link) : peers_.self];
    for (int rank = 0; rank < peers_.world_size(); ++rank) {
      const bool of_member = rank >= member.first_rank && rank < member.first_rank + member.ranks();
      if (of_member == is_hub()) progress_[rank] = parse_count(message[2 + rank]).value_or(0);
    }
  }
}

void ProcessGroup::keep_time() {
  const bool was_suspended = seconds_since(tick_) > kSuspendedSeconds;
  tick_ = Clock::now();
  if (was_suspended) std::ranges::fill(heard_, tick_);
  // Outside a run a process is setting up, which may take any time.
  const bool busy = busy_ > 0 || !running_;
  if (was_suspended || busy) excused_ = tick_;

  Message heartbeat = {"alive", busy || busy_news_ ? "busy" : ""};
  busy_news_ = false;
  for (const std::int64_t progress : progress_) heartbeat.push_back(std::to_string(progress));
  send_to_all(heartbeat);

  for (std::size_t link = 0; link < heard_.size(); ++link) {
    if (seconds_since(heard_[link]) <= timeout_) continue;
    fail_locked(
        RunError(fmt::format("{} has not responded for {} s (-timeout)",
                             describe(peers_.members[member_at(link)].first_rank), timeout_)));
  }
  if (!busy) end_if_stuck();
}

// A thread that is stuck in a driver cannot be interrupted, and would keep the allocation for ever.
void ProcessGroup::end_if_stuck() {
  if (!failure_) return;
  const double failed_for = seconds_since(std::max(failure_->time, excused_));
  if (failed_for < std::max(timeout_, kLeastGraceSeconds)) return;
  log::error(failure_->error.what());
  std::_Exit(static_cast<int>(failure_->error.status()));
}

}  // namespace onmt
