// Messages between processes over TCP.
#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "comm/ranks/message.h"

namespace onmt {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Owns a file descriptor.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  ~Socket();
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

bool is_loopback(const std::string& host);

// Listens on loopback alone if `host` says so, else on every interface. Throws UserError.
Socket listen_at(const std::string& host, int port);
// Empty if nobody is calling.
Socket accept_caller(const Socket& listener);
// One attempt. Empty, with the reason in `problem`, if it fails.
Socket connect_to(const std::string& host, int port, std::string& problem);

// Messages over TCP. Only `close_gently` blocks.
class Connection {
 public:
  explicit Connection(Socket socket);

  void send(const Message& message);
  // Moves bytes both ways, and returns the next message if all of it has come.
  std::optional<Message> receive();
  // The other side is gone; `receive` still returns what it sent before.
  bool closed() const { return closed_; }
  std::size_t unread_bytes() const { return incoming_.size(); }
  // What to poll for before calling `receive` again.
  pollfd interest() const;
  std::string local_address() const;
  // Gives what was sent until `deadline` to arrive.
  void close_gently(Clock::time_point deadline);

 private:
  void flush();

  Socket socket_;
  std::string incoming_;
  std::string outgoing_;
  bool closed_ = false;
};

}  // namespace onmt
