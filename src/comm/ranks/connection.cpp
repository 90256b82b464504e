// Messages between processes over TCP.
#include "comm/ranks/connection.h"

#include <asio/post.hpp>
#include <asio/read.hpp>
#include <asio/write.hpp>

namespace onmt {

Connection::Connection(Tcp::socket socket) : socket_(std::move(socket)) {
  std::error_code ignored;
  socket_.set_option(Tcp::no_delay(true), ignored);
}

void Connection::enqueue(std::string frame) {
  asio::post(socket_.get_executor(), [self = shared_from_this(), frame = std::move(frame)] {
    self->outgoing_.push_back(frame);
    if (self->outgoing_.size() == 1) self->write_next();
  });
}

// A failure to write is ignored, since reading then finds the connection closed.
void Connection::write_next() {
  std::error_code ignored;
  if (outgoing_.front().empty()) socket_.shutdown(Tcp::socket::shutdown_send, ignored);
  asio::async_write(socket_, asio::buffer(outgoing_.front()),
                    [self = shared_from_this()](std::error_code, std::size_t) {
                      self->outgoing_.pop_front();
                      if (!self->outgoing_.empty()) self->write_next();
                    });
}

void Connection::receive(Receiver receiver, std::uint32_t max_bytes) {
  const auto on_body = [self = shared_from_this(), receiver](std::error_code error, std::size_t) {
    receiver(error ? std::nullopt : std::optional(decode(self->incoming_)));
  };
  const auto on_size = [=, this](std::error_code error, std::size_t) {
    if (error || incoming_size_ > max_bytes) return receiver(std::nullopt);
    incoming_.resize(incoming_size_);
    asio::async_read(socket_, asio::buffer(incoming_), on_body);
  };
  asio::async_read(socket_, asio::buffer(&incoming_size_, sizeof incoming_size_), on_size);
}

void Connection::close() {
  std::error_code ignored;
  socket_.close(ignored);
}

std::string Connection::local_address() const {
  const asio::ip::address address = socket_.local_endpoint().address();
  if (!address.is_v6() || !address.to_v6().is_v4_mapped()) return address.to_string();
  return make_address_v4(asio::ip::v4_mapped, address.to_v6()).to_string();
}

void run_io(asio::io_context& io, double seconds) {
  io.restart();
  io.run_for(std::chrono::milliseconds(static_cast<std::int64_t>(std::min(seconds, 1e9) * 1000)));
}

}  // namespace onmt
