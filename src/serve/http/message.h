// HTTP requests and responses, as the routes see them.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onmt/base/strings.h"

namespace onmt {

enum class HttpStatus : std::uint16_t {
  kOk = 200,
  kNoContent = 204,
  kBadRequest = 400,
  kForbidden = 403,
  kNotFound = 404,
  kMethodNotAllowed = 405,
  kRequestTimeout = 408,
  kBodyTooLarge = 413,
  kUnsupportedMediaType = 415,
  kTooManyRequests = 429,
  kHeaderTooLarge = 431,
  kClientLeft = 499,  // nginx's code, which is counted and never sent
  kInternalError = 500,
  kUnavailable = 503,
};

struct HttpRequest {
  std::string method;
  std::string path;                                         // as it was sent, without the query
  std::string query;                                        // what follows the question mark
  std::map<std::string, std::string, std::less<>> headers;  // by lower-case name
  std::string body;

  // Empty if there is none.
  std::string_view header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }
};

struct HttpResponse {
  HttpStatus status = HttpStatus::kOk;
  std::string content_type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;  // values hold no line break
};

// Ends a request with this status. The message goes to the client and never to the log.
struct HttpError : std::runtime_error {
  HttpError(HttpStatus code, const std::string& message)
      : std::runtime_error(message), status(code) {}

  HttpStatus status;
};

// Status 400, worded as LibreTranslate words it.
inline HttpError invalid_request(const std::string& reason) {
  return {HttpStatus::kBadRequest, "Invalid request: " + reason};
}

// Compares in constant time, so that timing does not reveal how much of `guess` is right.
inline bool is_secret(std::string_view guess, std::string_view secret) {
  volatile bool differs = guess.size() != secret.size();
  for (std::size_t i = 0; i < secret.size() && !guess.empty(); ++i) {
    differs = (static_cast<int>(differs) | (secret[i] ^ guess[i % guess.size()])) != 0;
  }
  return !differs;
}

}  // namespace onmt
