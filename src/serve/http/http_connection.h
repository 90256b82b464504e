// One client's connection: reads its requests one at a time, and writes their responses.
#pragma once

#include <array>
#include <asio/ip/tcp.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "serve/http/http_server.h"

namespace onmt {

class HttpConnection;

// What the connections of one server share. Only the server's thread touches it.
struct HttpConnections {
  HttpLimits limits;
  HttpHandler* handler = nullptr;
  std::map<std::uint64_t, std::shared_ptr<HttpConnection>> open;
  std::size_t held_bytes = 0;  // of requests and responses that are under way
  bool stopping = false;
};

// A read is always pending, also while the answer is computed, so a client that leaves is noticed.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  using Clock = std::chrono::steady_clock;

  // The caller puts it in `all.open` under `id`, and `close` takes it out.
  HttpConnection(asio::ip::tcp::socket socket, HttpConnections& all, std::uint64_t id);

  // Starts to read a request.
  void await_request();
  // Sends the error, and then closes.
  void refuse(const HttpError& error);
  // Closes the connection if its deadline has passed, with status 408 if a request was arriving.
  void check_deadline(Clock::time_point now);
  // While the server stops: shortens the deadline, so that only a request already sent is read.
  void close_soon_if_idle();
  void close();

  // Whether a complete request has not had its whole response yet.
  bool owes_response() const { return phase_ == Phase::kWorking || phase_ == Phase::kWriting; }
  Clock::time_point deadline() const { return deadline_; }

 private:
  enum class Phase : std::uint8_t { kHeader, kBody, kWorking, kWriting, kLingering, kClosed };
  using Parser = boost::beast::http::request_parser<boost::beast::http::string_body>;

  void read();
  void on_read(std::error_code error, std::size_t bytes);
  void parse();
  void begin_body();
  HttpRequest request_head() const;
  void dispatch();
  void respond(HttpResponse response);
  void on_written(std::error_code error);
  bool hold(std::size_t bytes, std::size_t whole_bodies);
  bool is_idle() const;

  asio::ip::tcp::socket socket_;
  HttpConnections& all_;
  std::uint64_t id_;
  Phase phase_ = Phase::kHeader;
  Clock::time_point deadline_;
  std::array<char, 8192> received_{};
  bool reading_ = false;
  bool client_closed_ = false;
  std::string unparsed_;
  std::optional<Parser> parser_;
  std::stop_source left_;       // signalled if the client disconnects before its answer
  std::size_t held_bytes_ = 0;  // its part of `all_.held_bytes`
  bool keep_alive_ = false;
  std::string response_head_;
  std::string response_body_;
};

inline HttpConnection::Clock::duration clock_duration(double seconds) {
  return std::chrono::duration_cast<HttpConnection::Clock::duration>(
      std::chrono::duration<double>(seconds));
}

}  // namespace onmt
