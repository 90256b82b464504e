// One client's connection: reads its requests one at a time, and writes their responses.
#include "serve/http/http_connection.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <asio/post.hpp>
#include <asio/write.hpp>
#include <boost/beast/http/status.hpp>

namespace onmt {
namespace {

namespace beast_http = boost::beast::http;

// A deadline is extended by one second for every so many bytes of a body or a response.
constexpr double kSlowestBytesPerSecond = 32 << 10;
// The bodies in memory may together take this many times -max_body_mb.
constexpr std::size_t kWholeBodiesHeld = 32;
// Closing a socket that has unread data resets it, and the client would lose the response.
constexpr double kLingerSeconds = 2;
constexpr double kLastRequestSeconds = 0.2;

std::string copy_of(boost::beast::string_view text) {
  return {text.data(), text.size()};
}

HttpError parse_failure(const boost::beast::error_code& error, const HttpLimits& limits) {
  if (error == beast_http::error::body_limit) {
    return {HttpStatus::kBodyTooLarge,
            fmt::format("Invalid request: the body exceeds the limit of {} bytes (-max_body_mb)",
                        limits.body_bytes)};
  }
  if (error == beast_http::error::header_limit) {
    return {HttpStatus::kHeaderTooLarge,
            fmt::format("Invalid request: the URL and headers exceed {} bytes; send long text in "
                        "the body",
                        kMaxHeaderBytes)};
  }
  return invalid_request("this is not HTTP/1.1: " + error.message());
}

HttpError out_of_room() {
  return {HttpStatus::kTooManyRequests, "Slowdown: too many large requests are under way"};
}

std::string head_of(const HttpResponse& response, bool keep_alive) {
  const auto code = static_cast<unsigned>(response.status);
  std::string head =
      fmt::format("HTTP/1.1 {} {}\r\nDate: {:%a, %d %b %Y %H:%M:%S} GMT\r\nConnection: {}\r\n",
                  code, copy_of(obsolete_reason(beast_http::int_to_status(code))),
                  fmt::gmtime(std::time(nullptr)), keep_alive ? "keep-alive" : "close");
  if (response.status != HttpStatus::kNoContent) {
    head += fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", response.content_type,
                        response.body.size());
  }
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

}  // namespace

HttpConnection::HttpConnection(asio::ip::tcp::socket socket, HttpConnections& all, std::uint64_t id)
    : socket_(std::move(socket)), all_(all), id_(id) {
  std::error_code ignored;
  socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
  socket_.non_blocking(true, ignored);
}

void HttpConnection::await_request() {
  phase_ = Phase::kHeader;
  deadline_ = Clock::now() + clock_duration(all_.limits.idle_seconds);
  parser_.emplace();
  parser_->header_limit(kMaxHeaderBytes);
  parser_->body_limit(all_.limits.body_bytes);
  parse();
  read();
}

// If a client pipelines requests, reading pauses once kMaxHeaderBytes of them are waiting.
void HttpConnection::read() {
  if (reading_ || phase_ == Phase::kClosed) return;
  if (owes_response() && unparsed_.size() >= kMaxHeaderBytes) return;
  reading_ = true;
  socket_.async_read_some(asio::buffer(received_),
                          [self = shared_from_this()](std::error_code error, std::size_t bytes) {
                            self->on_read(error, bytes);
                          });
}

void HttpConnection::on_read(std::error_code error, std::size_t bytes) {
  reading_ = false;
  if (error) {
    client_closed_ = true;
    if (phase_ != Phase::kWriting) close();
    return;
  }
  if (phase_ != Phase::kLingering) unparsed_.append(received_.data(), bytes);
  if (phase_ == Phase::kBody) {
    deadline_ =
        std::min(deadline_ + clock_duration(static_cast<double>(bytes) / kSlowestBytesPerSecond),
                 Clock::now() + clock_duration(all_.limits.idle_seconds));
  }
  parse();
  read();
}

void HttpConnection::parse() {
  while (phase_ == Phase::kHeader || phase_ == Phase::kBody) {
    if (parser_->is_done()) return dispatch();
    // Some clients send an empty line after a body.
    if (is_idle()) unparsed_.erase(0, unparsed_.find_first_not_of("\r\n"));
    if (unparsed_.empty()) return;
    boost::beast::error_code error;
    // Beast bounds neither chunk extensions nor trailers, and throws for a field of 64 KiB.
    const std::size_t shown = std::min(unparsed_.size(), kMaxHeaderBytes);
    unparsed_.erase(0, parser_->put(boost::asio::const_buffer(unparsed_.data(), shown), error));
    if (error == beast_http::error::need_more) {
      if (shown < kMaxHeaderBytes) return;
      error = beast_http::error::header_limit;
    }
    if (error) return refuse(parse_failure(error, all_.limits));
    if (!hold(parser_->get().body().size(), kWholeBodiesHeld)) return refuse(out_of_room());
    if (phase_ == Phase::kHeader && parser_->is_header_done()) begin_body();
  }
}

void HttpConnection::begin_body() {
  phase_ = Phase::kBody;
  deadline_ = Clock::now() + clock_duration(all_.limits.idle_seconds);
  if (parser_->is_done()) return;
  if (!boost::beast::iequals(parser_->get()[beast_http::field::expect], "100-continue")) return;
  std::error_code error;
  asio::write(socket_, asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")), error);
  if (error) close();
}

HttpRequest HttpConnection::request_head() const {
  const auto& message = parser_->get();
  if (message.target().empty()) return {};
  HttpRequest request{copy_of(message.method_string()), copy_of(message.target())};
  if (const std::size_t mark = request.path.find('?'); mark != std::string::npos) {
    request.query = request.path.substr(mark + 1);
    request.path.resize(mark);
  }
  for (const auto& field : message) {
    request.headers.try_emplace(ascii_lower(copy_of(field.name_string())), copy_of(field.value()));
  }
  return request;
}

// The response is posted back to this thread with the connection's id, not a pointer, so that no
// other thread ever owns a socket.
void HttpConnection::dispatch() {
  phase_ = Phase::kWorking;
  deadline_ = Clock::time_point::max();
  keep_alive_ = parser_->keep_alive();
  left_ = {};
  HttpRequest request = request_head();
  request.body = std::move(parser_->get().body());
  all_.handler->handle(
      std::move(request), left_.get_token(),
      [thread = socket_.get_executor(), &all = all_, id = id_](HttpResponse response) {
        asio::post(thread, [&all, id, response = std::move(response)]() mutable {
          const auto found = all.open.find(id);
          if (found != all.open.end()) found->second->respond(std::move(response));
        });
      });
}

void HttpConnection::refuse(const HttpError& error) {
  keep_alive_ = false;
  unparsed_ = std::string();
  respond(all_.handler->refuse(request_head(), error));
}

void HttpConnection::respond(HttpResponse response) {
  // Responses get twice the memory of requests, so that a finished answer is seldom refused.
  if (!hold(response.body.size(), 2 * kWholeBodiesHeld)) {
    response = all_.handler->refuse(request_head(), out_of_room());
  }
  keep_alive_ = keep_alive_ && !all_.stopping;
  response_head_ = head_of(response, keep_alive_);
  if (parser_->get().method() != beast_http::verb::head) response_body_ = std::move(response.body);
  parser_.reset();
  phase_ = Phase::kWriting;
  const double allowance = static_cast<double>(response_body_.size()) / kSlowestBytesPerSecond;
  deadline_ = Clock::now() + clock_duration(all_.limits.idle_seconds + allowance);
  const std::array<asio::const_buffer, 2> parts = {asio::buffer(response_head_),
                                                   asio::buffer(response_body_)};
  asio::async_write(socket_, parts,
                    [self = shared_from_this()](std::error_code error, std::size_t /*bytes*/) {
                      self->on_written(error);
                    });
}

void HttpConnection::on_written(std::error_code error) {
  if (error || client_closed_ || phase_ == Phase::kClosed) return close();
  std::string().swap(response_body_);
  hold(0, 0);
  if (keep_alive_) {
    await_request();
    if (all_.stopping) close_soon_if_idle();
    return;
  }
  phase_ = Phase::kLingering;
  deadline_ = Clock::now() + clock_duration(all_.stopping ? kLastRequestSeconds : kLingerSeconds);
  socket_.shutdown(asio::socket_base::shutdown_send, error);
  read();
}

// Makes `bytes` this connection's part of the server's memory. False if they do not fit.
bool HttpConnection::hold(std::size_t bytes, std::size_t whole_bodies) {
  const std::size_t total = all_.held_bytes - held_bytes_ + bytes;
  if (bytes > kSmallBodyBytes && total > whole_bodies * all_.limits.body_bytes) return false;
  all_.held_bytes = total;
  held_bytes_ = bytes;
  return true;
}

bool HttpConnection::is_idle() const {
  return phase_ == Phase::kHeader && !parser_->got_some();
}

void HttpConnection::check_deadline(Clock::time_point now) {
  if (now < deadline_) return;
  if (is_idle() || (phase_ != Phase::kHeader && phase_ != Phase::kBody)) return close();
  refuse({HttpStatus::kRequestTimeout, "The request did not arrive in time (-idle_timeout)"});
}

void HttpConnection::close_soon_if_idle() {
  if (phase_ != Phase::kHeader && phase_ != Phase::kLingering) return;
  deadline_ = std::min(deadline_, Clock::now() + clock_duration(kLastRequestSeconds));
}

void HttpConnection::close() {
  const std::shared_ptr<HttpConnection> self = shared_from_this();
  if (phase_ == Phase::kWorking) left_.request_stop();
  phase_ = Phase::kClosed;
  hold(0, 0);
  std::error_code ignored;
  socket_.close(ignored);
  all_.open.erase(id_);
}

}  // namespace onmt
