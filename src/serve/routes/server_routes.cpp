// The routes for operators, and the page.
#include "serve/routes/route.h"

namespace onmt {
namespace {

constexpr std::string_view kPage =
#include "serve_page.inc"
    ;

// The policy lets the page run its own script and style, and talk to this server alone.
HttpResponse show_page(RouteCall& /*call*/) {
  const std::string nonce = random_token();
  const std::string page = replace_all(kPage, "NONCE", nonce);
  const std::string policy = fmt::format(
      "default-src 'none'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
      "frame-ancestors 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'",
      nonce);
  return {HttpStatus::kOk, "text/html; charset=utf-8", page, {{"Content-Security-Policy", policy}}};
}

HttpResponse report_health(RouteCall& /*call*/) {
  return json_response({{"status", "ok"}});
}

HttpResponse report_readiness(RouteCall& call) {
  const ServerState& server = call.server;
  if (server.http.is_stopping())
    throw HttpError(HttpStatus::kUnavailable, "The server is stopping");
  if (std::cmp_equal(server.workers.in_progress(), server.options.max_queue)) {
    throw HttpError(HttpStatus::kUnavailable, "The queue is full");
  }
  return report_health(call);
}

HttpResponse report_metrics(RouteCall& call) {
  ServerState& server = call.server;
  return {HttpStatus::kOk, "text/plain; version=0.0.4; charset=utf-8",
          server.metrics.text(server.models.list(), server.workers.in_progress(),
                              server.http.connections())};
}

HttpResponse describe_routes(RouteCall& call) {
  return json_response(describe_in_openapi(call.server.routes, call.server.has_keys));
}

}  // namespace

Route health_route() {
  return {.method = "GET",
          .path = "/health",
          .summary = "Whether the server is alive",
          .handle = report_health,
          .reply = R"({"type": "object", "required": ["status"],
                       "properties": {"status": {"const": "ok"}}})"};
}

std::vector<Route> server_routes() {
  constexpr const char* kText = R"({"type": "string"})";
  return {health_route(),
          {.method = "GET",
           .path = "/ready",
           .summary = "Whether it has room for a request; 503 while it is full or stopping",
           .handle = report_readiness,
           .reply = health_route().reply},
          {.method = "GET",
           .path = "/metrics",
           .summary = "Metrics for Prometheus",
           .handle = report_metrics,
           .access = RouteAccess::kKey,
           .reply = kText,
           .reply_type = "text/plain"},
          {.method = "GET",
           .path = "/openapi.json",
           .summary = "This description",
           .handle = describe_routes,
           .reply = R"({"type": "object"})"},
          {.method = "GET",
           .path = "/",
           .summary = "A page to try the models",
           .handle = show_page,
           .reply = kText,
           .reply_type = "text/html"}};
}

}  // namespace onmt
