// Runs the server: finds each request's route, checks who sent it, and answers it or has a worker
// do so.
#include <fmt/format.h>
#include <malloc.h>

#include <typeinfo>

#include "onmt/base/log.h"
#include "serve/routes/access.h"
#include "serve/routes/route.h"

namespace onmt {
namespace {

// Translated files that wait for download may together take this many times -max_body_mb.
constexpr std::size_t kBodiesOfDownloads = 16;

std::size_t max_body_bytes(const ServeOptions& options) {
  return static_cast<std::size_t>(options.max_body_mb * (1 << 20));
}

double checked_seconds(const char* option, const std::string& time, double least) {
  constexpr double kMostSeconds = 1e6;
  const double seconds = parse_duration(option, time);
  if (seconds >= least && seconds <= kMostSeconds) return seconds;
  throw UserError(fmt::format("-{} must be between {} and {:.0f} seconds, not '{}'", option, least,
                              kMostSeconds, time));
}

// Once a large block is freed, glibc raises its thresholds and every thread's heap keeps the memory
// of its largest request. Setting one, here to its default, stops that.
void return_large_blocks_to_the_system() {
  mallopt(M_MMAP_THRESHOLD, 128 << 10);
}

std::string checked_url_root(const std::string& given) {
  std::string root = given.substr(0, given.find_last_not_of('/') + 1);
  std::string letters = root;
  std::erase(letters, '/');
  if ((!root.empty() && !root.starts_with('/')) || percent_encoded(letters) != letters) {
    throw UserError(fmt::format("-url_root {}: give a plain path, such as /translator", given));
  }
  return root;
}

std::vector<Route> all_routes(const std::string& url_root) {
  std::vector<Route> routes;
  const auto add = [&](std::vector<Route> more, RouteFamily family, const std::string& root) {
    for (Route& route : more) {
      route.path.insert(0, root);
      route.family = family;
      if (std::ranges::count(routes, route.path, &Route::path) == 0) {
        routes.push_back(std::move(route));
      }
    }
  };
  add(opennmt_routes(), RouteFamily::kOpenNmt, url_root);
  add(libretranslate_routes(), RouteFamily::kLibreTranslate, "");
  add(server_routes(), RouteFamily::kServer, "");
  if (url_root.empty()) {
    log::warning(
        "With this -url_root, /translate is OpenNMT-py's, so LibreTranslate's clients and "
        "the page cannot translate");
  }
  return routes;
}

// What `path` has in the place of the route's parameter; nothing if it is another route's.
std::optional<std::string_view> match_path(const Route& route, std::string_view path) {
  // Clients add their routes to a URL that may end in a slash.
  if (path.starts_with("//")) path.remove_prefix(1);
  const std::size_t brace = route.path.find('{');
  if (brace == std::string::npos) return path == route.path ? std::optional("") : std::nullopt;
  if (path.size() <= brace || path.substr(0, brace) != route.path.substr(0, brace)) return {};
  const std::string_view parameter = path.substr(brace);
  const bool is_number = parameter.find_first_not_of("0123456789") == std::string_view::npos;
  if (route.path.ends_with("{id}") && !is_number) return {};
  return parameter;
}

class Router final : public HttpHandler {
 public:
  Router(const ServeOptions& options, const HttpServer& http, ModelStore& models,
         const AccessPolicy& access, std::vector<Route> routes)
      : access_(access),
        server_{options,
                http,
                models,
                access.has_keys(),
                std::move(routes),
                {},
                Downloads(kBodiesOfDownloads * max_body_bytes(options)),
                RequestWorkers(options.max_queue)} {}

  void handle(HttpRequest request, std::stop_token left, Respond respond) override {
    const Stopwatch clock;
    const Route* route = find_route(request);
    if (std::optional<HttpResponse> response = screen(request, route)) {
      return respond(finish(request, route, std::move(*response), clock));
    }
    if (!route->waits) return respond(finish(request, route, run(*route, request, left), clock));
    const bool large = request.body.size() + request.query.size() > kSmallBodyBytes;
    const auto shared = std::make_shared<const HttpRequest>(std::move(request));
    const auto work = [this, shared, route, left, clock] {
      return finish(*shared, route, run(*route, *shared, left), clock);
    };
    if (server_.workers.try_start({large, work, respond})) return;
    respond(refuse(*shared, {HttpStatus::kTooManyRequests,
                             "Slowdown: the server has too many requests in hand (-max_queue)"}));
  }

  HttpResponse refuse(const HttpRequest& head, const HttpError& error) override {
    const Route* route = find_route(head);
    return finish(head, route, refusal(route, error), Stopwatch());
  }

 private:
  static HttpResponse refusal(const Route* route, const HttpError& error) {
    return error_response(route != nullptr ? route->family : RouteFamily::kServer, error.status,
                          error.what());
  }

  const Route* find_route(const HttpRequest& request) const {
    const auto found = std::ranges::find_if(server_.routes, [&](const Route& route) {
      return match_path(route, request.path).has_value();
    });
    return found == server_.routes.end() ? nullptr : &*found;
  }

  // Answers a foreign site, an unknown path, a wrong method or OPTIONS. Nothing if the route should
  // run.
  std::optional<HttpResponse> screen(const HttpRequest& request, const Route* route) const {
    try {
      access_.check_site(request, route != nullptr ? route->access : RouteAccess::kOpen);
    } catch (const HttpError& error) {
      return refusal(route, error);
    }
    if (route == nullptr) {
      return refusal(route, {HttpStatus::kNotFound, "Not found; /openapi.json lists the routes"});
    }
    const bool only_reads = route->method == "GET" && route->access != RouteAccess::kControl;
    if (request.method == route->method || (request.method == "HEAD" && only_reads)) return {};
    HttpResponse response{HttpStatus::kNoContent};
    if (request.method != "OPTIONS") {
      response =
          refusal(route, {HttpStatus::kMethodNotAllowed, "This route takes " + route->method});
    } else if (access_.allows_origin_of(request)) {
      response.headers = {{"Access-Control-Allow-Methods", route->method},
                          {"Access-Control-Allow-Headers", "Authorization, Content-Type"},
                          {"Access-Control-Max-Age", "600"}};
    }
    response.headers.emplace_back("Allow",
                                  route->method + (only_reads ? ", HEAD" : "") + ", OPTIONS");
    return response;
  }

  HttpResponse run(const Route& route, const HttpRequest& request, const std::stop_token& left) {
    try {
      RouteCall call{server_, route, request, match_path(route, request.path).value_or(""), left};
      call.read_fields();
      access_.check_key(call);
      call.check_required_fields();
      return route.handle(call);
    } catch (const HttpError& error) {
      return refusal(&route, error);
    } catch (const UserError& error) {
      return refusal(&route, invalid_request(error.what()));
    } catch (const std::exception& error) {
      // A library's message may quote the request.
      const bool ours = dynamic_cast<const Error*>(&error) != nullptr;
      log::error(
          fmt::format("{} failed: {}", route.path, ours ? error.what() : typeid(error).name()));
      return refusal(&route, {HttpStatus::kInternalError, "The server failed; its log says why"});
    }
  }

  // Counts the response, and adds the headers that all have.
  HttpResponse finish(const HttpRequest& request, const Route* route, HttpResponse response,
                      const Stopwatch& clock) {
    const std::string name = route != nullptr ? route->path : "none";
    server_.metrics.count_request(name, response.status, clock.seconds());
    if (server_.options.debug) {
      log::info(fmt::format("Route {}: {} after {:.1f} ms", name, static_cast<int>(response.status),
                            1000 * clock.seconds()));
    }
    auto& headers = response.headers;
    headers.emplace_back("Cache-Control", "no-store");
    headers.emplace_back("X-Content-Type-Options", "nosniff");
    if (response.status == HttpStatus::kTooManyRequests) headers.emplace_back("Retry-After", "1");
    if (access_.allows_origin_of(request)) {
      headers.emplace_back("Access-Control-Allow-Origin", request.header("origin"));
    }
    return response;
  }

  const AccessPolicy& access_;
  ServerState server_;
};

}  // namespace

// All that is quick to check comes before the models are loaded.
void run_server(const ServeOptions& options, const DeviceOptions& device_options,
                std::vector<ServedModel> models) {
  return_large_blocks_to_the_system();
  std::vector<Route> routes = all_routes(checked_url_root(options.url_root));
  const double reload_seconds = checked_seconds("reload_interval", options.reload_interval, 0);
  const HttpLimits limits{max_body_bytes(options),
                          static_cast<std::size_t>(options.max_connections),
                          checked_seconds("idle_timeout", options.idle_timeout, 0.1),
                          checked_seconds("shutdown_timeout", options.shutdown_timeout, 0)};
  Devices devices(device_options, Precision::kFp32);
  HttpServer http(options.host, options.port, limits);
  const AccessPolicy access(options, http.on_loopback());
  if (!http.on_loopback() && !access.has_keys()) {
    log::warning(
        fmt::format("Anyone who can reach {} may use this server; see -api_keys", http.url()));
  }
  ModelStore store(std::move(models), devices, reload_seconds);
  Router router(options, http, store, access, std::move(routes));
  const std::size_t unanswered = http.run(router, [&] { log::info("Listening on " + http.url()); });
  if (unanswered > 0) {
    throw RunError(
        fmt::format("stopped with {} requests unanswered; see -shutdown_timeout", unanswered));
  }
  log::info("Stopped");
}

}  // namespace onmt
