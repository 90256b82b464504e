// The table of routes, from which requests are dispatched and the OpenAPI description is made.
#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/json.h"
#include "serve/http/forms.h"
#include "serve/http/workers.h"
#include "serve/models/model_store.h"
#include "serve/routes/downloads.h"
#include "serve/routes/metrics.h"

namespace onmt {

// Lines, or items of a list, in one request, and also their translations with all alternatives.
// Each costs memory however short it is.
inline constexpr std::size_t kMaxRequestLines = 100'000;

// Whose route it is, which decides the form of its errors.
enum class RouteFamily : std::uint8_t { kLibreTranslate, kOpenNmt, kServer };

enum class RouteAccess : std::uint8_t {
  kOpen,
  kKey,     // needs an API key, if the server has any
  kControl  // the same, and it changes the server although its method may be GET
};

struct RouteField {
  const char* name;
  const char* schema;
  const char* help;
  bool required = false;
};

struct RouteCall;

// Schemas are JSON Schema, as text.
struct Route {
  std::string method;
  std::string path;  // it may end in "{id}", a number, or in "{name}"
  const char* summary;
  HttpResponse (*handle)(RouteCall&);
  RouteAccess access = RouteAccess::kOpen;
  bool waits = false;              // for a model, so it runs on a worker and counts as queued
  std::vector<RouteField> fields;  // from a JSON object, a form or the query
  const char* body = nullptr;      // instead of fields: the schema of a body of JSON
  const char* reply = nullptr;     // the schema of the reply; null if it only refuses
  const char* reply_type = "application/json";
  RouteFamily family = RouteFamily::kServer;
};

std::vector<Route> libretranslate_routes();
// Their paths follow -url_root.
std::vector<Route> opennmt_routes();
std::vector<Route> server_routes();
// /health, which is served both at the root and under -url_root.
Route health_route();

Json describe_in_openapi(const std::vector<Route>& routes, bool has_keys);

// What all requests share.
struct ServerState {
  const ServeOptions& options;
  const HttpServer& http;
  ModelStore& models;
  bool has_keys;
  std::vector<Route> routes;
  ServerMetrics metrics;
  Downloads downloads;
  RequestWorkers workers;  // last, since its threads use the rest
};

// One request to a route. Its functions throw HttpError.
struct RouteCall {
  ServerState& server;
  const Route& route;
  const HttpRequest& request;
  std::string_view parameter;  // what stands for "{id}" or "{name}"
  const std::stop_token& left;
  Json fields = Json::object();  // the route's and "api_key", if given; a form's are strings
  std::optional<FormField> file;

  // Fills `fields` and `file`.
  void read_fields();
  void check_required_fields() const;
  Json json_body() const;

  // Each gives `fallback` for a field that is absent.
  std::string text(const char* name, const std::string& fallback = "") const;
  int number(const char* name, int fallback) const;
  bool flag(const char* name, bool fallback) const;

  // Refuses more characters than -max_text_length, or more lines than kMaxRequestLines.
  void check_size(std::size_t characters, std::size_t lines) const;
  std::vector<Translation> translate(const ModelLease& lease, const std::vector<SourceLine>& lines,
                                     TranslationOrder order) const;
};

HttpResponse json_response(const Json& body, HttpStatus status = HttpStatus::kOk);
HttpResponse error_response(RouteFamily family, HttpStatus status, const std::string& message);

// Of valid UTF-8.
std::size_t count_code_points(std::string_view text);
// `translation` with the white space that is around `source`.
std::string with_margins_of(std::string_view source, std::string_view translation);

}  // namespace onmt
