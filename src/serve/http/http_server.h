// An HTTP/1.1 server on one thread, with a bound on everything that a client can use up.
//
// Beast parses the requests and Asio runs the sockets. Both are headers alone, so the other
// commands load no library for them. cpp-httplib and CivetWeb hold a thread for each connection,
// which slow clients exhaust, and libmicrohttpd brings GnuTLS and does not watch a connection whose
// answer is being computed.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "serve/http/message.h"

namespace onmt {

struct HttpLimits {
  std::size_t body_bytes = 0;
  std::size_t connections = 0;
  double idle_seconds = 0;
  double shutdown_seconds = 0;
};

// The request line, with its query, and the header fields.
inline constexpr std::size_t kMaxHeaderBytes = std::size_t{64} << 10;
// A body up to this size is never refused for want of memory.
inline constexpr std::size_t kSmallBodyBytes = std::size_t{32} << 10;

// Its functions are called on the server's thread, and must not wait.
class HttpHandler {
 public:
  // Sends the response. Call it once, from any thread.
  using Respond = std::function<void(HttpResponse)>;

  virtual ~HttpHandler() = default;
  // `left` is signalled if the client leaves before it has its response.
  virtual void handle(HttpRequest request, std::stop_token left, Respond respond) = 0;
  // The response to a request that could not be read. `head` has as much as was understood.
  virtual HttpResponse refuse(const HttpRequest& head, const HttpError& error) = 0;
};

class HttpServer {
 public:
  // Takes the port, or any free one for 0. Throws UserError.
  HttpServer(const std::string& host, int port, const HttpLimits& limits);
  // No Respond may be called afterwards.
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  // "http://HOST:PORT"
  std::string url() const;
  bool on_loopback() const;

  // Calls `on_ready`, and serves until SIGTERM or SIGINT and then until the requests in hand are
  // answered. Returns how many it gave up on, after `shutdown_seconds` or a second signal.
  std::size_t run(HttpHandler& handler, const std::function<void()>& on_ready);

  // For the handler, on the server's thread.
  bool is_stopping() const;
  std::size_t connections() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

// Whether `host` is an IPv4 or IPv6 address rather than a name.
bool is_ip_address(const std::string& host);

}  // namespace onmt
