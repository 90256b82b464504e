// Messages between processes over TCP.
#include "comm/ranks/connection.h"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "onmt/base/error.h"

namespace onmt {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kConnectMilliseconds = 2000;

using Addresses = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

// "localhost" is always IPv4, so that both ends agree.
Addresses resolve(const std::string& host, int port, std::string& problem) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int status = getaddrinfo(host == "localhost" ? "127.0.0.1" : host.c_str(),
                                 std::to_string(port).c_str(), &hints, &found);
  if (status != 0) problem = gai_strerror(status);
  return {found, freeaddrinfo};
}

void set_option(const Socket& socket, int level, int name, int value) {
  setsockopt(socket.descriptor(), level, name, &value, sizeof value);
}

Socket try_to_listen(const std::string& host, int port, std::string& problem) {
  const Addresses address = resolve(host, port, problem);
  if (!address) return Socket();
  Socket listener(socket(address->ai_family, SOCK_STREAM | kSocketFlags, 0));
  if (listener) {
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->ai_family == AF_INET6) set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(listener.descriptor(), address->ai_addr, address->ai_addrlen) == 0 &&
        listen(listener.descriptor(), SOMAXCONN) == 0) {
      return listener;
    }
  }
  problem = std::generic_category().message(errno);
  return Socket();
}

// 0 or an errno value.
int try_to_connect(const Socket& caller, const addrinfo& address) {
  if (!caller) return errno;
  if (connect(caller.descriptor(), address.ai_addr, address.ai_addrlen) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  pollfd writable{caller.descriptor(), POLLOUT, 0};
  if (poll(&writable, 1, kConnectMilliseconds) <= 0) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(caller.descriptor(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

bool would_block() {
  return errno == EAGAIN || errno == EINTR;
}

}  // namespace

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

bool is_loopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

Socket listen_at(const std::string& host, int port) {
  // A node's own name often resolves to loopback, so that address will not do for other nodes.
  std::string problem;
  Socket listener = try_to_listen(is_loopback(host) ? host : "::", port, problem);
  if (!listener && !is_loopback(host)) listener = try_to_listen("0.0.0.0", port, problem);
  if (!listener) {
    throw UserError(fmt::format("rank 0 cannot listen on port {}: {}. Choose another -master_port",
                                port, problem));
  }
  return listener;
}

Socket accept_caller(const Socket& listener) {
  return Socket(accept4(listener.descriptor(), nullptr, nullptr, kSocketFlags));
}

Socket connect_to(const std::string& host, int port, std::string& problem) {
  const Addresses addresses = resolve(host, port, problem);
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Socket caller(socket(address->ai_family, SOCK_STREAM | kSocketFlags, 0));
    const int error = try_to_connect(caller, *address);
    if (error == 0) return caller;
    problem = std::generic_category().message(error);
  }
  return Socket();
}

Connection::Connection(Socket socket) : socket_(std::move(socket)) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
}

void Connection::send(const Message& message) {
  append_field(outgoing_, encode(message));
  flush();
}

void Connection::flush() {
  std::size_t done = 0;
  while (done < outgoing_.size()) {
    const ssize_t sent =
        ::send(socket_.descriptor(), &outgoing_[done], outgoing_.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && would_block()) break;
    // After a failure, reading finds the connection closed.
    done = sent < 0 ? outgoing_.size() : done + sent;
  }
  outgoing_.erase(0, done);
}

std::optional<Message> Connection::receive() {
  flush();
  if (!closed_) {
    std::array<char, 1 << 16> block;
    const ssize_t got = recv(socket_.descriptor(), block.data(), block.size(), 0);
    if (got > 0) incoming_.append(block.data(), got);
    closed_ = got == 0 || (got < 0 && !would_block());
  }
  std::string_view rest = incoming_;
  const auto frame = take_field(rest);
  if (!frame) return std::nullopt;
  Message message = decode(*frame);
  incoming_.erase(0, incoming_.size() - rest.size());
  return message;
}

pollfd Connection::interest() const {
  const auto events = static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT);
  return {closed_ ? -1 : socket_.descriptor(), events, 0};
}

std::string Connection::local_address() const {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> text{};
  getsockname(socket_.descriptor(), address, &size);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  const std::string_view mapped_prefix = "::ffff:";
  const std::string host = text.data();
  return host.starts_with(mapped_prefix) ? host.substr(mapped_prefix.size()) : host;
}

void Connection::close_gently(Clock::time_point deadline) {
  while (!closed_ && Clock::now() < deadline) {
    if (outgoing_.empty()) shutdown(socket_.descriptor(), SHUT_WR);
    pollfd ready = interest();
    poll(&ready, 1, 20);
    receive();
  }
}

}  // namespace onmt
