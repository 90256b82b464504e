// Messages between processes over TCP.
#pragma once

#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <deque>
#include <functional>
#include <memory>

#include "comm/ranks/message.h"

namespace onmt {

using Tcp = asio::ip::tcp;

// Each message goes after its length. Bytes move while the socket's io_context runs, and an
// operation under way keeps its connection alive.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  // Gets nothing if the other side is gone, or has sent too long a message.
  using Receiver = std::function<void(std::optional<Message>)>;

  explicit Connection(Tcp::socket socket);

  // Any thread may call these two. `finish` ends our side once all that was sent has left.
  void send(const Message& message) { enqueue(encode({encode(message)})); }
  void finish() { enqueue(""); }

  // Reads one message.
  void receive(Receiver receiver, std::uint32_t max_bytes = UINT32_MAX);
  void close();
  std::string local_address() const;

 private:
  void enqueue(std::string frame);
  void write_next();

  Tcp::socket socket_;
  std::uint32_t incoming_size_ = 0;
  std::string incoming_;
  std::deque<std::string> outgoing_;  // the first is being written; an empty one is the end
};

// Runs `io` until it has nothing left to do, or for `seconds`.
void run_io(asio::io_context& io, double seconds);

}  // namespace onmt
