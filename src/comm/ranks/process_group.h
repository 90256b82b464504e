// The ranks of a job: small gathers, heartbeats and failures.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "comm/ranks/message.h"
#include "comm/ranks/rendezvous.h"
#include "onmt/base/error.h"

namespace onmt {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// The ranks of a job as one process sees them: it gathers small strings from all, and knows who is
// alive and how far each has got. Gradients do not pass through it. Any thread may call it.
//
// A thread of its own exchanges heartbeats with the other processes, through the hub. The first
// failure anywhere reaches every process, and from then on every wait throws it.
class ProcessGroup {
 public:
  ProcessGroup(Peers peers, double timeout);
  ~ProcessGroup();
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;

  const Peers& peers() const { return peers_; }
  double timeout() const { return timeout_; }
  std::string describe(int rank) const;

  // `monitor` is called now and then with the seconds waited, and ends the wait by throwing.
  std::vector<std::string> all_gather(int rank, const std::string& value,
                                      const WaitMonitor& monitor);
  // Returns once every rank of this process has called it.
  void local_barrier(const WaitMonitor& monitor);
  void report_sums(int rank, std::uint32_t reached);
  // While any process has more begun than ended, waiting does not count against the deadline.
  void begin_busy();
  void end_busy();
  // While it runs, a failed process whose threads do not all return is ended by force.
  void set_running(bool running);

  // Throws the job's failure, if it has one.
  void check() const;
  // The same, and a wait beyond the deadline becomes a failure that names the ranks behind.
  void check_deadline(double waited);
  void fail(const Error& error);

 private:
  struct Failure {
    Error error;
    Clock::time_point time;
  };

  void await_round(std::unique_lock<std::mutex>& lock, const std::uint64_t& rounds_done,
                   std::uint64_t round, const WaitMonitor& monitor);
  void serve();
  void keep_time();
  void read_link(std::size_t link);
  void handle(const Message& message, std::size_t link);
  void add_contribution(int member, Message values);
  void publish(Message gathered);
  void fail_locked(const Error& error);
  void send_to_all(const Message& message);
  void end_if_stuck();
  std::string laggards() const;
  bool is_hub() const { return peers_.self == 0; }
  int member_at(std::size_t link) const { return is_hub() ? static_cast<int>(link) + 1 : 0; }

  Peers peers_;
  const double timeout_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;

  Message local_values_;  // of the gather under way
  int local_arrivals_ = 0;
  Message all_values_;  // the hub's alone
  std::size_t member_arrivals_ = 0;
  Message gathered_;
  std::uint64_t gathers_done_ = 0;
  int barrier_arrivals_ = 0;
  std::uint64_t barriers_done_ = 0;

  // Per rank: gradient sums reached in the high half, gathers entered in the low one.
  std::vector<std::int64_t> progress_;
  std::vector<Clock::time_point> heard_;  // per link
  Clock::time_point excused_;             // when waiting last began to count
  Clock::time_point tick_;
  int busy_ = 0;
  bool busy_news_ = false;  // the hub has yet to pass on that some process was busy
  bool running_ = false;
  std::optional<Failure> failure_;
  std::thread server_;  // runs the connections
};

}  // namespace onmt
