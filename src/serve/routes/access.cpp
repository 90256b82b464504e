// Decides who may use the server: API keys, and the web sites whose pages a browser may act for.
#include "serve/routes/access.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "onmt/text/line_reader.h"
#include "onmt/text/utf8.h"

namespace onmt {
namespace {

Words read_api_keys(const std::string& path) {
  Words keys;
  LineReader reader(path);
  for (std::string_view line; reader.next(line);) {
    const std::string_view key = trim(line);
    if (key.empty() || key.starts_with('#')) continue;
    if (std::ranges::any_of(key, [](char letter) { return letter <= ' ' || letter > '~'; })) {
      throw UserError(fmt::format("-api_keys {}, line {}: a key is ASCII with no spaces", path,
                                  reader.line_number()));
    }
    keys.emplace_back(key);
  }
  if (keys.empty()) throw UserError(fmt::format("-api_keys {} holds no key", path));
  return keys;
}

// "example.org:8080" of "https://example.org:8080"; empty if there is no scheme.
std::string_view authority_of(std::string_view origin) {
  const std::size_t mark = origin.find("://");
  return mark == std::string_view::npos ? "" : origin.substr(mark + 3);
}

std::string host_of(std::string_view authority) {
  if (authority.starts_with('[')) return std::string(authority.substr(1, authority.find(']') - 1));
  return ascii_lower(authority.substr(0, authority.find(':')));
}

// An origin of -allow_origins, spelled as a browser would send it.
std::string canonical_origin(const std::string& given) {
  if (given == "*") return given;
  std::string origin = ascii_lower(given);
  if (origin.ends_with('/') && !origin.ends_with("://")) origin.pop_back();
  const std::string_view authority = authority_of(origin);
  if (authority.empty() || authority.find_first_of("/*?# ") != std::string_view::npos) {
    throw UserError(fmt::format(
        "-allow_origins {}: give a scheme and a host with no path, as in https://example.org, or *",
        given));
  }
  if ((origin.starts_with("http:") && origin.ends_with(":80")) ||
      (origin.starts_with("https:") && origin.ends_with(":443"))) {
    origin.resize(origin.rfind(':'));
  }
  return origin;
}

// Browsers send both headers, and a page's script can remove neither.
bool is_from_browser(const HttpRequest& request) {
  return request.header("user-agent").starts_with("Mozilla/") &&
         request.headers.contains("accept-language");
}

HttpError foreign_site(const std::string& what) {
  return {HttpStatus::kForbidden, what + "; the server's operator can add it to -allow_origins"};
}

}  // namespace

AccessPolicy::AccessPolicy(const ServeOptions& options, bool on_loopback)
    : own_hosts_{"localhost", ascii_lower(options.host)}, on_loopback_(on_loopback) {
  if (!options.api_keys.empty()) keys_ = read_api_keys(options.api_keys);
  for (const std::string& given : options.allow_origins) {
    own_hosts_.push_back(host_of(authority_of(origins_.emplace_back(canonical_origin(given)))));
  }
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (gethostname(name.data(), HOST_NAME_MAX) == 0) own_hosts_.push_back(ascii_lower(name.data()));
}

void AccessPolicy::check_key(const RouteCall& call) const {
  if (!has_keys() || call.route.access == RouteAccess::kOpen) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view header = call.request.header("authorization");
  const bool has_bearer = ascii_lower(header.substr(0, kScheme.size())) == kScheme;
  const std::string_view bearer = has_bearer ? trim(header.substr(kScheme.size())) : "";
  const std::string field = call.text("api_key");
  for (const std::string& key : keys_) {
    if (is_secret(field, key) || is_secret(bearer, key)) return;
  }
  throw HttpError(HttpStatus::kForbidden, "Invalid API key");
}

bool AccessPolicy::allows_origin_of(const HttpRequest& request) const {
  const std::string origin = ascii_lower(request.header("origin"));
  return !origin.empty() && std::ranges::any_of(origins_, [&](const std::string& allowed) {
    return allowed == "*" || allowed == origin;
  });
}

// Another site can point its own name at this address (DNS rebinding), and a browser then takes the
// server for that site's. Such a page has no key, so with keys any name will do.
bool AccessPolicy::is_own_host(std::string_view authority) const {
  const std::string host = host_of(authority);
  return has_keys() || host.empty() || is_ip_address(host) ||
         std::ranges::count(own_hosts_, host) > 0 || std::ranges::count(origins_, "*") > 0;
}

void AccessPolicy::check_site(const HttpRequest& request, RouteAccess access) const {
  if (allows_origin_of(request)) return;
  const std::string_view host = request.header("host");
  const std::string_view origin = request.header("origin");
  // On a network, programs reach the server by names that it cannot know.
  if ((on_loopback_ || !origin.empty() || is_from_browser(request)) && !is_own_host(host)) {
    throw foreign_site(fmt::format("This server is not known as http://{:.100}", host));
  }
  if (!origin.empty()) {
    if (!host.empty() && ascii_lower(authority_of(origin)) == ascii_lower(host)) return;
    throw foreign_site(fmt::format("Pages of {:.100} may not use this server", origin));
  }
  // Requests from links, images and script tags have no Origin. Sec-Fetch-Site then tells where
  // they come from, but browsers send that only to loopback and HTTPS addresses.
  const std::string_view site = request.header("sec-fetch-site");
  if (access == RouteAccess::kOpen || site == "same-origin" || site == "none") return;
  if (!site.empty() || (access == RouteAccess::kControl && is_from_browser(request))) {
    throw HttpError(HttpStatus::kForbidden, "This route cannot be reached by a link on a web page");
  }
}

}  // namespace onmt
