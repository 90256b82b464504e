// Accepts connections, keeps their deadlines, and stops on a signal.
#include "serve/http/http_server.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <asio/io_context.hpp>
#include <asio/signal_set.hpp>
#include <asio/steady_timer.hpp>
#include <csignal>
#include <vector>

#include "onmt/base/error.h"
#include "onmt/base/log.h"
#include "serve/http/http_connection.h"

namespace onmt {
namespace {

constexpr auto kDeadlineTick = std::chrono::milliseconds(100);

// Returns how many of the connections the process may have open.
std::size_t allow_descriptors_for(std::size_t connections) {
  constexpr rlim_t kForFiles = 128;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return connections;
  limit.rlim_cur = std::clamp<rlim_t>(connections + kForFiles, limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur >= connections + kForFiles) return connections;
  const std::size_t possible = limit.rlim_cur - std::min(kForFiles, limit.rlim_cur / 2);
  log::warning(fmt::format("-max_connections {}: `ulimit -n` leaves room for only {}", connections,
                           possible));
  return possible;
}

}  // namespace

class HttpServer::Listener {
 public:
  using Tcp = asio::ip::tcp;

  Listener(const std::string& host, int port, const HttpLimits& limits) : all_{limits} {
    all_.limits.connections = allow_descriptors_for(limits.connections);
    try {
      const auto found = Tcp::resolver(io_).resolve(host, std::to_string(port), {});
      // For a name like localhost, more clients try IPv4 than IPv6.
      const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
        return entry.endpoint().address().is_v4();
      });
      acceptor_ = Tcp::acceptor(io_, (v4 != found.end() ? v4 : found.begin())->endpoint());
    } catch (const std::system_error& error) {
      throw UserError(fmt::format(
          "cannot listen on -host {} -port {}: {}. Give an address of this machine and a free "
          "port; -port 0 picks one",
          host, port, error.code().message()));
    }
    acceptor_.non_blocking(true);
    endpoint_ = acceptor_.local_endpoint();
  }

  std::size_t run(HttpHandler& handler, const std::function<void()>& on_ready) {
    all_.handler = &handler;
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
    signals_.async_wait([this](std::error_code /*error*/, int /*signal*/) { stop(); });
    on_ready();
    tick();
    io_.run();
    return given_up_;
  }

  const Tcp::endpoint& endpoint() const { return endpoint_; }
  const HttpConnections& all() const { return all_; }

 private:
  // A copy, since a connection that closes leaves the map.
  std::vector<std::shared_ptr<HttpConnection>> connections() const {
    std::vector<std::shared_ptr<HttpConnection>> open;
    for (const auto& [id, connection] : all_.open) open.push_back(connection);
    return open;
  }

  // After a failure, such as a lack of descriptors, the next tick tries again.
  void accept() {
    accepting_ = true;
    acceptor_.async_accept([this](std::error_code error, Tcp::socket socket) {
      accepting_ = false;
      if (error) return;
      admit(std::move(socket));
      if (!all_.stopping) accept();
    });
  }

  // At -max_connections, the waiting connection with the earliest deadline is closed, so that idle
  // clients cannot lock others out.
  void admit(Tcp::socket socket) {
    bool has_room = all_.open.size() < all_.limits.connections;
    if (!has_room) {
      const auto stalest = std::ranges::min_element(all_.open, {}, [](const auto& entry) {
        return std::pair(entry.second->owes_response(), entry.second->deadline());
      });
      has_room = !stalest->second->owes_response();
      if (has_room) stalest->second->close();
    }
    const auto connection = std::make_shared<HttpConnection>(std::move(socket), all_, ++last_id_);
    all_.open.emplace(last_id_, connection);
    connection->await_request();
    if (!has_room) {
      connection->refuse({HttpStatus::kTooManyRequests,
                          "Slowdown: all connections are in use (-max_connections)"});
    } else if (all_.stopping) {
      connection->close_soon_if_idle();
    }
  }

  void tick() {
    const auto now = HttpConnection::Clock::now();
    for (const auto& connection : connections()) connection->check_deadline(now);
    if (!all_.stopping && !accepting_) accept();
    if (all_.stopping && (all_.open.empty() || now >= give_up_at_)) return finish();
    timer_.expires_after(kDeadlineTick);
    timer_.async_wait([this](std::error_code /*error*/) { tick(); });
  }

  void stop() {
    log::info("Stopping once the requests in hand are answered");
    all_.stopping = true;
    give_up_at_ = HttpConnection::Clock::now() + clock_duration(all_.limits.shutdown_seconds);
    for (const auto& connection : connections()) connection->close_soon_if_idle();
    // Clients in the listen backlog believe that they are connected, so they are accepted too.
    std::error_code error;
    for (std::size_t taken = 0; !error && taken < all_.limits.connections; ++taken) {
      Tcp::socket socket = acceptor_.accept(error);
      if (!error) admit(std::move(socket));
    }
    acceptor_.close(error);
    signals_.async_wait([this](std::error_code /*error*/, int /*signal*/) { finish(); });
  }

  void finish() {
    for (const auto& connection : connections()) {
      given_up_ += connection->owes_response() ? 1 : 0;
      connection->close();
    }
    signals_.clear();
    io_.stop();
  }

  asio::io_context io_{1};
  HttpConnections all_;
  Tcp::acceptor acceptor_{io_};
  Tcp::endpoint endpoint_;
  asio::steady_timer timer_{io_};
  asio::signal_set signals_{io_};
  bool accepting_ = false;
  std::uint64_t last_id_ = 0;
  HttpConnection::Clock::time_point give_up_at_;
  std::size_t given_up_ = 0;
};

HttpServer::HttpServer(const std::string& host, int port, const HttpLimits& limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::url() const {
  const asio::ip::address address = listener_->endpoint().address();
  const std::string host = address.is_v6() ? "[" + address.to_string() + "]" : address.to_string();
  return fmt::format("http://{}:{}", host, listener_->endpoint().port());
}

bool HttpServer::on_loopback() const {
  return listener_->endpoint().address().is_loopback();
}

std::size_t HttpServer::run(HttpHandler& handler, const std::function<void()>& on_ready) {
  return listener_->run(handler, on_ready);
}

bool HttpServer::is_stopping() const {
  return listener_->all().stopping;
}

std::size_t HttpServer::connections() const {
  return listener_->all().open.size();
}

bool is_ip_address(const std::string& host) {
  std::error_code error;
  asio::ip::make_address(host, error);
  return !error;
}

}  // namespace onmt
